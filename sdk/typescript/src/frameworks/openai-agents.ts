/** The adapter for the OpenAI Agents SDK. */

import { Agent, Runner, tool, Usage, UserError } from "@openai/agents";
import type { FunctionTool, Model, RunContext, Tool } from "@openai/agents";
import { failures, noteFailure } from "../admission.js";
import { isObject, Refused, type Fields } from "../errors.js";
import type { Member } from "../member.js";
import { spawn, spawnDescription, spawnName, spawnSchema, spawnSchemaFor } from "../spawn.js";
import { memberNamed } from "../team.js";
import { changed, inputFor } from "./common.js";

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- the SDK's own spelling of any agent
type AnyAgent = Agent<any, any>;

const maskedError = "An error occurred while running the tool";

/** Protected agents, and the tools that run one. */
const known = new WeakSet<object>();

/** Makes an agent, and those that it hands off to, act as the team's members of their names. It returns the agent. */
export function protect<A extends AnyAgent>(agent: A): A {
  if (known.has(agent)) return agent;
  known.add(agent);
  const [getAllTools, asTool, clone] = [
    agent.getAllTools.bind(agent),
    agent.asTool.bind(agent),
    agent.clone.bind(agent),
  ];

  async function beginTurn(...args: Parameters<typeof getAllTools>): Promise<Tool[]> {
    const member = memberNamed(agent.name);
    const stranger = peersOf(agent).find((peer) => !known.has(peer));
    if (stranger) throw new TypeError(`${agent.name} hands off to ${stranger.name}, which needs protect too`);
    const all = (await getAllTools(...args)) as Tool[];
    for (const candidate of all) checkGuardable(member, candidate);
    const shown = await member.turn(all.map(({ name }) => name));
    const tools = all.filter(({ name }) => shown.includes(name));
    return Promise.all(tools.map(async (t) => (t.type === "function" ? protectTool(member, t) : t)));
  }

  // The runner calls this before each of the model's turns, and when it resumes.
  agent.getAllTools = (...args) => beginTurn(...args).catch(noteFailure);
  agent.asTool = ((...args: Parameters<typeof asTool>) => {
    const made = asTool(...args);
    known.add(made.invoke);
    return made;
  }) as typeof agent.asTool;
  agent.clone = (config) => protect(clone(config));

  for (const peer of peersOf(agent)) protect(peer);
  return agent;
}

const peersOf = (agent: AnyAgent): AnyAgent[] =>
  agent.handoffs.map((peer): AnyAgent => ("onInvokeHandoff" in peer ? peer.agent : peer));

function checkGuardable(member: Member, candidate: Tool): void {
  if (candidate.type !== "function") member.checkHosted(candidate.name);
  // Only an agent's tool has "on". Nothing leads from it to the agent.
  else if ("on" in candidate && !known.has(candidate.invoke)) {
    throw new TypeError(`the tool ${candidate.name} runs an agent that is not protected: call protect before asTool`);
  }
}

async function protectTool(member: Member, original: FunctionTool): Promise<FunctionTool> {
  const { name } = original;
  const parse = (input: unknown) => parsed(original, JSON.stringify(input));

  async function needsApproval(context: RunContext, given: unknown, callId?: string): Promise<boolean> {
    const args = await parse(given);
    const own = await original.needsApproval(context, (args ?? given) as never, callId);
    return (args !== undefined && (await member.pending({ tool: name, args })) !== undefined) || own;
  }

  const invoke: FunctionTool["invoke"] = async (context, text, details) => {
    try {
      const run = (input: unknown, signal: AbortSignal) =>
        unmasked(() => original.invoke(context, input as string, changed(details ?? {}, { signal })));
      const given: unknown = JSON.parse(text);
      const [args, signal] = [await parse(given), details?.signal];
      const fit = async (allowed: Fields) => JSON.stringify(await inputFor(allowed, given, parse));
      if (args) return await member.call({ tool: name, args, signal }, fit, run);
      if (member.isHosted(name)) return await member.call({ tool: name, args: text, signal }, undefined, run);
      const hint = "wrap its execute in guard, and give it { hosted: true } in the team's tools";
      throw new Refused("argument", `the SDK hides arguments of ${name} that are not plain data`, hint);
    } catch (error) {
      const denial = member.denial(error, name, false);
      if (!denial) throw error;
      // What is thrown here would end the run. After a stop, the next turn does that.
      return original.errorFunction ? original.errorFunction(context, denial, details) : denial.message;
    }
  };

  const parameters = (await spawnSchemaFor(member, original)) ?? original.parameters;
  return changed(original, { invoke, parameters, needsApproval });
}

/** The SDK tells the model only to try again, whatever a tool threw. This throws a refusal that it has hidden. */
async function unmasked(invoke: () => Promise<unknown>): Promise<unknown> {
  const met: unknown[] = [];
  const result = await failures.run(met, invoke);
  const last = met.at(-1);
  if (last instanceof Refused && typeof result === "string" && result.startsWith(maskedError)) throw last;
  return result;
}

/**
 * Returns what a tool's schema makes of an input, without running the tool. The SDK shows that
 * only to `needsApproval`, so a run of its own, with no real model, goes as far as that. It gives
 * undefined if the SDK shows nothing, as for a Date.
 */
async function parsed(original: FunctionTool, input: string): Promise<Fields | undefined> {
  let args: unknown;
  const needsApproval = (_: RunContext, seen: unknown) => {
    args = seen;
    return Promise.resolve(true);
  };
  const { type, description, parameters, strict, invoke } = original;
  const probe = { type, name: "probe", description, parameters, strict, invoke, needsApproval } as FunctionTool;
  const output = [{ type: "function_call" as const, callId: "probe", name: "probe", arguments: input }];
  const model = { getResponse: () => Promise.resolve({ usage: new Usage(), output }) } as unknown as Model;
  try {
    await new Runner({ tracingDisabled: true }).run(new Agent({ name: "probe", model, tools: [probe] }), "", {
      maxTurns: 1,
    });
  } catch (error) {
    if (!(isObject(error) && error.error instanceof UserError)) throw error;
  }
  return isObject(args) ? args : undefined;
}

/** Returns the tool "spawn_agent", with which a model hands a task to a new sub-agent. `runner` runs the worker. */
export function spawnTool(worker: AnyAgent, runner: Runner = new Runner()): FunctionTool {
  protect(worker);
  return tool({
    name: spawnName,
    description: spawnDescription,
    parameters: spawnSchema() as never,
    strict: false,
    errorFunction: null,
    execute: (args, context, details) =>
      spawn(worker.name, args, details?.toolCall?.callId, async (task) => {
        const settings = { context: context?.context, signal: details?.signal };
        const result = await runner.run(worker, task, { ...settings, toolNotFoundBehavior: "return_error_to_model" });
        return result.finalOutput as unknown;
      }),
  });
}
