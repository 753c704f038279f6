import "./offline.js";
import assert from "node:assert/strict";
import { test } from "node:test";
import { Mastra } from "@mastra/core";
import { Agent } from "@mastra/core/agent";
import { InMemoryStore } from "@mastra/core/storage";
import { createTool } from "@mastra/core/tools";
import * as mandat from "mandat";
import { protect, spawnTool } from "mandat/mastra";
import { Authority } from "mandat/testing";
import { z } from "zod";
import { scenario } from "./scenario.js";
import { Desk, languageModel, paused, Role, use } from "./script.js";

const spell = (steps) => steps.map((step) => (step.helper ? use(`agent-${step.helper}`, { prompt: "Go." }) : step));
const settingsOf = (role) => ({
  id: role.name,
  name: role.name,
  instructions: "Work.",
  model: languageModel(role, "v3", spell),
});

function toolsOf(role) {
  const made = role.tools.map(({ name: id, schema, run, needsApproval }) => {
    const execute = (args, { abortSignal }) => run(args, abortSignal);
    return [id, createTool({ id, description: id, inputSchema: schema, requireApproval: needsApproval, execute })];
  });
  return Object.fromEntries(made);
}

function build(role, more = {}, storage = new InMemoryStore()) {
  const tools = toolsOf(role);
  if (role.spawns) tools.spawn_agent = spawnTool(build(role.spawns));
  if (role.hosted) tools.web_search = { type: "provider", id: "script.web_search", name: "web_search", args: {} };
  const agents = Object.fromEntries(role.helpers.map((helper) => [helper.name, build(helper)]));
  const agent = protect({ ...settingsOf(role), tools, agents, ...more });
  return new Mastra({ agents: { agent }, storage, logger: false }).getAgent("agent");
}

for (const [begin, approve] of [
  ["generate", "approveToolCallGenerate"],
  ["stream", "approveToolCall"],
]) {
  const runs = new WeakMap();
  async function outcome(agent, result) {
    const { error, finishReason, text } = begin === "stream" ? await result.getFullOutput() : result;
    if (error) throw error;
    runs.set(agent, result.runId);
    return finishReason === "suspended" ? paused : text;
  }
  const run = async (agent) => outcome(agent, await agent[begin]("Go."));
  const resume = async (agent) => outcome(agent, await agent[approve]({ runId: runs.get(agent) }));
  scenario(`Mastra's ${begin}`, mandat, { build, run, resume, pausesAgain: true, finishesTurn: begin === "stream" });
}

test("what only Mastra has", async (t) => {
  const authority = await Authority.start();
  t.after(() => authority.close());
  const limits = {
    "host/pay": { args: { amount: { max: 1 } } },
    "host/book": { args: { seats: { max: 20 }, room: {} } },
  };
  const lead = await authority.lead("lead", { tools: limits });
  const go = (agent, options) => new mandat.Team(lead, { clerk: {} }).run(() => agent.generate("Go.", options));
  const paying = () => new Role("clerk", [use("pay", { amount: 5 }), use("pay", { amount: 1 })], []);

  await t.test("tools from a toolset or a processor are checked", async () => {
    const desk = new Desk(mandat);
    const tools = toolsOf(desk);
    await go(build(paying()), { toolsets: { desk: tools } });
    await go(build(paying()), { inputProcessors: [{ id: "adds", processInputStep: () => ({ tools }) }], hooks: {} });
    assert.deepEqual(desk.effects, Array(2).fill(["clerk", "pay", 1]));
  });

  await t.test("the agent's own hooks still apply", async () => {
    const [desk, heard] = [new Desk(mandat), []];
    const hooks = { beforeToolCall: ({ input }) => (heard.push(input), { proceed: false, output: "skipped" }) };
    await go(build(Object.assign(paying(), { tools: desk.tools }), { hooks }));
    assert.deepEqual([heard, desk.effects], [[{ amount: 1 }], []]);
  });

  await t.test("a model that sends resumeData cannot skip the schema", async () => {
    const desk = new Desk(mandat);
    await go(build(new Role("clerk", [use("book", { room: "h%61ll", resumeData: {} })], desk.tools)));
    assert.deepEqual(desk.effects, [["clerk", "book", "hall", 10]]);
  });

  await t.test("a null for what is optional is read as Mastra reads it", async () => {
    const got = [];
    const schema = z.object({ amount: z.number(), note: z.string().optional() });
    await go(
      build(
        new Role(
          "clerk",
          [use("pay", { amount: 1, note: null })],
          [{ name: "pay", schema, run: (args) => got.push(args) }],
        ),
      ),
    );
    assert.deepEqual(got, [{ amount: 1 }]);
  });

  await t.test("a run that resumes from storage alone is checked, and pauses until it is approved", async () => {
    const [desk, storage] = [new Desk(mandat), new InMemoryStore()];
    const members = { clerk: { tools: { "host/pay": { approvals: 1 } } } };
    const team = new mandat.Team(lead, members, { resume: "thread" });
    const anew = (...turns) => build(new Role("clerk", turns, desk.tools), {}, storage);
    const { runId } = await team.run(() => anew(use("pay", { amount: 1 })).generate("Go."));
    const resume = () => team.run(() => anew().approveToolCallGenerate({ runId }));
    assert.deepEqual([(await resume()).finishReason, desk.effects], ["suspended", []]);
    await authority.approve(team.approvals[0].approval);
    assert.deepEqual([(await resume()).text, desk.effects], ["clerk is done", [["clerk", "pay", 1]]]);
  });

  await t.test("no other way leads to the tools", async () => {
    const agent = build(Object.assign(paying(), { tools: new Desk(mandat).tools }));
    const { pay } = await agent.getToolsForExecution({});
    await assert.rejects(pay.execute({ amount: 1 }, {}), /only in its own generate/);
    assert.throws(() => agent.network("Go."), /only in its own generate/);
    const agents = { other: new Agent(settingsOf(new Role("other", []))) };
    await assert.rejects(go(build(paying(), { agents })), /other must be made with protect/);
  });
});
