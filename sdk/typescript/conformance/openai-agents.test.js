import "./offline.js";
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { Agent, run, tool } from "@openai/agents";
import * as mandat from "mandat";
import { protect } from "mandat/openai-agents";
import { Authority } from "mandat/testing";
import { z } from "zod";
import { build, modelOf, runOptions } from "./openai-driver.js";
import { scenario } from "./scenario.js";
import { Desk, paused, Role, use } from "./script.js";

for (const stream of [false, true]) {
  const states = new WeakMap();
  async function go(agent, input = "Go.") {
    const result = await run(agent, input, { ...runOptions, stream });
    await result.completed;
    states.set(agent, result.state);
    return result.interruptions.length ? paused : result.finalOutput;
  }
  function resume(agent) {
    const state = states.get(agent);
    for (const interruption of state.getInterruptions()) state.approve(interruption);
    return go(agent, state);
  }
  const driver = { build, run: go, resume, handsOff: true, finishesTurn: true };
  scenario(`OpenAI Agents' ${stream ? "stream" : "run"}`, mandat, driver);
}

test("what only OpenAI Agents has", async (t) => {
  const authority = await Authority.start();
  t.after(() => authority.close());
  const lead = await authority.lead("lead", { tools: { "host/*": {}, "host/pay": { args: { amount: { max: 1 } } } } });
  const go = (agent) => new mandat.Team(lead, { clerk: {}, other: {} }).run(() => run(agent, "Go."));
  const bare = (name, more) => new Agent({ name, model: modelOf(new Role(name, [])), ...more });

  await t.test("an agent that is not protected cannot be reached", async () => {
    await assert.rejects(go(protect(bare("clerk", { tools: [bare("other").asTool({})] }))), /protect before asTool/);
    const clerk = protect(bare("clerk"));
    clerk.handoffs.push(bare("other"));
    await assert.rejects(go(clerk), /needs protect too/);
    await assert.rejects(go(protect(bare("clerk")).clone({ name: "copy" })), { reason: "no_agent" });
  });

  await t.test("another copy of the SDK, whose schemas the adapter cannot see, is refused", () => {
    const copy = createRequire(import.meta.url)("@openai/agents");
    assert.throws(() => protect(new copy.Agent({ name: "clerk" })), /another copy/);
  });

  await t.test("a tool's own errorFunction does not pass on a helper's stop", async () => {
    const desk = new Desk(mandat);
    desk.meanwhile = () => authority.revoke(mandat.Agent.current());
    const other = build(new Role("other", [use("work")], desk.tools));
    const [execute, errorFunction] = [() => run(other, "Go."), (_, error) => `It failed: ${error.message}`];
    const tools = [tool({ name: "ask", description: "", parameters: z.object({}), execute, errorFunction })];
    const clerk = new Role("clerk", [use("ask")]);
    await go(protect(bare("clerk", { model: modelOf(clerk), tools })));
    assert.match(clerk.heard, /and you were not/);
  });

  await t.test("the tools of an MCP server, and those with an output schema, are checked", async () => {
    const ran = [];
    const inputSchema = { type: "object", properties: { amount: { type: "number" } } };
    const server = {
      name: "bank",
      listTools: async () => [{ name: "pay", inputSchema }],
      callTool: async (_, args) => (ran.push(args), [{ type: "text", text: "paid" }]),
    };
    const schemas = { parameters: z.object({ amount: z.number() }), outputSchema: z.object({ paid: z.boolean() }) };
    const typed = tool({
      name: "pay",
      description: "",
      ...schemas,
      execute: (args) => (ran.push(args), { paid: true }),
    });
    for (const more of [{ mcpServers: [server] }, { tools: [typed] }]) {
      const clerk = new Role("clerk", [use("pay", { amount: 5 }), use("pay", { amount: 1 })]);
      await go(protect(bare("clerk", { model: modelOf(clerk), ...more })));
      assert.match(clerk.heard, /Refused by Mandat/);
      assert.deepEqual(ran.splice(0), [{ amount: 1 }]);
    }
  });
});

/** Starts a script, and returns it with the first line that it prints. */
async function start(t, script, ...args) {
  const child = spawn(process.execPath, [join(import.meta.dirname, script), ...args], { stdio: [0, "pipe", 2] });
  const exited = once(child, "exit");
  t.after(() => child.kill());
  for await (const line of createInterface(child.stdout)) return { child, exited, line };
  assert.fail(`${script} printed nothing`);
}

async function startProvider(t) {
  const free = createServer().listen(0, "127.0.0.1");
  await once(free, "listening");
  const address = `127.0.0.1:${free.address().port}`;
  await once(free.close(), "close");
  await start(t, "../../../interop/oidc-provider.js", address);
  return `http://${address}`;
}

test("a run is killed while it waits for approval, and a new process makes the call once", async (t) => {
  const [issuer, folder] = [await startProvider(t), mkdtempSync(join(tmpdir(), "mandat-"))];
  const [settings, state] = [join(folder, "settings.json"), join(folder, "state.json")];
  const permissions = [{ everyone: true, grant: { tools: ["host/*"] } }];
  const provider = { name: "corp", issuer, audience: "mandat", leads: ["assistant"], permissions };
  writeFileSync(settings, JSON.stringify({ providers: [provider] }));
  const authority = await Authority.start("--config", settings);
  t.after(() => authority.close().finally(() => rmSync(folder, { recursive: true })));
  const credential = await authority.addLead("assistant", { tools: ["host/*"] });
  async function actFor(user, killed = false) {
    const token = await (await fetch(`${issuer}/issue?user=${user}&aud=mandat&scope=openid&seconds=600`)).text();
    const { child, exited, line } = await start(t, "openai-payer.js", credential, token, state);
    if (killed) child.kill("SIGKILL");
    assert.deepEqual(await exited, killed ? [null, "SIGKILL"] : [0, null]);
    return JSON.parse(line);
  }

  const first = await actFor("alice", true);
  assert.deepEqual(first.effects, []);
  const saved = readFileSync(state, "utf8");
  assert.ok(!saved.includes(JSON.parse(readFileSync(credential, "utf8")).key.d));
  assert.doesNotMatch(saved, /mrt1_|eyJ|Ed25519|did:key/);
  await authority.approve(first.approvals[0].approval);

  const other = await actFor("bob");
  assert.notEqual(other.did, first.did);
  assert.deepEqual(other.effects, []);
  assert.match(other.heard, /approval_required/);

  const second = await actFor("alice");
  assert.deepEqual([second.did, second.effects], [first.did, [["payer", "pay", 5]]]);
  assert.deepEqual((await actFor("alice")).effects, []);
});
