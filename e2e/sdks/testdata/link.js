// One link of a chain: delegate to the next, then try both kinds of tool for each line of input.

import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { Agent, guard, Stopped } from "mandat";

const [own, child, url] = process.argv.slice(2);
const agent = await Agent.load(own);
await (await agent.delegate({ name: "go" })).save(child);
const echo = guard(() => undefined, { name: "echo", agent });
const get = async () => assert.equal((await agent.fetch(url)).status, 200);

async function outcome(call) {
  try {
    await call();
    return "admitted";
  } catch (error) {
    if (error instanceof Stopped) return error.reason;
    throw error;
  }
}

for await (const line of createInterface(process.stdin)) console.log(line, await outcome(get), await outcome(echo));
