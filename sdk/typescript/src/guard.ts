import { types } from "node:util";
import { admit, noteFailure, takePass } from "./admission.js";
import { acting, type Agent } from "./agent.js";
import { areSame, copyOf } from "./arguments.js";
import { Refused } from "./errors.js";
import { isObject, type Fields } from "./json.js";
import type { Label, Tier } from "./request.js";

export interface GuardOptions {
  /** What grants write after "host/"; by default the function's name. */
  name?: string;
  /** "critical" if not stated. */
  tier?: Tier;
  /** What the Rule of Two counts. */
  labels?: readonly Label[];
  /** Who acts; by default the agent of the enclosing block. */
  agent?: Agent;
  /** How many seconds to wait for an approval. */
  wait?: number;
  /**
   * The names of positional parameters. Without them the first parameter is an object
   * of arguments, and any others are a framework's, which the authority does not see.
   */
  parameters?: readonly string[];
  /** Values for arguments left out. A default in the function's own text cannot be seen. */
  defaults?: Record<string, unknown>;
}

type Tool = (...args: unknown[]) => unknown;

/** Makes a function ask the authority before each call, and reject with `Refused` unless it says yes. */
export function guard<Args extends unknown[], Result>(
  tool: (...args: Args) => Result,
  options?: GuardOptions,
): (...args: Args) => Result extends AsyncGenerator ? Result : Promise<Awaited<Result>>;
export function guard(tool: Tool, options: GuardOptions = {}): Tool {
  const { name = tool.name, tier, labels, wait = 0, parameters } = options;
  if (!name) throw new TypeError("guard needs a name for a function that has none");
  const defaults = copyOf(options.defaults ?? {});

  function bind(values: unknown[]): Fields {
    if (parameters && values.length > parameters.length) {
      throw new Refused("argument", `${name} got more arguments than guard has names for`);
    }
    const given = parameters ? Object.fromEntries(parameters.map((key, i) => [key, values[i]])) : values[0];
    return complete(copyOf(given === undefined ? {} : given));
  }

  function complete(given: Fields): Fields {
    const args = { ...copyOf(defaults), ...given };
    // A function's length stops at its first default.
    const unseen = parameters?.slice(tool.length).find((key) => !Object.hasOwn(args, key));
    if (unseen)
      throw new Refused("argument", `the default of "${unseen}" cannot be checked`, "give it in guard's defaults");
    return args;
  }

  function unbind(asked: Fields, allowed: Fields, values: unknown[]): unknown[] {
    // A default stands in for an argument that policy removed only if the grant has judged it.
    const unjudged = Object.keys(defaults).find(
      (key) => !Object.hasOwn(allowed, key) && !areSame({ value: asked[key] }, { value: defaults[key] }),
    );
    if (unjudged)
      throw new Refused("argument", `policy removes the argument "${unjudged}"`, "leave it out of the call");
    const args = complete(allowed);
    if (!parameters) return [args, ...values.slice(1)];
    const misfit = Object.keys(args).find((key) => !parameters.includes(key));
    if (misfit)
      throw new Refused("argument", `${name} has no parameter "${misfit}"`, "mend the policy or the defaults");
    return parameters.map((key) => args[key]);
  }

  async function allow(agent: Agent | undefined, values: unknown[]): Promise<unknown[]> {
    if (!agent) {
      const hint = "call it in an agent's block, or give guard an agent";
      throw new Refused("no_agent", `no agent is acting, so ${name} cannot be checked`, hint);
    }
    const call = { tool: name, args: bind(values), tier, labels, signal: signalIn(values[1]) };
    const fit = (allowed: Fields) => unbind(call.args, allowed, values);
    return takePass(agent, call) ? fit(call.args) : admit(agent, call, wait, fit).catch(noteFailure);
  }

  async function* stream(receiver: unknown, agent: Agent | undefined, values: unknown[]): AsyncGenerator {
    return (yield* tool.apply(receiver, await allow(agent, values)) as AsyncGenerator) as unknown;
  }

  function guarded(this: unknown, ...values: unknown[]): unknown {
    const agent = options.agent ?? acting.getStore();
    if (types.isAsyncFunction(tool) && types.isGeneratorFunction(tool)) return stream(this, agent, values);
    return allow(agent, values).then((allowed) => tool.apply(this, allowed));
  }

  Object.defineProperties(guarded, { name: { value: tool.name }, length: { value: tool.length } });
  return Object.assign(guarded, tool);
}

/** Finds the signal that a framework passes beside the arguments, so that a cancelled call does not run later. */
function signalIn(context: unknown): AbortSignal | undefined {
  const signal = isObject(context) ? (context.abortSignal ?? context.signal) : undefined;
  return signal instanceof AbortSignal ? signal : undefined;
}
