import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { ApprovalRequired, guard, Stopped, Unavailable } from "mandat";
import { enrol, operator, reason, refusal } from "./world.js";

const echo = guard(({ value }) => value, { name: "echo", tier: "read" });

function only(tool, values) {
  const args = Object.fromEntries(Object.entries(values).map(([name, equals]) => [name, { equals }]));
  return { name: "child", tools: { [`host/${tool}`]: { args } } };
}

test("the function keeps its name, properties, receiver and context", async (t) => {
  const { lead } = await enrol(t);
  function search(args, context) {
    return [this, context];
  }
  const holder = { search: guard(Object.assign(search, { description: "Search." }), { agent: lead }) };
  assert.deepEqual([holder.search.name, holder.search.length, holder.search.description], ["search", 2, "Search."]);
  assert.deepEqual(await holder.search({ limit: 1 }, Map), [holder, Map]);
  assert.throws(() => guard(() => 1), /needs a name/);
});

test("positional arguments and defaults are checked under their names", async (t) => {
  const { lead } = await enrol(t);
  const run = (a, b = 9) => [a, b];
  const guarded = guard(run, { parameters: ["a", "b"], defaults: { b: 2 } });
  await lead.delegate(only("run", { a: 1, b: 2 }), async () => {
    assert.deepEqual(await guarded(1), [1, 2]);
    assert.equal(await reason(guarded(1, 3)), "argument");
    await assert.rejects(guarded(1, 2, 3), /more arguments/);
    await assert.rejects(guard(run, { parameters: ["a", "b"] })(1), /default of "b"/);
    await assert.rejects(guard(run)(1, 2), /not an object/);
    assert.deepEqual(await guard((args) => args, { name: "run", defaults: { b: 2 } })({ a: 1, b: undefined }), {
      a: 1,
      b: 2,
    });
  });
});

test("what JSON cannot hold is refused unasked", async (t) => {
  const { lead, wire } = await enrol(t);
  const loop = [];
  loop.push(loop);
  const values = [
    NaN,
    2 ** 60,
    new Date(NaN),
    new Map([[1, 2]]),
    /a/,
    "\ud800",
    { "\ud800": 1 },
    [undefined],
    { toJSON: () => 1 },
    loop,
  ];
  for (const value of values)
    await assert.rejects(
      lead.run(() => echo({ value })),
      { reason: "argument", message: /"value"/ },
    );
  assert.deepEqual(wire.sent, []);
});

class Money {
  constructor(cents) {
    this.cents = cents;
  }
  toJSON() {
    return this.cents / 100;
  }
}

test("typed arguments are checked as JSON, and the function gets a copy", async (t) => {
  const { lead } = await enrol(t);
  for (const [value, json] of [
    [new Date(0), "1970-01-01T00:00:00.000Z"],
    [new URL("https://example.com/a"), "https://example.com/a"],
    [
      [7n, 2n ** 64n],
      [7, "18446744073709551616"],
    ],
    [Buffer.from("hi"), "aGk="],
    [new Uint8Array([255]), "/w=="],
    [new Map([["at", new Set([new Date(0)])]]), { at: ["1970-01-01T00:00:00.000Z"] }],
    [{ price: new Money(250) }, { price: 2.5 }],
  ]) {
    const limit = (like) => {
      if (Array.isArray(like)) return { each: { one_of: like } };
      if (typeof like !== "object") return { equals: like };
      return { fields: Object.fromEntries(Object.entries(like).map(([name, member]) => [name, limit(member)])) };
    };
    const tools = { "host/echo": { args: { value: limit(json) } } };
    const got = await lead.delegate({ name: "child", tools }, () => echo({ value }));
    assert.deepEqual(got, value);
    assert.notEqual(got, value);
  }
});

test("a value that policy changed comes back in its type, or the call is refused", async (t) => {
  const { lead, wire } = await enrol(t);
  await lead.delegation();
  const changing = (value, to) => {
    wire.answer = () => Response.json({ decision: true, context: { arguments: { value: to } } });
    return lead.run(() => echo({ value }));
  };
  const [day, url] = [new Date(0), new URL("https://a.example")];
  assert.deepEqual(
    await changing([day], ["2027-01-04", "2027-01-04T01:00:00+01:00"]),
    Array(2).fill(new Date("2027-01-04")),
  );
  assert.deepEqual(await changing(url, "https://b.example"), new URL("https://b.example"));
  assert.equal(await changing(100n, 50), 50n);
  for (const [value, to] of [
    [day, "2027-02-30"],
    [day, "2027-01-04T00:00:00"],
    [day, null],
    [url, "https://b.example/a/../b"],
    [1n, 0.5],
    [Buffer.from("a"), "not base64"],
    [new Money(250), 1],
  ]) {
    await assert.rejects(changing(value, to), { reason: "argument", message: /its type cannot hold/ });
  }
});

