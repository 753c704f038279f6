import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { Unavailable } from "mandat";
import { enrol } from "./world.js";

const fetchPath = "/v1/grants/fetch";

test("a large grant is fetched once and held to its hash", async (t) => {
  const { lead, wire } = await enrol(t);
  const tools = Object.fromEntries(Array.from({ length: 300 }, () => [`host/${randomUUID()}`, {}]));
  const siblings = await Promise.all([1, 2, 3].map(() => lead.delegate({ name: "sibling", tools })));
  assert.equal(wire.count(fetchPath), 0);
  for (const lie of [Response.json({ tools: {} }), Response.json({ error: "access_denied" }, { status: 403 })]) {
    wire.answer = (path) => (path === fetchPath ? lie : undefined);
    await assert.rejects(siblings[0].delegation(), Unavailable);
  }
  wire.answer = () => Response.json({ error: "access_denied", message: "no", hint: "ask" }, { status: 403 });
  const message = "unavailable: cannot fetch the token's grant: no (hint: try again shortly)";
  await assert.rejects(siblings[0].delegation(), { message });
  wire.answer = () => undefined;
  const before = wire.count(fetchPath);
  const held = await Promise.all(siblings.map((sibling) => sibling.delegation()));
  delete held.pop().grant.tools;
  for (const { grant } of [...held, await siblings[0].delegation()]) assert.deepEqual(grant.tools, tools);
  assert.equal(wire.count(fetchPath), before + 1);
});
