/** The adapter for the Vercel AI SDK. */

import { AsyncLocalStorage } from "node:async_hooks";
import { types } from "node:util";
import { gateway, jsonSchema, wrapLanguageModel } from "ai";
import type {
  PrepareStepFunction,
  Tool,
  ToolApprovalConfiguration,
  ToolApprovalStatus,
  ToolExecutionOptions,
  ToolSet,
} from "ai";
import { isObject, type Fields } from "../json.js";
import { untilStop } from "../member.js";
import { spawn, spawnDescription, spawnSchema } from "../spawn.js";
import { memberNamed } from "../team.js";
import { changed, turnsOf } from "./common.js";

type Execution = ToolExecutionOptions<unknown>;
type Execute = (input: unknown, options: Execution) => unknown;
type Hook<T> = T | ((...args: unknown[]) => T | PromiseLike<T>);

/** The settings that `protect` reads. It passes any others on. */
interface Settings<Tools extends ToolSet> {
  tools?: Tools | undefined;
  /* eslint-disable @typescript-eslint/no-explicit-any -- they are for any context */
  prepareStep?: PrepareStepFunction<NoInfer<Tools>, any> | undefined;
  toolApproval?: ToolApprovalConfiguration<NoInfer<Tools>, any> | undefined;
  /* eslint-enable */
}

interface Worker {
  generate(call: { prompt: string; abortSignal?: AbortSignal }): PromiseLike<{ text: string }>;
}

interface ApprovalRequest {
  toolCall: { toolName: string; toolCallId: string; input: unknown };
  tools: ToolSet;
  toolsContext: Fields;
  messages: unknown;
  runtimeContext: unknown;
}

/** What `protect` has made of each tool's `execute`. Later settings could put the original back. */
const checking = new WeakSet<object>();

/**
 * Returns settings for `generateText`, `streamText` or a `ToolLoopAgent`, with which it acts
 * as the team's member of that name. Give it your `tools`, `prepareStep` and `toolApproval`.
 */
export function protect<Tools extends ToolSet, S extends object>(name: string, settings: S & Settings<Tools>): S {
  const given: ToolSet = settings.tools ?? {};
  const checked = new Map<string, Tool>();
  for (const [key, tool] of Object.entries(given)) {
    if (!tool.execute) continue;
    const execute = protectExecute(name, key, tool);
    checking.add(execute);
    checked.set(key, changed(tool, { execute }));
  }

  const prepareStep: PrepareStepFunction<ToolSet> = async (step) => {
    const member = memberNamed(name);
    const own = await (settings.prepareStep as PrepareStepFunction<ToolSet> | undefined)?.(step);
    const chosen = own?.model ?? step.model;
    const provider = globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway;
    const model = typeof chosen === "string" ? provider.languageModel(chosen) : chosen;
    const isChecked = (tool: { name: string }) => checked.has(tool.name);
    return { ...own, model: wrapLanguageModel({ model, middleware: turnsOf(member, isChecked) }) };
  };

  async function toolApproval(request: ApprovalRequest): Promise<ToolApprovalStatus> {
    const { toolName: tool, input: args } = request.toolCall;
    const { execute } = request.tools[tool] ?? {};
    if (execute && !checking.has(execute)) throw new TypeError(`the tool ${tool} did not come from protect`);
    const own = await ownApproval(settings.toolApproval, given[tool], request);
    if ((isObject(own) ? own.type : own) === "denied" || !checked.has(tool)) return own;
    const pending = await memberNamed(name).pending({ tool, args });
    return pending ? { type: "user-approval", reason: `${pending.approval}: ${pending.message}` } : own;
  }

  return { ...settings, tools: { ...given, ...Object.fromEntries(checked) }, prepareStep, toolApproval };
}

/** A `toolApproval` function takes the place of each tool's own rule, so this applies them as the SDK would. */
async function ownApproval(rules: unknown, tool: Tool | undefined, request: ApprovalRequest) {
  const apply = async <T>(hook: Hook<T>, ...args: unknown[]) => (hook instanceof Function ? hook(...args) : hook);
  if (typeof rules === "function") return apply(rules as Hook<ToolApprovalStatus>, request);
  const { toolCall, toolsContext, messages, runtimeContext } = request;
  const { toolName, toolCallId, input } = toolCall;
  const [context, rule] = [toolsContext[toolName], new Map(Object.entries(rules ?? {})).get(toolName) as unknown];
  const details = { toolCallId, messages, context, toolContext: context, runtimeContext };
  if (rule) return apply(rule as Hook<ToolApprovalStatus>, input, details);
  const { needsApproval = false } = (tool ?? {}) as { needsApproval?: Hook<boolean> };
  return (await apply(needsApproval, input, details)) ? "user-approval" : undefined;
}

function protectExecute(name: string, key: string, tool: Tool): Execute {
  const execute = (tool.execute as Execute).bind(tool);
  const begin = <T>(args: unknown, options: Execution, run: (result: unknown, signal: AbortSignal) => Promise<T>) =>
    memberNamed(name).call({ tool: key, args, signal: options.abortSignal }, (input, abortSignal) =>
      run(execute(input, { ...options, abortSignal }), abortSignal),
    );

  if (!types.isGeneratorFunction(tool.execute)) return (args, options) => begin(args, options, lastOf);
  return async function* (args, options) {
    const member = memberNamed(name);
    // Each part is made in the context in which the call began, whoever reads it.
    const { parts, next } = await begin(args, options, (result, signal) => {
      const [parts, inCall] = [result as AsyncGenerator, AsyncLocalStorage.snapshot()];
      return Promise.resolve({ parts, next: () => untilStop(signal, () => inCall(() => parts.next())) });
    });
    try {
      for (let part = await next(); !part.done; part = await next()) yield part.value;
    } catch (error) {
      throw member.denial(error, key, true) ?? error;
    } finally {
      parts.return(undefined).catch(() => undefined); // one that ignores the stop must not hold the run
    }
  };
}

async function lastOf(result: unknown): Promise<unknown> {
  if (!isObject(result) || !(Symbol.asyncIterator in result)) return result;
  let last: unknown;
  for await (last of result as unknown as AsyncIterable<unknown>);
  return last;
}

/** Returns a tool with which a model hands a task to a new sub-agent. The worker is protected under that name. */
export function spawnTool(name: string, worker: Worker): Tool<unknown, string> {
  return {
    description: spawnDescription,
    inputSchema: jsonSchema(spawnSchema()),
    execute: (args, { toolCallId, abortSignal }) =>
      spawn(name, args, toolCallId, async (prompt) => (await worker.generate({ prompt, abortSignal })).text),
  };
}