test("a denial after the authority's yes overrules it in the record", async (t) => {
  const { lead } = await enrol(t);
  await assert.rejects(guard(() => assert.fail(), { name: "misfit", agent: lead, parameters: [] })(), /no parameter/);
  const { entries } = JSON.parse(operator("audit", "list", "--json", "--kind", "decision", "--agent", lead.did));
  assert.deepEqual(entries.map(({ verdict }) => verdict).sort(), ["denied", "overruled"]);
});

test("the function gets the value that was checked", async (t) => {
  const { lead } = await enrol(t);
  const value = ["😀"];
  const result = lead.run(() => echo({ value }));
  value.push("b");
  assert.deepEqual(await result, ["😀"]);
});

test("policy modifies arguments, and sees tier and labels", async (t) => {
  const { lead } = await enrol(t);
  const same = (name, options) => guard((...args) => args, { name, tier: "read", ...options });
  await lead.delegate({ name: "child", tier: "write" }, async () => {
    assert.deepEqual(await same("search")({ limit: 100 }), [{ limit: 50 }]);
    assert.deepEqual(await same("search", { parameters: ["limit"] })(100), [50]);
    assert.deepEqual(await same("remove")({ path: "a", force: true }), [{ path: "a" }]);
    const remove = same("remove", { defaults: { force: false } });
    assert.deepEqual(await remove({}), [{ force: false }]);
    await assert.rejects(remove({ force: true }), /leave it out/);
    await assert.rejects(same("misfit", { parameters: [] })(), /no parameter "unknown"/);
    await assert.rejects(
      guard((force = true) => force, { name: "remove", tier: "read", parameters: ["force"] })(false),
      /default of "force"/,
    );
    assert.equal(await reason(same("echo", { tier: undefined })()), "tier");
    assert.equal(await reason(same("echo", { labels: ["sensitive_data"] })()), "policy");
  });
});

test("each block acts as its own agent", async (t) => {
  const { lead } = await enrol(t);
  const stream = guard(async function* echo({ value }) {
    yield value;
  });
  async function work(_, value) {
    let release;
    const { straggler } = await lead.delegate(only("echo", { value }), async () => {
      assert.equal(await echo({ value }), value);
      assert.equal((await stream({ value }).next()).value, value);
      assert.equal(await reason(stream({ value: value + 1 }).next()), "argument");
      return { straggler: new Promise((resolve) => (release = resolve)).then(() => echo({ value })) };
    });
    release();
    await assert.rejects(straggler, Stopped);
  }
  await lead.run(() => Promise.all(Array.from({ length: 8 }, work)));
  assert.equal(await reason(echo({})), "no_agent");
});

test("unsure means no", async (t) => {
  const { lead, wire } = await enrol(t);
  await lead.delegation();
  for (const reply of [{}, { decision: "true", context: {} }, { decision: false }, [], "down"]) {
    wire.answer = () => (reply === "down" ? Promise.reject(new TypeError("fetch failed")) : Response.json(reply));
    await assert.rejects(
      lead.run(() => echo({})),
      Unavailable,
    );
  }
});

test("approvals", async (t) => {
  const { lead } = await enrol(t);
  const paid = [];
  const pay = (wait, context) =>
    guard(({ amount }) => paid.push(amount), { name: "pay", agent: lead, wait })({ amount: 5 }, context);
  const asked = await refusal(pay(0));
  assert.ok(asked instanceof ApprovalRequired);
  assert.ok(asked.url.endsWith(`/console/approvals/${asked.approval}`) && asked.message.includes(asked.url));
  const late = await refusal(pay(0.2));
  assert.deepEqual([late.approval, late.url], [asked.approval, asked.url]);
  await assert.rejects(pay(30, { abortSignal: AbortSignal.timeout(200) }), { name: "TimeoutError" });

  const approved = pay(30);
  await sleep(200);
  assert.deepEqual(paid, []);
  operator("approvals", "approve", asked.approval);
  await approved;

  const second = await refusal(pay(0));
  const denied = lead.waitForApproval(second.approval);
  operator("approvals", "deny", second.approval);
  assert.equal(await reason(denied), "policy");
  assert.deepEqual(paid, [5]);
});
