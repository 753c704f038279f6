import "../offline.js";
import assert from "node:assert/strict";
import { test } from "node:test";
import { Agent, createTool, createToolkit } from "@voltagent/core";
import { createPinoLogger } from "@voltagent/logger";
import * as mandat from "mandat";
import { Authority } from "mandat/testing";
import { protect, spawnTool } from "mandat/voltagent";
import { scenario } from "../scenario.js";
import { approving, Desk, languageModel, paused, Role, use } from "../script.js";

const logger = createPinoLogger({ level: "silent", pretty: false });
// The AI SDK would warn of VoltAgent's system message at each turn.
const quiet = { allowSystemInMessages: true };

function spell(steps) {
  const targetAgents = steps.flatMap(({ helper }) => helper ?? []);
  return targetAgents.length ? [use("delegate_task", { task: "Go.", targetAgents })] : steps;
}

// A tool has two signals, and each mode of the scenario watches one.
let streams = false;

const toolsOf = ({ tools }) =>
  tools.map(({ name, schema, run, needsApproval }) => {
    const execute = (args, { toolContext, abortController }) => {
      const signals = [toolContext.abortSignal, abortController.signal];
      return run(args, signals[streams ? 0 : 1]);
    };
    return createTool({ name, description: name, parameters: schema, needsApproval, execute });
  });

function build(role, more = {}) {
  const tools = toolsOf(role);
  if (role.spawns) tools.push(spawnTool(build(role.spawns)));
  if (role.hosted) tools.push({ type: "provider", id: "script.web_search", name: "web_search", args: {} });
  const [model, subAgents] = [languageModel(role, "v3", spell), role.helpers.map((helper) => build(helper))];
  const settings = { name: role.name, instructions: "Work.", model, tools, subAgents, memory: false, logger };
  return protect(new Agent({ ...settings, ...more }));
}

for (const method of ["generateText", "streamText"]) {
  const said = new WeakMap();
  async function go(agent, input = "Go.") {
    const steps = [];
    streams = method === "streamText";
    const result = await agent[method](input, {
      ...quiet,
      hooks: { onStepFinish: ({ step }) => void steps.push(step) },
    });
    for await (const part of result.fullStream ?? []) if (part.type === "error") throw part.error;
    const { content, response } = steps.at(-1);
    said.set(agent, response.messages);
    return content.some(({ type }) => type === "tool-approval-request") ? paused : result.text;
  }
  scenario(`VoltAgent's ${method}`, mandat, {
    build,
    run: go,
    resume: (agent) => go(agent, approving(said.get(agent))),
  });
}

test("tools that come later, from a function or in a toolkit are checked", async (t) => {
  const authority = await Authority.start();
  t.after(() => authority.close());
  const lead = await authority.lead("lead", { tools: { "host/pay": { args: { amount: { max: 1 } } } } });
  const desk = new Desk(mandat);
  const go = (agent, options) => new mandat.Team(lead, { clerk: {} }).run(() => agent.generateText("Go.", options));
  const paying = (more) => build(new Role("clerk", [use("pay", { amount: 5 }), use("pay", { amount: 1 })], []), more);

  await go(paying(), { tools: toolsOf(desk), prepareStep: () => ({}) });
  await go(paying({ tools: () => [createToolkit({ name: "desk", tools: toolsOf(desk) })] }));
  const late = paying();
  late.addTools(toolsOf(desk));
  await go(late);
  assert.deepEqual(desk.effects, Array(3).fill(["clerk", "pay", 1]));

  const inBrowser = createTool({ name: "ask", description: "Ask.", parameters: desk.tools[0].schema });
  await assert.rejects(go(paying({ tools: [inBrowser] })), /cannot check the tool "ask"/);
});
