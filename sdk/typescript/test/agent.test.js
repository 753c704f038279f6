import assert from "node:assert/strict";
import { test } from "node:test";
import { Stopped, Unavailable } from "mandat";
import { api, clock, enrol, operator, reason, refusal, seen } from "./world.js";

const badGateway = () => new Response("", { status: 502 });

test("a block narrows and then ends the subtree", async (t) => {
  const { lead } = await enrol(t);
  let child, below;
  const block = lead.delegate({ name: "a", tools: ["api/GET"], ttl: 120, intent: "é" }, async (agent) => {
    [child, below] = [agent, await agent.delegate({ name: "b" })];
    const { name, intent, grant, ends } = await agent.delegation();
    assert.deepEqual([name, intent, Object.keys(grant.tools)], ["a", "é", ["api/GET"]]);
    assert.ok(ends <= Date.now() + 120_000);
    assert.equal((await seen(below.fetch(api))).agent, below.did);
    throw new RangeError();
  });
  await assert.rejects(block, RangeError);
  assert.equal(await reason(below.fetch(api)), "revoked");
  await assert.rejects(child.delegation(), Stopped);
  assert.ok((await lead.fetch(api)).ok);
});

test("a request never widens by mistake", async (t) => {
  const { lead } = await enrol(t);
  const reader = await lead.delegate({ name: "reader", tools: ["api/GET"] });
  await assert.rejects(reader.delegate({ name: "x", scope: ["admin"] }), { reason: "invalid_scope", hint: /./ });
  for (const mistake of [{ tool: ["api/GET"] }, { ttl: "soon" }, { ttl: 0 }]) {
    assert.equal(await reason(lead.delegate({ name: "x", ...mistake })), "invalid_authorization_details");
  }
  assert.equal(await reason(lead.delegate({ name: "x", tools: [] }, (none) => none.fetch(api))), "tool");
  assert.equal(await reason(reader.root({ name: "x" })), "unauthorized_client");
});

test("null is left out", async (t) => {
  const { lead } = await enrol(t);
  const child = await lead.delegate({ name: "child", tools: null, tier: null, resume: null });
  assert.deepEqual((await child.delegation()).grant.tools, (await lead.delegation()).grant.tools);
});

test("a ttl may be text, and gets a root that lasts", async (t) => {
  const skipAhead = clock(t);
  for (const [ttl, seconds, keepsRoot] of [
    ["20m", 1200, true],
    ["0h40m", 2400, false],
  ]) {
    skipAhead(0);
    const { lead } = await enrol(t);
    const first = await lead.delegation();
    skipAhead(2000);
    assert.equal((await (await lead.delegate({ name: "child", ttl })).delegation()).grant.ttl, seconds);
    assert.equal((await lead.delegation()).id === first.id, keepsRoot);
  }
});

test("a root for a user", async (t) => {
  const { lead } = await enrol(t, "assistant");
  const token = await (await fetch(process.env.TEST_USER_TOKEN_URL)).text();
  await lead.rootFor(`${token}\n`, { name: "task" }, async (task) => {
    assert.equal((await task.delegate({ name: "reader" }, (reader) => seen(reader.fetch(api)))).subject, "corp:alice");
    assert.equal(await reason(task.fetch(api, { method: "POST" })), "tool");
  });
});

test("concurrent calls share one root and one renewal", async (t) => {
  const [{ lead, wire }, skipAhead, roots] = [await enrol(t), clock(t), new Set()];
  for (const tokens of [1, 2]) {
    await Promise.all(Array.from({ length: 24 }, () => seen(lead.fetch(api))));
    roots.add((await lead.delegation()).id);
    assert.deepEqual([wire.count("/token"), roots.size], [tokens, 1]);
    skipAhead(250);
  }
});

test("a token outlasts an outage until it expires", async (t) => {
  const [{ lead, wire }, skipAhead] = [await enrol(t), clock(t)];
  const child = await lead.delegate({ name: "child" });
  wire.answer = (path) => (path === "/token" ? badGateway() : undefined);
  skipAhead(250);
  assert.ok((await child.fetch(api)).ok);
  const asked = wire.count("/token");
  assert.ok((await child.fetch(api)).ok);
  assert.equal(wire.count("/token"), asked);
  skipAhead(301);
  await assert.rejects(child.fetch(api), Unavailable);
});

test("a lead takes a fresh root, and close ends them all", async (t) => {
  const [{ lead }, skipAhead] = [await enrol(t), clock(t)];
  const [early, first] = [await lead.delegate({ name: "early" }), await lead.delegation()];
  skipAhead(2000);
  const late = await lead.delegate({ name: "late" });
  assert.notEqual((await lead.delegation()).id, first.id);
  await lead.close();
  for (const child of [early, late]) assert.equal(await reason(child.fetch(api)), "revoked");
});

test("a lead outlives its root but not its own stop", async (t) => {
  const { lead } = await enrol(t);
  const task = await lead.root({ name: "task" });
  operator("revoke", (await task.delegation()).id);
  await assert.rejects(task.delegate({ name: "x" }), Stopped);
  operator("revoke", (await lead.delegation()).id);
  assert.ok(await lead.delegate({ name: "again" }, async (again) => (await again.fetch(api)).ok));
  operator("revoke", lead.did);
  await assert.rejects(lead.delegate({ name: "x" }), Stopped);
});

test("close ends what the authority has lost", async (t) => {
  const [{ lead, wire }, skipAhead] = [await enrol(t), clock(t)];
  wire.loses = true;
  const child = await lead.delegate({ name: "child" });
  wire.loses = false;
  const [below, early] = [await child.delegate({ name: "below" }), await lead.delegate({ name: "early" })];
  skipAhead(250);
  assert.equal(await reason(child.delegation()), "invalid_grant");
  const late = await lead.delegate({ name: "late" });
  skipAhead(0);
  await child.close();
  assert.equal(await reason(below.fetch(api)), "revoked");
  for (const agent of [early, late]) assert.ok((await agent.fetch(api)).ok);
  await lead.close();
  for (const agent of [early, late]) assert.equal(await reason(agent.fetch(api)), "revoked");
});

test("a close that fails can be repeated", async (t) => {
  const { lead, wire } = await enrol(t);
  const child = await lead.delegate({ name: "child" });
  const below = await child.delegate({ name: "below" });
  wire.answer = badGateway;
  assert.ok((await refusal(child.close())) instanceof Unavailable);
  wire.answer = () => undefined;
  assert.ok((await below.fetch(api)).ok);
  await child.close();
  assert.equal(await reason(below.fetch(api)), "revoked");
});
