import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { promisify } from "node:util";
import { Agent, Consent, CredentialError, Stopped, Unavailable } from "mandat";
import { Key } from "../dist/key.js";
import { api, clock, enrol, operator, reason, refusal, seen } from "./world.js";

const pay = { tool: "pay", args: { amount: 5 } };
const mandat = (...args) => execFileSync(process.env.TEST_BINARY, args, { encoding: "utf8" });

/** A watch does not keep the process alive, so this does. */
function aborted({ signal }) {
  const alive = setInterval(() => undefined, 1000);
  const reason = new Promise((resolve) => signal.addEventListener("abort", () => resolve(signal.reason)));
  return reason.finally(() => clearInterval(alive));
}

test("a durable key is derived as in the other SDKs", () => {
  const vectors = JSON.parse(readFileSync(new URL("../../testdata/durable.json", import.meta.url)));
  assert.ok(vectors.length > 0);
  for (const { parent_seed, subject, id, did } of vectors) {
    assert.equal(Key.fromSeed(Buffer.from(parent_seed, "base64url")).durable(subject, id).did, did);
  }
});

test("a durable delegation outlasts its blocks, until it is closed", async (t) => {
  const { lead, file } = await enrol(t);
  const request = { name: "payer", resume: "job-7" };
  const inTask = (parent, block) =>
    parent.root({ name: "task" }, (task) => task.delegate(request, (payer) => block(payer, task)));
  const first = await inTask(lead, (payer) => payer.delegation());
  const [payer, later] = await inTask(await Agent.load(file), (...both) => both);
  assert.equal((await payer.delegation()).id, first.id);
  assert.ok((await payer.fetch(api)).ok);
  await assert.rejects(later.delegation(), Stopped); // nothing hangs below the second root
  assert.equal(await reason(lead.delegate({ ...request, tier: "read" })), "invalid_authorization_details");
  await payer.close();
  assert.equal(await reason(lead.delegate(request)), "revoked");
  for (const resume of ["", 7, "\ud800"]) await assert.rejects(lead.delegate({ name: "x", resume }), TypeError);
});

test("a question opens the request, and only the call is charged", async (t) => {
  const { lead } = await enrol(t);
  const payer = await lead.delegate({ name: "payer", budget: { calls: 1 } });
  const { approval } = await refusal(payer.ask(pay));
  operator("approvals", "approve", approval);
  for (let i = 0; i < 2; i++) await payer.ask(pay);
  assert.deepEqual(await payer.check(pay), pay.args);
  assert.equal(await reason(payer.ask({ tool: "echo", args: {} })), "budget");
});

test("usable tools", async (t) => {
  const { lead } = await enrol(t);
  const reader = await lead.delegate({ name: "reader", tools: ["host/a", "host/b"], tier: "read" });
  const tools = [{ tool: "a", tier: "read" }, { tool: "b" }, { tool: "c", tier: "read" }];
  assert.deepEqual(await reader.asker.usable(tools), ["a"]);
});

test("a plan is approved as a whole", async (t) => {
  const { lead } = await enrol(t);
  const amounts = [{ amount: 1 }, { amount: 2n }];
  const plan = await lead.requestPlan(amounts.map((args) => ({ tool: "host/pay", args })));
  operator("approvals", "approve", plan);
  await lead.waitForApproval(plan);
  for (const args of amounts) assert.deepEqual(await lead.check({ tool: "pay", args }), args);
  assert.equal(await reason(lead.check(pay)), "approval_required");
});

