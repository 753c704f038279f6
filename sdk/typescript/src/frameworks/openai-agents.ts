/** The adapter for the OpenAI Agents SDK. */

import { Runner, tool } from "@openai/agents";
import type { Agent, FunctionTool, RunContext, Tool } from "@openai/agents";
import { Agent as CoreAgent } from "@openai/agents-core";
// The SDK's entry point for runners other than its own. No public one leads to a tool's schema.
import * as sdk from "@openai/agents-core/utils/internal";
import { failures, noteFailure } from "../admission.js";
import { snapshot } from "../arguments.js";
import { Refused, Stopped } from "../errors.js";
import type { Member } from "../member.js";
import { spawn, spawnDescription, spawnName, spawnSchema, spawnSchemaFor } from "../spawn.js";
import { memberNamed } from "../team.js";
import { changed } from "./common.js";

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- the SDK's own spelling of any agent
type AnyAgent = Agent<any, any>;

const maskedError = "An error occurred while running the tool";

/** A rule of approval that is no function. Under any other, the SDK would refuse to parse to a Date. */
const fixedRule = tool({
  name: spawnName,
  description: "",
  parameters: spawnSchema() as never,
  strict: false,
  execute: () => "",
}).needsApproval;

/** Protected agents, and the tools that run one. */
const known = new WeakSet<object>();

/** Makes an agent, and those that it hands off to, act as the team's members of their names. It returns the agent. */
export function protect<A extends AnyAgent>(agent: A): A {
  if (known.has(agent)) return agent;
  if (!((agent as object) instanceof CoreAgent)) {
    throw new TypeError("the agent is from another copy of @openai/agents: install it once, and load it with import");
  }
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
  // A run that resumes may keep this tool, in another team.
  const caller = () => memberNamed(member.name);

  async function asksMandat(context: RunContext, given: unknown, callId?: string): Promise<boolean> {
    const { result } = prepare(original, JSON.stringify(given)) ?? { result: { success: true, value: given } };
    const args: unknown = result.success ? result.value : given;
    const own = await original.needsApproval(context, args as never, callId);
    return (result.success && (await caller().pending({ tool: name, args })) !== undefined) || own;
  }

  const invoke: FunctionTool["invoke"] = async (context, text, details) => {
    const prepared = prepare(original, text);
    /** The tool takes a prepared input as it is, and does not parse again. */
    const start = (input: string, changes: object, result = prepared?.result) => {
      const own = changed(details ?? {}, changes);
      if (prepared && result) sdk.setFunctionToolPreparedInput(own, { ...prepared, input, result });
      return original.invoke(context, input, own);
    };
    if (prepared?.result.success === false) return start(text, {}); // it only reports the bad input
    try {
      const args: unknown = prepared ? prepared.result.value : JSON.parse(text);
      return await caller().call({ tool: name, args, signal: details?.signal }, (value, signal) =>
        unmasked(() => start(JSON.stringify(snapshot(value)), { signal }, { success: true, value })),
      );
    } catch (error) {
      const denial = caller().denial(error, name, false);
      if (!denial) throw error;
      // What is thrown here would end the run. After a stop, the next turn does that.
      return original.errorFunction ? original.errorFunction(context, denial, details) : denial.message;
    }
  };

  // If a function decides on approval, the SDK interrupts the run for any malformed JSON.
  const isDecided = sdk.hasDynamicFunctionToolApprovalPolicy(original) || (await member.mayPause());
  const parameters = (await spawnSchemaFor(member, original)) ?? original.parameters;
  return changed(original, { invoke, parameters, needsApproval: isDecided ? asksMandat : original.needsApproval });
}

/** Returns what a tool's schema makes of an input. A tool that `tool` did not make has no schema. */
const prepare = ({ invoke }: FunctionTool, input: string) =>
  sdk.prepareFunctionToolInput({ invoke, needsApproval: fixedRule }, input);

/** The SDK tells the model only to try again, whatever a tool threw. This throws a refusal that it has hidden. */
async function unmasked(invoke: () => Promise<unknown>): Promise<unknown> {
  const met: unknown[] = [];
  const result = await failures.run(met, invoke);
  const last = met.at(-1);
  if (!(last instanceof Refused) || typeof result !== "string") return result;
  // A tool's own errorFunction may quote a sub-agent's stop.
  if (result.startsWith(maskedError) || (last instanceof Stopped && result.includes(last.message))) throw last;
  return result;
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
