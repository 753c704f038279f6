// The one scenario that every adapter runs.
//
// A driver has `build(role)`, `run(agent)` and `resume(agent)`, which says the framework's own yes. It has
// `handsOff` if its framework has handoffs, `pausesAgain` if a run can be interrupted twice for one call, and
// `finishesTurn` if a stop cannot cancel a request to the model.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, before, beforeEach, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Authority } from "mandat/testing";
import { consult, Desk, handOff, paused, Role, use } from "./script.js";

const notes = { "host/read_note": { args: { path: { path_under: ["/notes"] } } } };
const payer = { tools: { "host/pay": { approvals: 1 } }, budget: { calls: 1 } };
const read = (path) => use("read_note", { path });
const write = (path) => use("write_note", { path });
const pay = use("pay", { amount: 5 });

/** Takes the copy of the package that the adapter uses: each folder of frameworks has its own. */
export function scenario(title, mandat, driver) {
  describe(title, { timeout: 300_000 }, () => {
    const { Agent, guard, Stopped, Team } = mandat;
    let authority, lead, desk;
    const enrol = async (tools, name = randomUUID()) => Agent.load(await authority.addLead(name, { tools }));
    const role = (name, turns, more) => new Role(name, turns, desk.tools, more);
    const run = (team, who) => team.run(() => driver.run(driver.build(who)));
    const record = (kind) => authority.record({ kind, under: lead.did });

    before(async () => {
      authority = await Authority.start("--policy", fileURLToPath(new URL("policy.yaml", import.meta.url)));
    });
    after(() => authority.close());
    beforeEach(async () => {
      [lead, desk] = [await enrol(["host/*"]), new Desk(mandat)];
    });

    test("a lead fans out, one oversteps and the other is revoked", async () => {
      const researcher = role("researcher", [read("/private/salaries"), read("/notes/plan")]);
      const writer = role("writer", [write("/1"), use("work"), write("/2"), write("/3")]);
      const planner = role("planner", [[consult("researcher"), consult("writer")]], { helpers: [researcher, writer] });
      const members = { researcher: { tools: notes }, writer: { tools: ["host/write_note", "host/work"] } };
      const team = new Team(lead, { planner: lead, ...members });
      desk.meanwhile = async (tool) => tool === "work" && authority.revoke(await team.agent("writer"));

      assert.equal(await run(team, planner), "planner is done");

      assert.deepEqual(desk.effects.sort(), [
        ["researcher", "read_note", "/notes/plan"],
        ["writer", "write_note", "/1"],
      ]);
      assert.match(researcher.heard, /Refused by Mandat \(argument\): argument .*\. Hint: .*salaries.*path_under/);
      assert.deepEqual([writer.shown.length, desk.cancelled], [2, true]);
      assert.match(planner.heard, /researcher is done/);
      assert.match(planner.heard, /revoked/);
      const calls = (await record("decision")).filter(({ name }) => name in members);
      assert.deepEqual(calls.map(({ name, tool, verdict }) => `${name} ${tool} ${verdict}`).sort(), [
        "researcher host/read_note allowed",
        "researcher host/read_note denied",
        "writer host/work allowed",
        "writer host/write_note allowed",
      ]);
      assert.equal(new Set((await record("delegation")).map(({ agent }) => agent)).size, 3);
    });

    for (const [when, step] of Object.entries({ "between turns": write("/1"), "in a tool": use("work") })) {
      test(`a stop ends the run ${when}`, async () => {
        const writer = role("writer", [step, write("/2"), write("/3")]);
        desk.meanwhile = () => authority.revoke(lead);
        await assert.rejects(run(new Team(lead, { writer: {} }), writer), Stopped);
        assert.equal(writer.shown.length, 1);
      });
    }

    test("a stop while the model thinks lets none of its calls run", async () => {
      const writer = role("writer", [write("/1")], { thinking: () => authority.revoke(lead) });
      await assert.rejects(run(new Team(lead, { writer: {} }), writer), Stopped);
      assert.deepEqual([writer.shown.length, desk.effects], [1, []]);
    });

    for (const [when, opening] of Object.entries({ "before it answers": "", "while it answers": "Well," })) {
      const endless = (signal) => sleep(600_000, undefined, { signal });

      test(`a stop cancels the request to the model ${when}`, { skip: driver.finishesTurn }, async () => {
        const thinking = (signal) => Promise.all([authority.revoke(lead), endless(signal)]);
        await assert.rejects(run(new Team(lead, { writer: {} }), role("writer", [], { thinking, opening })), Stopped);
      });

      test(`a lead does not take for its own the stop of a helper ${when}`, async () => {
        const team = new Team(lead, { planner: {}, writer: {} });
        const thinking = async (signal) =>
          Promise.all([authority.revoke(await team.agent("writer")), driver.finishesTurn || endless(signal)]);
        const helpers = [role("writer", [write("/1")], { thinking, opening })];
        const planner = role("planner", [consult("writer")], { helpers });
        assert.equal(await run(team, planner), "planner is done");
        assert.match(planner.heard, /"Refused by Mandat \(revoked\): an agent inside .* you were not\. Hint: go on/);
        assert.doesNotMatch(planner.heard, /stop working/);
      });
    }

    test("a run that its team's block has left behind calls no tool", async () => {
      const [begun, left] = [Promise.withResolvers(), Promise.withResolvers()];
      const writer = role("writer", [write("/1")], { thinking: () => (begun.resolve(), left.promise) });
      let running;
      await new Team(lead, { writer: lead }).run(() => ((running = driver.run(driver.build(writer))), begun.promise));
      left.resolve();
      await assert.rejects(running, /the team is closed.*read any stream/);
      assert.deepEqual(desk.effects, []);
    });

    test("a stop of the lead's root ends its helper's run and its own", async () => {
      const writer = role("writer", [use("work"), write("/2")]);
      const planner = role("planner", [consult("writer"), write("/3")], { helpers: [writer] });
      desk.meanwhile = async () => authority.revoke((await lead.delegation()).id);
      await assert.rejects(run(new Team(lead, { planner: lead, writer: {} }), planner), Stopped);
      assert.deepEqual([planner.shown.length, writer.shown.length, desk.effects], [1, 1, []]);
    });

    test("an agent with no entry is refused", async () => {
      const stranger = role("stranger", [write("/1")]);
      await assert.rejects(run(new Team(lead, { planner: lead }), stranger), {
        reason: "no_agent",
        message: /no entry/,
      });
      await assert.rejects(driver.run(driver.build(stranger)), { reason: "no_agent", message: /no team/ });
      const planner = role("planner", [consult("stranger")], { helpers: [stranger] });
      assert.equal(await run(new Team(lead, { planner: lead }), planner), "planner is done");
      assert.match(planner.heard, /no entry/);
      assert.deepEqual([stranger.shown, desk.effects], [[], []]);
    });

    test("the model is shown only what it may use, and can survive calling the rest", async () => {
      const reader = role("reader", [write("/1"), read("/notes/plan")]);
      const members = { reader: { tools: ["host/read_note", "host/write_note"], tier: "read" } };
      const tools = { read_note: { tier: "read" }, write_note: { tier: "write" }, book: { tier: "read" } };
      assert.equal(await run(new Team(lead, members, { tools }), reader), "reader is done");
      assert.deepEqual(reader.shown.map(Object.keys), Array(3).fill(["read_note"]));
      assert.deepEqual(desk.effects, [["reader", "read_note", "/notes/plan"]]);
    });

    test("a provider's tool is refused unless the team accepts it, and is shown as the grant says", async () => {
      const searcher = role("searcher", [], { hosted: true });
      await assert.rejects(run(new Team(lead, { searcher: {} }), searcher), /cannot check the tool "web_search"/);
      assert.deepEqual(searcher.shown, []);
      for (const tools of [[], ["host/web_search"]]) {
        await run(new Team(lead, { searcher: { tools } }, { tools: { web_search: { hosted: true } } }), searcher);
      }
      assert.deepEqual(searcher.shown.map(Object.keys), [[], ["web_search"]]);
    });

    test("what is checked is what the tool gets, after defaults, transforms and policy", async () => {
      const tools = { "host/book": { args: { room: { none_of: ["vault"] }, seats: { max: 4 } } } };
      const host = role("host", [
        use("book", { room: "hall" }),
        use("book", { room: "v%61ult", seats: 3 }),
        use("book", { room: "v%2561ult", seats: 3 }),
      ]);
      await run(new Team(lead, { host: { tools } }), host);
      assert.match(host.heard, /argument "seats".*argument "room"/);
      const policed = await enrol(["host/*"], "policed");
      await run(new Team(policed, { host: { tools } }), role("host", [use("book", { room: "hall", seats: 3 })]));
      assert.deepEqual(desk.effects, [
        ["host", "book", "v%61ult", 3],
        ["host", "book", "hall", 2],
      ]);
    });

    test("a date is checked as text, and the tool gets a date", async () => {
      const host = role("host", [use("plan", { day: "2028-01-04" }), use("plan", { day: "2027-01-04" })]);
      const members = { host: { tools: { "host/plan": { args: { day: { prefix: "2027-01" } } } } } };
      await run(new Team(lead, members), host);
      assert.match(host.heard, /2028-01-04T00:00:00.000Z/);
      assert.deepEqual(desk.effects, [["host", "plan", new Date("2027-01-04")]]);
    });

    test("input that the tool cannot take costs nothing, and the model may try again", async () => {
      const spender = role("payer", [use("pay", { amount: "five" }), use("pay", '{"amount": 5 5'), pay]);
      assert.equal(await run(new Team(lead, { payer: {} }), spender), "payer is done");
      assert.deepEqual([desk.effects, (await record("decision")).length], [[["payer", "pay", 5]], 1]);
    });

    test("a tool that also has guard is charged once for each call", async () => {
      const tools = desk.tools.map((tool) => ({ ...tool, run: guard(tool.run, { name: tool.name }) }));
      const spender = role("payer", [pay, pay, pay], { tools });
      await run(new Team(lead, { payer: { budget: { calls: 2 } } }), spender);
      assert.deepEqual(desk.effects, Array(2).fill(["payer", "pay", 5]));
      assert.match(spender.heard, /budget/);
    });

    test("concurrent runs of one agent each have their own team", async () => {
      const both = [read("/a/1"), read("/b/1")];
      const { promise: bothBegun, resolve } = Promise.withResolvers();
      const reader = role("reader", [both, both], {
        thinking: () => (reader.shown.length < 2 ? bothBegun : resolve()),
      });
      const agent = driver.build(reader);
      const runUnder = (folder) => {
        const tools = { "host/read_note": { args: { path: { path_under: [`/${folder}`] } } } };
        return lead.delegate({ name: folder, tools }, (own) =>
          new Team(own, { reader: own }).run(() => driver.run(agent)),
        );
      };
      await Promise.all(["a", "b"].map(runUnder));
      assert.deepEqual(desk.effects.sort(), [
        ["a", "read_note", "/a/1"],
        ["b", "read_note", "/b/1"],
      ]);
    });

    /** Runs a payer up to its interrupt, has the operator answer, and resumes. */
    async function interrupted(terms, answer) {
      const spender = role("payer", [pay]);
      const agent = driver.build(spender);
      await new Team(lead, { payer: terms }).run(async (team) => {
        assert.equal(await driver.run(agent), paused);
        const [{ approval, url, ...asked }] = team.approvals;
        assert.ok(url.endsWith(`/console/approvals/${approval}`));
        assert.deepEqual([asked, desk.effects], [{ agent: "payer", tool: "pay" }, []]);
        await answer(approval);
        assert.equal(await driver.resume(agent), "payer is done");
      });
      return spender.heard;
    }

    test("an approval interrupts the run, and only the call spends the budget", async () => {
      await interrupted(payer, (approval) => authority.approve(approval));
      assert.deepEqual(desk.effects, [["payer", "pay", 5]]);
    });

    test("the framework's yes is not an approver's", async () => {
      const spender = role("payer", [pay, pay]);
      const agent = driver.build(spender);
      await new Team(lead, { payer }).run(async (team) => {
        assert.equal(await driver.run(agent), paused);
        assert.equal(await driver.resume(agent), paused);
        // Otherwise the model has read of the request, and repeated the call.
        assert.equal(/approval_required\)/.test(spender.heard), !driver.pausesAgain);
        assert.deepEqual([desk.effects, team.approvals.length], [[], 1]);
        await authority.approve(team.approvals[0].approval);
        assert.equal(await driver.resume(agent), "payer is done");
      });
      assert.deepEqual(desk.effects, [["payer", "pay", 5]]);
    });

    test("a run resumes as the member of the team in which it resumes", async () => {
      const [mine, other] = [0, 1].map(() => driver.build(role("payer", [pay, write("/receipt")])));
      const terms = { tools: { ...payer.tools, "host/write_note": {} }, budget: { calls: 2 } };
      const teamFor = (resume) => new Team(lead, { payer: terms }, { resume });
      const first = teamFor("mine");
      for (const agent of [mine, other]) assert.equal(await first.run(() => driver.run(agent)), paused);
      await authority.approve(first.approvals[0].approval);
      await first.run(() => teamFor("other").run(() => driver.resume(other)));
      assert.ok(desk.effects.splice(0).every(([, tool]) => tool !== "pay"));
      assert.equal(await teamFor("mine").run(() => driver.resume(mine)), "payer is done");
      assert.deepEqual(desk.effects, [
        ["payer", "pay", 5],
        ["payer", "write_note", "/receipt"],
      ]);
    });

    test("confirm interrupts too, and the model reads an approver's no", async () => {
      const terms = { tools: { "host/pay": { confirm: true } } };
      assert.match(await interrupted(terms, (approval) => authority.deny(approval, "wrong account")), /wrong account/);
      assert.deepEqual(desk.effects, []);
    });

    test("a tool's own need for approval is kept", async () => {
      const tools = desk.tools.map((tool) => ({ ...tool, needsApproval: true }));
      const agent = driver.build(role("payer", [pay], { tools }));
      await new Team(lead, { payer: {} }).run(async (team) => {
        assert.deepEqual([await driver.run(agent), desk.effects, team.approvals], [paused, [], []]);
        await driver.resume(agent);
      });
      assert.deepEqual(desk.effects, [["payer", "pay", 5]]);
    });

    test("a call can wait for its approval", async () => {
      const running = run(new Team(lead, { payer }, { wait: 120 }), role("payer", [pay]));
      let asked;
      while (!(asked = (await record("approval"))[0]))
        assert.equal(await Promise.race([running, sleep(20)]), undefined);
      await authority.approve(asked.id);
      assert.equal(await running, "payer is done");
      assert.deepEqual(desk.effects, [["payer", "pay", 5]]);
    });

    test("peers are siblings with their own grants", { skip: !driver.handsOff }, async () => {
      const clerk = role("clerk", [write("/2"), handOff("front"), read("/notes/plan")]);
      const front = role("front", [write("/1"), handOff("clerk"), write("/3"), handOff("clerk")], { peers: [clerk] });
      clerk.peers = [front];
      const members = {
        front: { tools: ["host/write_note"], depth: 0 },
        clerk: { tools: ["host/read_note"], depth: 0 },
      };
      assert.equal(await run(new Team(lead, members), front), "clerk is done");
      assert.deepEqual(desk.effects, [
        ["front", "write_note", "/1"],
        ["front", "write_note", "/3"],
        ["clerk", "read_note", "/notes/plan"],
      ]);
    });

    test("a model spawns a sub-agent", async () => {
      lead = await enrol({ ...notes, "host/write_note": {}, "host/spawn_agent": {} });
      const worker = role("worker", [read("/private/salaries"), read("/notes/plan")]);
      const greedy = use("spawn_agent", { name: "greedy", task: "pay", tools: ["host/pay"] });
      const modest = use("spawn_agent", { name: "scout", task: "find the plan", tools: ["host/read_note"], ttl: 60 });
      const planner = role("planner", [greedy, modest], { spawns: worker });
      await new Team(lead, { planner: lead }).run(async () => {
        assert.equal(await driver.run(driver.build(planner)), "planner is done");
        assert.equal((await record("stop")).length, 1); // its delegation ended with its task
      });
      assert.deepEqual(planner.shown[0].spawn_agent.properties.tools.items.enum, ["host/read_note", "host/write_note"]);
      assert.deepEqual(worker.shown.map(Object.keys), Array(3).fill(["read_note"]));
      assert.match(worker.heard, /find the plan/);
      assert.match(planner.heard, /invalid_authorization_details.*worker is done/);
      assert.deepEqual(desk.effects, [["scout", "read_note", "/notes/plan"]]);
    });
  });
}
