/** The adapter for Mastra. */

import { Agent, type AgentConfig, type AgentExecutionOptions, type ToolsInput } from "@mastra/core/agent";
import type { ProcessInputStepArgs } from "@mastra/core/processors";
import { toStandardSchema } from "@mastra/core/schema";
import { createTool, validateToolInput, type Tool, type ToolHooks } from "@mastra/core/tools";
import { areSame, snapshot } from "../arguments.js";
import { Refused } from "../errors.js";
import { isObject, type Fields } from "../json.js";
import { untilStop, type Member } from "../member.js";
import { spawn, spawnDescription, spawnName, spawnSchema, spawnSchemaFor } from "../spawn.js";
import { memberNamed } from "../team.js";
import { changed, overwrite } from "./common.js";

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- Mastra's own spelling of any agent
type AnyAgent = Agent<string, any, any>;
type Read = "abortSignal" | "hooks" | "prepareStep" | "requestContext" | "requireToolApproval";
type Options = Pick<AgentExecutionOptions, Read>;
type Method = (first: unknown, options?: Options) => Promise<unknown>;

/** A tool as a step has it. One with `parameters` parses its input when it is run; any other is given it parsed. */
interface StepTool {
  description?: string;
  parameters?: object;
  execute?: (input: unknown, context: object) => unknown;
  requireApproval?: unknown;
  needsApprovalFn?: (input: unknown, context: object) => unknown;
}

interface Context {
  abortSignal?: AbortSignal;
  resumeData?: unknown;
  suspend?: (payload: object, options: { requireToolApproval: true }) => Promise<unknown>;
}

const known = new WeakSet<object>();

/** Like `new Agent(config)`, but the agent acts as the team's member of its id. */
export function protect<Id extends string = string, Tools extends ToolsInput = ToolsInput, Output = undefined>(
  config: AgentConfig<Id, Tools, Output>,
): Agent<Id, Tools, Output> {
  // A protected run brings its own hooks. Any other way to the tools meets this one.
  const agent = new Agent({ ...config, hooks: { beforeToolCall: refuseOtherRuns } });
  known.add(agent);
  for (const method of ["generate", "stream", "resumeGenerate", "resumeStream"] as const) {
    const original = (agent[method] as Method).bind(agent);
    const run: Method = async (first, given = {}) => {
      const member = memberNamed(agent.id);
      const { requestContext } = given;
      Object.values(await agent.listAgents({ requestContext })).forEach(checkProtected);
      const defaults = (await agent.getDefaultOptions({ requestContext })) as Options;
      const own = { ...defaults, ...given, hooks: { ...config.hooks, ...defaults.hooks, ...given.hooks } };
      const added = new Run(agent, own).options;
      return member.work(own.abortSignal, async (signal) => {
        // An aborted stream ends as if all were well. So there a stop cancels the tools, and fails the next step.
        const abortSignal = /stream/i.test(method) ? own.abortSignal : signal;
        const result = await original(first, { ...given, ...added, abortSignal }).catch(async (error: unknown) => {
          await member.agent(); // throws the stop itself, which Mastra wraps
          throw error;
        });
        return untilStop(signal, () => Promise.resolve(result));
      });
    };
    Object.assign(agent, { [method]: run });
  }
  return Object.assign(agent, { network: refuseOtherRuns });
}

function refuseOtherRuns(): never {
  throw new TypeError("Mandat checks an agent only in its own generate and stream, and when those resume");
}

function checkProtected(agent: { id: string }): void {
  if (!known.has(agent)) throw new TypeError(`the sub-agent ${agent.id} must be made with protect too`);
}

/** The options that put one run's tools under a member. */
class Run {
  readonly options: Options;
  /** The contexts of the calls that were admitted. */
  readonly #admitted = new WeakSet<object>();

  constructor(
    private readonly agent: AnyAgent,
    private readonly own: Options,
  ) {
    this.options = { prepareStep: (step) => this.#prepareStep(step), hooks: this.#hooks() };
  }

  /** A run that resumes may keep its earlier tools, in another team. */
  private get member(): Member {
    return memberNamed(this.agent.id);
  }

  async #prepareStep(step: ProcessInputStepArgs) {
    const result = await this.own.prepareStep?.(step);
    const tools = { ...(result?.tools ?? step.tools) } as Record<string, StepTool>;
    for (const [name, tool] of Object.entries(tools)) tools[name] = await this.#protectTool(name, tool);
    const usable = await this.member.turn(Object.keys(tools));
    const active = result?.activeTools ?? step.activeTools ?? Object.keys(tools);
    return { ...result, tools, activeTools: active.filter((name) => usable.includes(name)) };
  }