test("each call of a plan has its answer", async (t) => {
  const { lead } = await enrol(t);
  const plan = await lead.requestPlan([1, 2].map((n) => ({ tool: "host/a", args: { n } })));
  const { approvals } = JSON.parse(operator("approvals", "list", plan, "--json"));
  operator("approvals", "deny", approvals[1].id, "--note", "not that");
  operator("approvals", "approve", plan);
  assert.deepEqual(await lead.waitForPlan(plan), [
    { id: approvals[0].id, tool: "host/a", state: "approved", approved: true, note: "" },
    { id: approvals[1].id, tool: "host/a", state: "denied", approved: false, note: "not that" },
  ]);
  await assert.rejects(lead.waitForApproval(plan), /only partly approved/);
  assert.deepEqual(await lead.check({ tool: "a", args: { n: 1 } }), { n: 1 });
  assert.equal(await reason(lead.check({ tool: "a", args: { n: 2 } })), "policy");
});

test("a consent and a handover cross to the command line and back", async (t) => {
  const { lead, file } = await enrol(t);
  const { issuer } = JSON.parse(readFileSync(file));
  const [key, text, handover, child] = ["key", "consent", "handover", "child"].map((name) => `${file}.${name}`);

  mandat("keygen", "--issuer", issuer, "--out", key);
  writeFileSync(
    handover,
    await lead.delegateTo(mandat("consent", "--as", key, "--parent", lead.did), { name: "theirs" }),
  );
  mandat("accept", handover, "--as", key, "--out", child);
  assert.equal((await (await Agent.load(child)).delegation()).name, "theirs");

  const consent = await Consent.create(issuer, lead.did);
  assert.throws(() => consent.accept(readFileSync(handover)), CredentialError);
  writeFileSync(text, consent.text);
  mandat("delegate", "--as", file, "--name", "ours", "--consent", text, "--out", `${handover}2`);
  const ours = consent.accept(readFileSync(`${handover}2`));
  assert.equal((await seen(ours.fetch(api))).agent, ours.did);
  await assert.rejects(lead.delegateTo(" ", { name: "x" }), TypeError);
});

test("the acting agent", async (t) => {
  const { lead } = await enrol(t);
  assert.equal(lead.run(Agent.current), lead);
  assert.throws(Agent.current, { reason: "no_agent" });
});

test("the stop signal aborts at a stop above, unless it was released", async (t) => {
  const { lead } = await enrol(t);
  const child = await lead.delegate({ name: "child" });
  const [released, watch] = [child.watch(), child.watch()];
  released.release();
  const stop = aborted(watch);
  operator("revoke", lead.did);
  assert.ok((await stop) instanceof Stopped);
  assert.equal(released.signal.aborted, false);
});

test("the stop signal bears silence for one lease", async (t) => {
  const [{ lead, wire }, skipAhead] = [await enrol(t), clock(t)];
  const child = await lead.delegate({ name: "child" });
  let asked = 0;
  wire.answer = () => {
    if (asked++ === 0) return Response.json({ state: "live", lease_ms: 100_000 });
    if (asked === 10) skipAhead(101);
    return new Response("", { status: 502 });
  };
  assert.ok((await aborted(child.watch())) instanceof Unavailable);
  assert.ok(asked >= 10);
});

test("a process that was busy for a lease asks again before it gives up", async (t) => {
  const [{ lead, wire }, skipAhead] = [await enrol(t), clock(t)];
  const child = await lead.delegate({ name: "child" });
  const answers = [
    () => Response.json({ state: "live", lease_ms: 100_000 }),
    () => (skipAhead(101), Response.json({ reason: "late", message: "the request ran out of time" }, { status: 400 })),
  ];
  wire.answer = (path) => (path.endsWith("/watch") ? answers.shift()?.() : undefined);
  operator("revoke", child.did);
  assert.ok((await aborted(child.watch())) instanceof Stopped);
});

test("the stop signal does not keep a process alive", async (t) => {
  const { file } = await enrol(t);
  const script = `import { Agent } from "mandat"; (await Agent.load(process.argv[1])).watch(); console.log("watching");`;
  const options = { cwd: new URL("..", import.meta.url), timeout: 120_000 };
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script, file], options);
  assert.equal(stdout, "watching\n");
});
