// Which of a framework's agents acts with which key and grant.

import { AsyncLocalStorage } from "node:async_hooks";
import { Agent } from "./agent.js";
import { Refused, Stopped } from "./errors.js";
import { Member } from "./member.js";
import type { ToolTerms } from "./question.js";
import { checkResume, type DelegationRequest } from "./request.js";

type Entry = Agent | Omit<DelegationRequest, "name">;

interface TeamTool extends ToolTerms {
  /** Accepts a tool whose calls no adapter can check, such as a provider's. The grant decides only who is shown it. */
  hosted?: boolean | undefined;
}

export interface TeamOptions {
  /** Tools' tiers and labels, by name. A tool that is not listed is "critical". */
  tools?: Record<string, TeamTool> | undefined;
  /** Makes the delegations durable under this id, such as a thread's. */
  resume?: string | undefined;
  /** How many seconds a call waits for an approval, instead of interrupting the run. */
  wait?: number | undefined;
}

/** A request for approval at which a run was interrupted. */
export interface PendingCall {
  /** The member that must wait. */
  agent: string;
  tool: string;
  /** The id for `Agent.waitForApproval`. */
  approval: string;
  /** The page at which a person answers. */
  url?: string;
}

const teams = new AsyncLocalStorage<Team>();

/** @internal Returns the team of the block in which a framework's agent runs. */
export function currentTeam(name: string): Team {
  const team = teams.getStore();
  if (team) return team;
  throw new Refused("no_agent", `the agent ${JSON.stringify(name)} runs with no team`, "run it inside team.run");
}

/** @internal Finds a framework's agent in that team. It asks nobody. */
export const memberNamed = (name: string): Member => currentTeam(name).member(name);

/** The keys and grants of one run of a framework's agents. Adapters use the team of the enclosing block. */
export class Team {
  /** @internal */
  readonly options: TeamOptions;
  /** @internal Whether a call that needs approval interrupts the run. */
  interrupts: boolean;
  readonly #asked = new Map<string, PendingCall>();
  readonly #parent: Agent;
  readonly #entries: Map<string, Entry>;
  readonly #members = new Map<string, Member>();
  readonly #made = new Map<string, Promise<Agent>>();
  #blocks = 0;
  #closed = false;

  /**
   * @param parent delegates to the members, each once and when it first acts. So peers are siblings.
   * @param members has for each agent's name the terms of its delegation, or the `Agent` that it acts as.
   */
  constructor(parent: Agent, members: Record<string, Entry>, options: TeamOptions = {}) {
    if (options.resume !== undefined) checkResume(options.resume);
    const terms = Object.values(options.tools ?? {}).flatMap((tool) => Object.keys(tool));
    const unknown = terms.find((term) => !["tier", "labels", "hosted"].includes(term));
    if (unknown) throw new TypeError(`a tool's terms are tier, labels and hosted, not ${JSON.stringify(unknown)}`);
    this.#parent = parent;
    this.#entries = new Map(Object.entries(members));
    this.options = { ...options };
    this.interrupts = !options.wait;
  }

  /** The requests for approval that have interrupted the team's runs, oldest first. */
  get approvals(): PendingCall[] {
    return [...this.#asked.values()];
  }

  /** Is the team of a block, and then ends the delegations that it made, unless they are durable. */
  async run<T>(block: (team: Team) => T | Promise<T>): Promise<T> {
    this.#blocks++;
    try {
      return await teams.run(this, block, this);
    } finally {
      if (--this.#blocks === 0) await this.#finish();
    }
  }

  /** Returns the agent that a member acts as. A name with no entry is refused. */
  async agent(name: string): Promise<Agent> {
    const entry = this.#entry(name);
    if (this.#closed) throw closed();
    return entry instanceof Agent ? entry : this.delegate(name, this.#parent, { ...entry, name });
  }

  /** Ends the delegations that this object made or resumed. A durable one is then stopped for good. */
  close(): Promise<void> {
    return this.#end((agent) => agent.close());
  }

  /** @internal */
  member(name: string): Member {
    this.#entry(name);
    const member = this.#members.get(name) ?? new Member(name, this);
    this.#members.set(name, member);
    return member;
  }

  /** @internal */
  asked(call: PendingCall): void {
    this.#asked.set(call.approval, call);
  }

  /** @internal Refuses what a block has left running, such as a stream that nobody read. */
  checkRunning(): void {
    if (this.#blocks === 0) throw closed();
  }

  /** @internal Delegates once for each key. */
  delegate(key: string, parent: Agent, request: DelegationRequest): Promise<Agent> {
    if (this.#closed) throw closed();
    let made = this.#made.get(key);
    if (!made) {
      const { resume } = this.options;
      made = parent.delegate({ ...request, resume: resume && `${key}\n${resume}` });
      this.#made.set(key, made);
      made.catch(() => this.#made.delete(key));
    }
    return made;
  }

  /** @internal Ends a delegation whose work is done. A durable one stays, since its id could never be used again. */
  async dismiss(key: string): Promise<void> {
    await (await this.#made.get(key))?.leave();
    if (!this.options.resume) this.#made.delete(key);
  }

  #entry(name: string): Entry {
    const entry = this.#entries.get(name);
    if (entry) return entry;
    const hint = `the team has: ${[...this.#entries.keys()].sort().join(", ")}`;
    throw new Refused("no_agent", `the agent ${JSON.stringify(name)} has no entry in the team`, hint);
  }

  async #finish(): Promise<void> {
    for (const member of this.#members.values()) member.release();
    if (!this.options.resume) await this.#end((agent) => agent.leave());
  }

  async #end(end: (agent: Agent) => Promise<void>): Promise<void> {
    this.#closed = true;
    // All at once, and each to its end: one that fails must not leave another open.
    const ends = [...this.#made.values()].map((made) => made.then(end, () => undefined));
    await Promise.allSettled(ends);
    await Promise.all(ends);
  }
}

const closed = (): Stopped =>
  new Stopped("expired", "the team is closed", "await each run, and read any stream, inside team.run");
