// The adapters' own tests are in ../conformance.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { Stopped, Team } from "mandat";
import { Authority } from "mandat/testing";
import { api, enrol, reason, refusal } from "./world.js";

test("a team delegates once for each name, and ends what it made", async (t) => {
  const { lead } = await enrol(t);
  const team = new Team(lead, { planner: lead, reader: { tier: "read" }, greedy: { scope: ["admin"] } });
  const [reader, again] = await team.run(async () => {
    assert.equal(await team.agent("planner"), lead);
    assert.equal(await reason(team.agent("greedy")), "invalid_scope");
    for (const name of ["stranger", "constructor"]) assert.equal(await reason(team.agent(name)), "no_agent");
    return Promise.all([team.agent("reader"), team.agent("reader")]);
  });
  assert.equal(reader, again);
  await assert.rejects(reader.fetch(api), Stopped);
  await assert.rejects(team.agent("reader"), Stopped);
  assert.ok((await lead.fetch(api)).ok);
});

test("a tool's misspelt term is an error, and no label is lost", async (t) => {
  const { lead } = await enrol(t);
  assert.throws(() => new Team(lead, {}, { tools: { read_note: { label: ["sensitive_data"] } } }), /not "label"/);
});

test("a durable team's members outlast it, until it is closed", async (t) => {
  const { lead } = await enrol(t);
  const teamFor = (resume) => new Team(lead, { reader: {} }, { resume });
  const readerIn = (team) => team.run(() => team.agent("reader"));
  const [first, team] = [await readerIn(teamFor("a")), teamFor("a")];
  assert.equal((await readerIn(team)).did, first.did);
  assert.equal((await lead.delegate({ name: "reader", resume: "reader\na" })).did, first.did);
  assert.notEqual((await readerIn(teamFor("b"))).did, first.did);
  await team.close();
  assert.equal(await reason(readerIn(teamFor("a"))), "revoked");
});

test("the helper for tests runs a real authority", async (t) => {
  process.env.MANDAT_BINARY = "/nowhere/mandat";
  await assert.rejects(Authority.start(), /not on PATH/);
  process.env.MANDAT_BINARY = process.env.TEST_BINARY;
  await assert.rejects(Authority.start("--lease", "1h"), /did not start/);
  const authority = await Authority.start();
  t.after(() => authority.close());
  await assert.rejects(authority.lead("bad", "tier: high"), /tier/);
  const lead = await authority.lead("lead", { tools: { "host/pay": { approvals: 1 } } });
  const pay = (amount) => lead.check({ tool: "pay", args: { amount } });

  const [yes, no] = [await refusal(pay(1)), await refusal(pay(2))];
  assert.equal((await authority.approvals()).length, 2);
  await authority.approve(yes.approval);
  await authority.deny(no.approval, "too much");
  await pay(1);
  await assert.rejects(pay(2), /too much/);
  const verdicts = (await authority.record({ kind: "decision" })).map(({ verdict }) => verdict);
  assert.deepEqual(verdicts, ["denied", "denied", "allowed", "denied"]);
  await authority.revoke(lead);
  await assert.rejects(pay(1), Stopped);
  await authority.close();
  assert.ok(!existsSync(authority.folder));
});
