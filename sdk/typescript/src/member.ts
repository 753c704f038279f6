// What every adapter does for one of a framework's agents: before a model's turn, and around a tool's call.

import { admit, passes } from "./admission.js";
import type { Agent } from "./agent.js";
import { copyOf } from "./arguments.js";
import { ApprovalRequired, Refused, Stopped, wordsOf } from "./errors.js";
import { isObject } from "./json.js";
import type { Call, Fit } from "./question.js";
import type { Team } from "./team.js";
import type { Watch } from "./watch.js";

/** One call, as a framework has it. */
export interface ToolCall {
  tool: string;
  args: unknown;
  signal?: AbortSignal | undefined;
}

type Run<T> = (input: unknown, signal: AbortSignal) => T | PromiseLike<T>;

/** The refusal that each denial words, and for whom. */
const denials = new WeakMap<Refused, { refused: Refused; member: Member }>();

/** Its methods reject with `Stopped` once the agent's run must end. */
export class Member {
  readonly #usable = new Map<string, boolean>();
  #watch: Watch | undefined;
  // A lead would take another root, but its run is over.
  #stop: Stopped | undefined;

  constructor(
    readonly name: string,
    readonly team: Team,
  ) {}

  async agent(): Promise<Agent> {
    const stop = this.#stopped();
    if (stop) throw stop;
    this.team.checkRunning();
    return this.team.agent(this.name);
  }

