/** The adapter for VoltAgent. */

import { AsyncLocalStorage } from "node:async_hooks";
import { createTool, type Agent, type AgentHooks, type PrepareStep, type Tool } from "@voltagent/core";
import { jsonSchema, wrapLanguageModel, type ModelMessage } from "ai";
import { isObject } from "../json.js";
import type { Member } from "../member.js";
import { spawn, spawnDescription, spawnName, spawnSchema } from "../spawn.js";
import { memberNamed } from "../team.js";
import { overwrite, turnsOf } from "./common.js";

interface Options {
  abortSignal?: AbortSignal;
  prepareStep?: PrepareStep;
  tools?: object[];
}
interface Answer {
  agentName: string;
  response?: string | undefined;
}
type Method = (input: unknown, options?: Options) => Promise<unknown>;

/** Protected agents, and the tools whose `needsApproval` asks Mandat. */
const known = new WeakSet<object>();
/** Agents share tools, and `needsApproval` is not told whose call it is. */
const running = new AsyncLocalStorage<Member>();

/** Makes an agent, and its sub-agents, act as the team's members of their names. It returns the agent. */
export function protect<A extends Agent>(agent: A): A {
  if (known.has(agent)) return agent;
  known.add(agent);
  const { dynamicTools } = agent;
  Object.assign(agent, {
    hooks: protectHooks(agent),
    dynamicTools:
      dynamicTools &&
      (async (...args: Parameters<typeof dynamicTools>) =>
        prepare(await dynamicTools(...args), memberNamed(agent.name))),
  });

  for (const method of ["generateText", "streamText"] as const) {
    const original = (agent[method] as Method).bind(agent);
    const run: Method = async (input, given = {}) => {
      const member = memberNamed(agent.name);
      for (const sub of agent.getSubAgents()) protect("agent" in sub ? sub.agent : sub);
      prepare([...agent.getTools(), ...(given.tools ?? [])], member);
      const prepareStep = protectSteps(member, given.prepareStep ?? agent.prepareStep);
      // A sub-agent shares its lead's abortSignal, so a stop goes to the model and to each tool instead.
      return member.work(undefined, () => running.run(member, original, input, { ...given, prepareStep }));
    };
    Object.assign(agent, { [method]: run });
  }
  return agent;
}

/** Has each tool ask Mandat whether its call must wait for people. Toolkits nest. */
function prepare<Tools extends object[]>(tools: Tools, member: Member): Tools {
  for (const item of tools) {
    const tool = item as Tool;
    if ("tools" in item) prepare(item.tools as object[], member);
    else if (!tool.execute) member.checkHosted(tool.name);
    else if (!known.has(tool)) addQuestion(tool);
  }
  return tools;
}

function addQuestion(tool: Tool): void {
  known.add(tool);
  const own = tool.needsApproval;
  const needsApproval: Tool["needsApproval"] = async (args, details) => {
    if (wasAsked(details.toolCallId, details.messages)) return true;
    const pending = await running.getStore()?.pending({ tool: tool.name, args });
    return Boolean(pending) || (typeof own === "function" ? own(args, details) : own === true);
  };
  Object.assign(tool, { needsApproval });
}

/** On resuming, the AI SDK drops an approved call that no longer says that it needs approval. */
function wasAsked(id: string, messages: ModelMessage[]): boolean {
  const parts = messages.flatMap(({ role, content }) =>
    role === "assistant" && Array.isArray(content) ? content : [],
  );
  return parts.some((part) => part.type === "tool-approval-request" && part.toolCallId === id);
}

function protectSteps(member: Member, own: PrepareStep | undefined): PrepareStep {
  return async (step) => {
    const result = await own?.(step);
    const model = result?.model ?? step.model;
    if (typeof model === "string" || model.specificationVersion !== "v3") {
      throw new TypeError("under Mandat, prepareStep must return a model of the AI SDK 6");
    }
    const middleware = { specificationVersion: "v3" as const, ...turnsOf(member, isChecked, final) };
    return { ...result, model: wrapLanguageModel({ model, middleware }) };
  };
}

/** Tool routing's callTool can run a provider's tool before any hook hears of it. */
const isChecked = ({ type, name }: { type: string; name: string }) => type === "function" && name !== "callTool";

/** VoltAgent would run the whole task again. */
const final = (error: unknown): unknown => (isObject(error) ? Object.assign(error, { isRetryable: false }) : error);

function protectHooks(agent: Agent): AgentHooks {
  const own = agent.hooks;
  return {
    ...own,
    async onToolStart(call) {
      await own.onToolStart?.(call);
      const { tool, options } = call;
      const member = memberNamed(agent.name);
      try {
        const signal = await member.signal(options?.toolContext?.abortSignal);
        // These options are the call's own copy, and the tool gets them.
        if (options?.toolContext) options.toolContext.abortSignal = signal;
        if (options?.abortController) {
          const shared = options.abortController;
          options.abortController = {
            signal: AbortSignal.any([shared.signal, signal]),
            abort: shared.abort.bind(shared),
          };
        }
        const args = call.args as object;
        overwrite(args, await member.admit(options, { tool: tool.name, args, signal }, (allowed) => allowed));
      } catch (error) {
        throw member.denial(error, tool.name, false) ?? error;
      }
    },
    async onToolError(call) {
      const result = await own.onToolError?.(call);
      // The model would otherwise read a stack trace.
      const denial = memberNamed(agent.name).denial(call.originalError, call.tool.name, true);
      return denial ? { output: denial.message } : (result ?? undefined);
    },
    async onToolEnd(call) {
      memberNamed(agent.name).done(call.options);
      if (call.tool.name === "delegate_task" && Array.isArray(call.output))
        await tellOfStops(agent, call.output as Answer[]);
      return (await own.onToolEnd?.(call)) ?? undefined;
    },
  };
}

/** VoltAgent gives a lead what a stopped sub-agent had said so far, or the stop's own text. */
async function tellOfStops(lead: Agent, answers: Answer[]): Promise<void> {
  for (const answer of answers) {
    try {
      await memberNamed(answer.agentName).turn();
    } catch (error) {
      answer.response = memberNamed(lead.name).denial(error, answer.agentName, true)?.message ?? answer.response;
    }
  }
}

/** Returns the tool "spawn_agent", with which a model hands a task to a new sub-agent. */
export function spawnTool(worker: Agent): Tool {
  protect(worker);
  const work = async (task: string, abortSignal?: AbortSignal) =>
    (await worker.generateText(task, { abortSignal })).text;
  return createTool({
    name: spawnName,
    description: spawnDescription,
    parameters: jsonSchema(spawnSchema()) as never,
    execute: (args: unknown, options) => {
      const { callId, abortSignal } = options?.toolContext ?? {};
      return spawn(worker.name, args, callId, (task) => work(task, abortSignal));
    },
  });
}