  async #protectTool(name: string, tool: StepTool): Promise<StepTool> {
    const run = tool.execute?.bind(tool);
    if (!run) {
      this.member.checkHosted(name);
      return tool;
    }
    const execute = async (input: unknown, context: object) => {
      const signal = await this.#admit(name, tool, input, context);
      if (!signal) return undefined;
      try {
        return await untilStop(signal, () => Promise.resolve(run(input, context)));
      } catch (error) {
        throw this.member.denial(error, name, true) ?? error;
      } finally {
        this.member.done(context);
      }
    };
    const needsApprovalFn = async (input: unknown, context: object) => {
      const { data: args, error } = parse(tool, input);
      const pending = error ? undefined : await this.member.pending({ tool: name, args });
      return pending !== undefined || this.#needsOwnApproval(name, tool, input, context);
    };
    const jsonSchema = await spawnSchemaFor(this.member, tool);
    const shown = jsonSchema && tool.parameters ? { parameters: changed(tool.parameters, { jsonSchema }) } : {};
    return changed(tool, { execute, needsApprovalFn, ...shown });
  }

  /** A `needsApprovalFn` takes the place of the other rules, so this applies them as Mastra would. */
  #needsOwnApproval(toolName: string, tool: StepTool, args: unknown, context: object): unknown {
    if (tool.needsApprovalFn) return tool.needsApprovalFn(args, context);
    const rule = this.own.requireToolApproval;
    return (
      tool.requireApproval === true || (typeof rule === "function" ? rule({ ...context, toolName } as never) : rule)
    );
  }

  /** A run that resumes in a new process makes its waiting call before any step, so that only a hook sees it. */
  #hooks(): ToolHooks {
    const { beforeToolCall, afterToolCall } = this.own.hooks ?? {};
    return {
      beforeToolCall: async (call) => {
        const { toolName, input, context } = call;
        if (!this.#admitted.has(context as object)) {
          const tool = (await this.agent.getToolsForExecution(this.own))[toolName];
          if (!tool) throw new Refused("tool", `Mandat cannot find the schema of ${toolName}`);
          const signal = await this.#admit(toolName, tool as StepTool, input, context as object);
          if (!signal) return { proceed: false, output: undefined };
        }
        return beforeToolCall?.(call);
      },
      afterToolCall: async (call) => {
        this.member.done(call.context);
        await afterToolCall?.(call);
        const denial = this.member.denial(call.error, call.toolName, true);
        if (denial) throw denial;
      },
    };
  }

  /** Has a call checked, and changes its input and context to suit. It returns the call's signal, or none if it must wait. */
  async #admit(name: string, tool: StepTool, input: unknown, context: Context): Promise<AbortSignal | undefined> {
    const { data: args, error } = parse(tool, input);
    if (error) throw new Error(error.message);
    // With resumeData, which a model can send too, Mastra may skip the schema. The input must then need none.
    const given = context.resumeData != null ? undefined : input;
    const fit = (allowed: Fields) => (tool.parameters ? inputFor(tool, allowed, given) : allowed);
    try {
      const signal = (context.abortSignal = await this.member.signal(context.abortSignal));
      overwrite(input as object, (await this.member.admit(context, { tool: name, args, signal }, fit)) as object);
      this.#admitted.add(context);
      return signal;
    } catch (refused) {
      // A call with resumeData goes on with something of its own, which a new pause would lose.
      if (!context.suspend || context.resumeData != null || !this.member.pausesAt(refused, name)) {
        throw this.member.denial(refused, name, false) ?? refused;
      }
      await context.suspend({}, { requireToolApproval: true });
      return undefined;
    }
  }
}

function parse({ parameters }: StepTool, input: unknown): { data?: unknown; error?: { message: string } } {
  return parameters ? validateToolInput(toStandardSchema(parameters as never), input) : { data: input };
}

/** Mastra parses after the check. This picks the input of which it makes just what was allowed. */
function inputFor(tool: StepTool, allowed: Fields, given: unknown): unknown {
  for (const input of [given, snapshot(allowed)].filter(isObject)) {
    const { data } = parse(tool, input);
    if (data !== undefined && areSame(data, allowed)) return input;
  }
  const message = "the tool's schema would change the arguments that were allowed";
  throw new Refused("argument", message, "mend the policy or the schema");
}

/** Returns a tool with which a model hands a task to a new sub-agent. The worker is made with `protect`. */
export function spawnTool(worker: AnyAgent): Tool {
  checkProtected(worker);
  const work = async (task: string, abortSignal?: AbortSignal) => (await worker.generate(task, { abortSignal })).text;
  return createTool({
    id: spawnName,
    description: spawnDescription,
    inputSchema: spawnSchema(),
    execute: (args, { abortSignal, agent }) =>
      spawn(worker.id, args, agent?.toolCallId, (task) => work(task, abortSignal)),
  });
}