  /** Returns a signal that aborts with the framework's own, and at a stop. */
  async signal(own?: AbortSignal): Promise<AbortSignal> {
    const agent = await this.agent();
    this.team.checkRunning();
    if (!this.#watch || this.#watch.signal.aborted) this.#watch = agent.watch(); // an outage may pass
    return AbortSignal.any(own ? [own, this.#watch.signal] : [this.#watch.signal]);
  }

  release(): void {
    this.#stopped();
    this.#watch?.release();
    this.#watch = undefined;
  }

  /** Refuses a tool that the adapter cannot check, unless the team accepts that. */
  checkHosted(tool: string): void {
    if (this.team.options.tools?.[tool]?.hosted === true) return;
    const hint = "remove it, or accept that with { hosted: true } in the team's tools";
    throw new Refused("tool", `Mandat cannot check the tool ${JSON.stringify(tool)}`, hint);
  }

  /** Refuses a model's turn after a stop, and returns those of the tools that the model may be shown. */
  turn(tools: readonly string[] = []): Promise<string[]> {
    return this.#heeding(async (agent) => {
      await agent.watcher.confirm();
      const unknown = tools.filter((tool) => !this.#usable.has(tool));
      const calls = unknown.map((tool) => this.#call({ tool, args: {} }));
      const usable = calls.length ? await agent.asker.usable(calls) : [];
      for (const tool of unknown) this.#usable.set(tool, usable.includes(tool));
      return tools.filter((tool) => this.#usable.get(tool));
    });
  }

  /** Only a supervised token's calls can need approval, and a team that waits asks in the call. */
  async mayPause(): Promise<boolean> {
    return this.team.interrupts && this.#heeding((agent) => agent.isSupervised());
  }

  /** Tells if a call would wait for people. It charges nothing, and leaves any other refusal to the call. */
  async pending(call: ToolCall): Promise<ApprovalRequired | undefined> {
    try {
      if (await this.mayPause()) await this.#heeding((agent) => agent.ask(this.#call(call)));
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      if (this.pausesAt(error, call.tool)) return error;
    }
    return undefined;
  }

  /** Tells if an error should interrupt the run, and then lists its request among the team's. */
  pausesAt(error: unknown, tool: string): error is ApprovalRequired {
    if (!this.team.interrupts || !(error instanceof ApprovalRequired)) return false;
    this.team.asked({ agent: this.name, tool, approval: error.approval, url: error.url });
    return true;
  }

  /** Has a call checked, and returns what `fit` makes of its arguments. Its pass is kept under the key. */
  admit<T>(key: unknown, call: ToolCall, fit: Fit<T>): Promise<T> {
    return this.#heeding(async (agent) => {
      const asked = { ...this.#call(call), signal: await this.signal(call.signal) };
      return admit(agent, asked, this.team.options.wait ?? 0, async (allowed) => {
        const [args, fitted] = [copyOf(allowed), await fit(allowed)];
        passes.getStore()?.set(key, { ...asked, args, agent });
        return fitted;
      });
    });
  }

  /** Drops the pass of a call that has ended. */
  done(key: unknown): void {
    passes.getStore()?.delete(key);
  }

  /** Runs work as the agent. A stop aborts its signal and rejects at once, even if the work goes on. */
  async work<T>(own: AbortSignal | undefined, work: (signal: AbortSignal) => T | PromiseLike<T>): Promise<T> {
    const [signal, agent] = [await this.signal(own), await this.agent()];
    // Here a tool's own guard finds the passes that `admit` leaves.
    return untilStop(signal, async () => passes.run(new Map(), () => agent.run(() => work(signal))));
  }

  /** Checks a call, and runs it as the agent. A refusal is worded for the model. */
  async call<T>(call: ToolCall, run: Run<T>): Promise<T> {
    let begun = false;
    try {
      return await this.work(call.signal, async (signal) => {
        const input = await this.admit(call, call, (allowed) => allowed);
        signal.throwIfAborted();
        begun = true;
        return run(input, signal);
      });
    } catch (error) {
      throw this.denial(error, call.tool, begun) ?? error;
    }
  }

  /** Words the refusal in an error, if any. A sub-agent's stop must not read as the model's own. */
  denial(error: unknown, tool: string, begun: boolean): Refused | undefined {
    const found = refusalIn(error);
    const earlier = found && denials.get(found);
    if (!found || earlier?.member === this) return found;
    const refused = earlier?.refused ?? found;
    const denial = worded(begun && !this.#stopped() ? fromInside(tool, refused) : refused);
    denials.set(denial, { refused, member: this });
    return denial;
  }

  #stopped(): Stopped | undefined {
    const reason: unknown = this.#watch?.signal.reason;
    return reason instanceof Stopped ? (this.#stop ??= reason) : this.#stop;
  }

  #call({ tool, args, signal }: ToolCall): Call {
    const terms = this.team.options.tools?.[tool];
    return { tool, args: args as object, signal, tier: terms?.tier, labels: terms?.labels };
  }

  async #heeding<T>(step: (agent: Agent) => Promise<T>): Promise<T> {
    const agent = await this.agent();
    try {
      return await step(agent);
    } catch (error) {
      if (error instanceof Stopped) this.#stop = error;
      throw error;
    }
  }
}

/** Settles as the work does, or rejects as soon as the signal aborts with a refusal. */
export async function untilStop<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  if (signal.reason instanceof Refused) throw signal.reason;
  let onAbort = (): void => undefined;
  const stopped = new Promise<never>((_, reject) => {
    onAbort = () => {
      if (signal.reason instanceof Refused) reject(signal.reason);
    };
  });
  signal.addEventListener("abort", onAbort);
  try {
    return await Promise.race([stopped, work()]);
  } finally {
    signal.removeEventListener("abort", onAbort);
  }
}

function fromInside(tool: string, refused: Refused): Refused {
  return refused instanceof Stopped
    ? new Refused(refused.reason, `an agent inside ${tool} was stopped, and you were not`, "go on without it")
    : new Refused(refused.reason, `inside ${tool}: ${wordsOf(refused)}`, refused.hint, refused.approval, refused.url);
}

/** Copies a refusal with the text that a model reads. Some frameworks show it the message, and some `toString`. */
function worded(refused: Refused): Refused {
  const { reason, hint, approval, url } = refused;
  const message = `Refused by Mandat (${reason}): ${wordsOf(refused)}.${hint && ` Hint: ${hint}`}`;
  const copy = new (refused.constructor as typeof Refused)(reason, "", hint, approval, url);
  return Object.defineProperties(copy, { message: { value: message }, toString: { value: () => message } });
}

/** Finds the refusal in an error that a framework may have wrapped. */
function refusalIn(error: unknown): Refused | undefined {
  for (let depth = 0; depth < 8 && isObject(error); depth++) {
    if (error instanceof Refused) return error;
    error = error.cause;
  }
  return undefined;
}
