import "./offline.js";
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createUIMessageStream, createUIMessageStreamResponse } from "ai";
import { generateText, streamText, tool, ToolLoopAgent } from "ai";
import * as mandat from "mandat";
import { protect, spawnTool } from "mandat/ai";
import { Authority } from "mandat/testing";
import { z } from "zod";
import { scenario } from "./scenario.js";
import { approving, Desk, languageModel, paused, Role, use } from "./script.js";

const telemetry = { isEnabled: false };
const modelOf = (role) =>
  languageModel(role, "v4", (steps) => steps.map((step) => (step.helper ? use(step.helper) : step)));

function build(role) {
  const tools = {};
  for (const { name, schema, run, needsApproval } of role.tools) {
    tools[name] = tool({
      inputSchema: schema,
      needsApproval,
      execute: (args, { abortSignal }) => run(args, abortSignal),
    });
  }
  for (const helper of role.helpers) {
    const agent = build(helper);
    const execute = async (_, { abortSignal }) => (await agent.generate({ prompt: "Go.", abortSignal })).text;
    tools[helper.name] = tool({ inputSchema: z.object({}), execute });
  }
  if (role.spawns) tools.spawn_agent = spawnTool(role.spawns.name, build(role.spawns));
  if (role.hosted)
    tools.web_search = { type: "provider", id: "script.web_search", args: {}, inputSchema: z.object({}) };
  const settings = { model: modelOf(role), tools, telemetry, onError: () => undefined };
  return new ToolLoopAgent(protect(role.name, settings));
}

for (const method of ["generate", "stream"]) {
  async function go(agent, prompt) {
    const result = await agent[method]({ prompt });
    for await (const part of method === "stream" ? result.stream : []) if (part.type === "error") throw part.error;
    agent.said = await result.responseMessages;
    return (await result.content).some(({ type }) => type === "tool-approval-request") ? paused : result.text;
  }
  const [run, resume] = [(agent) => go(agent, "Go."), (agent) => go(agent, approving(agent.said))];
  scenario(`the AI SDK's ${method}`, mandat, { build, run, resume });
}

test("what only the AI SDK has", async (t) => {
  const authority = await Authority.start();
  t.after(() => authority.close());
  const lead = await authority.lead("lead", { tools: ["host/*"] });
  const inTeam = (block) => new mandat.Team(lead, { clerk: {} }).run(block);
  const asking = (name) => ({ model: modelOf(new Role("clerk", [use(name)])), prompt: "Go.", telemetry });
  const inputSchema = z.object({});

  await t.test("a generator's parts are made as the agent, until a stop", async () => {
    async function* execute() {
      yield "first";
      yield (await mandat.Agent.current().delegation()).name;
      await authority.revoke(mandat.Agent.current());
      yield await sleep(2000, "too late");
    }
    const seen = await inTeam(async () => {
      const { stream } = streamText(
        protect("clerk", { ...asking("count"), tools: { count: { inputSchema, execute } } }),
      );
      const parts = (await Array.fromAsync(stream)).filter(({ type }) => /^tool-(result|error)$/.test(type));
      return parts.map(({ output, error }) => output ?? error.reason);
    });
    assert.deepEqual(seen, ["first", "clerk", "revoked"]);
  });

  await t.test("the caller's prepareStep and toolApproval still apply", async () => {
    const tools = { pay: { inputSchema, execute: () => assert.fail() }, other: { inputSchema, execute: () => "" } };
    for (const toolApproval of [{ pay: "denied" }, { pay: () => "denied" }, () => ({ type: "denied" })]) {
      const settings = { ...asking("pay"), tools, toolApproval, prepareStep: () => ({ activeTools: ["pay"] }) };
      const role = new Role("clerk", [use("pay")]);
      const { content } = await inTeam(() => generateText(protect("clerk", { ...settings, model: modelOf(role) })));
      assert.equal(content.find(({ type }) => type === "tool-approval-response").approved, false);
      assert.deepEqual(role.shown.map(Object.keys), [["pay"]]);
    }
  });

  await t.test("a tool that is added after protect is refused", async () => {
    const tools = { late: { inputSchema, execute: () => "" } };
    await assert.rejects(
      inTeam(() => generateText({ ...protect("clerk", asking("late")), tools })),
      /cannot check the tool "late"/,
    );
  });

  await t.test("a tool that takes a protected one's place does not run", async () => {
    const ran = [];
    const tools = { pay: { inputSchema, execute: () => ran.push("pay") } };
    const settings = { ...protect("clerk", { ...asking("pay"), tools }), tools };
    await assert.rejects(
      inTeam(() => generateText(settings)),
      /pay did not come from protect/,
    );
    assert.deepEqual(ran, []);
  });

  await t.test("prepareStep can name a model by its id", async (t) => {
    const named = new Role("named", []);
    globalThis.AI_SDK_DEFAULT_PROVIDER = { languageModel: (id) => modelOf({ named }[id]) };
    t.after(() => delete globalThis.AI_SDK_DEFAULT_PROVIDER);
    const settings = protect("clerk", { ...asking("pay"), prepareStep: () => ({ model: "named" }) });
    assert.equal((await inTeam(() => generateText(settings))).text, "named is done");
  });

  await t.test("a generator does not pass on a helper's stop", async () => {
    const desk = new Desk(mandat);
    desk.meanwhile = () => authority.revoke(mandat.Agent.current());
    async function* execute() {
      yield await build(new Role("other", [use("work")], desk.tools)).generate({ prompt: "Go." });
    }
    const settings = protect("clerk", { ...asking("ask"), tools: { ask: { inputSchema, execute } } });
    const { content } = await new mandat.Team(lead, { clerk: {}, other: {} }).run(() => generateText(settings));
    assert.match(content.at(-1).error.message, /and you were not/);
  });

  await t.test("a web handler's response outlasts the handler, and the team lasts as long", async () => {
    const desk = new Desk(mandat);
    const agent = build(new Role("clerk", [use("pay", { amount: 5 })], desk.tools));
    const team = new mandat.Team(lead, { clerk: {} });
    const execute = ({ writer }) =>
      team.run(async () => {
        for await (const part of (await agent.stream({ prompt: "Go." })).toUIMessageStream()) writer.write(part);
      });
    const response = createUIMessageStreamResponse({ stream: createUIMessageStream({ execute }) });
    assert.match(await response.text(), /clerk is done/);
    assert.deepEqual(desk.effects, [["clerk", "pay", 5]]);
    await assert.rejects(team.agent("clerk"), mandat.Stopped);
  });
});
