import { AsyncLocalStorage } from "node:async_hooks";
import { writeFile } from "node:fs/promises";
import { requestPlan, waitForApproval, waitForPlan, type Answer, type PlannedCall } from "./approvals.js";
import { Authority } from "./authority.js";
import { parseCredential, readCredential, writeCredential, writeHandover, type Credential } from "./credential.js";
import { Refused, Stopped } from "./errors.js";
import { signedFetch } from "./fetch.js";
import { grantOf } from "./grants.js";
import { Holder, holding, requestToken, type Holding } from "./holder.js";
import { Journal } from "./journal.js";
import { text } from "./json.js";
import { Key } from "./key.js";
import { Asker, type Call } from "./question.js";
import { checkResume, detailsOf, secondsOf, type DelegationRequest } from "./request.js";
import { Watcher, type Watch } from "./watch.js";
import { tokenExchange, tokenType } from "./workload.js";

/** What an agent holds. */
export interface Delegation {
  id: string;
  name: string;
  subject: string;
  intent: string;
  grant: Record<string, unknown>;
  ends: Date;
}

export interface AgentOptions {
  /** Accept a plain-HTTP issuer that is not on loopback. */
  allowHttp?: boolean;
  /** Sends the agent's requests, to the authority and to tools. */
  fetch?: typeof fetch;
  /** A file that keeps the guarded calls of the agent and its sub-agents, with their values. */
  journal?: string | URL | undefined;
}

interface ChildRequest extends DelegationRequest {
  /**
   * Makes the delegation durable: the same id gives it back, in any process, until `close`.
   * A workload has a new key in each process, and so resumes only within one.
   */
  resume?: string | null | undefined;
}

type Block<T> = (agent: Agent) => T | Promise<T>;

/** @internal */
export const acting = new AsyncLocalStorage<Agent>();

/**
 * A key with the authority that it holds. A lead takes root delegations as it
 * needs them; any other agent holds one, and ends with it.
 *
 * The methods that make an agent take an optional block. In it guarded tools run
 * as the new agent, and when it settles the delegation ends, unless it is durable or
 * a durable one was made below it.
 */
export class Agent {
  readonly did: string;
  /** @internal */
  readonly asker: Asker;
  /** @internal */
  readonly watcher: Watcher;
  readonly #holder: Holder;
  readonly #journal: Journal | undefined;
  readonly #parent: Agent | undefined;
  #outlastsBlock = false;

  private constructor(holder: Holder, journal: Journal | undefined, parent?: Agent) {
    this.#holder = holder;
    this.#journal = journal;
    this.#parent = parent;
    this.did = holder.key.did;
    this.asker = new Asker(holder, journal);
    this.watcher = new Watcher(holder);
  }

  /** Returns the agent of the enclosing block. In a tool that an adapter runs, that is its caller. */
  static current(): Agent {
    const agent = acting.getStore();
    if (!agent) throw new Refused("no_agent", "no agent is acting", "call this in an agent's block");
    return agent;
  }

  /**
   * Reads a credential file, by default the one in MANDAT_CREDENTIAL. It makes no request.
   * A workload's has no key: the agent makes one in memory, and reads the token file anew for each root.
   */
  static async load(path?: string | URL, options: AgentOptions = {}): Promise<Agent> {
    return Agent.of(await readCredential(path), options);
  }

  /** Like `load`, for a credential that is not in a file. */
  static parse(data: string | Uint8Array, options: AgentOptions = {}): Agent {
    return Agent.of(parseCredential(data), options);
  }

  /** Like `load`, for a workload whose token is not in a file. `token` is called when a new root may be needed. */
  static workload(
    issuer: string,
    token: () => string | Promise<string>,
    { lead, ...options }: AgentOptions & { lead?: string | undefined } = {},
  ): Agent {
    if (typeof token !== "function") throw new TypeError("token must be a function that returns the workload's token");
    return Agent.of({ issuer, key: Key.random(), workload: { source: token, lead } }, options);
  }

  /** @internal */
  static of({ issuer, key, held, workload }: Credential, options: AgentOptions): Agent {
    const authority = new Authority(issuer, options.allowHttp === true, options.fetch ?? fetch);
    const holder = new Holder(authority, key, held, workload);
    return new Agent(holder, options.journal ? new Journal(options.journal) : undefined);
  }

  /**
   * Writes the credential, key included, to a new file that only its owner can read.
   * A workload's key is never written: its lead is saved as the name of its token file, and its roots are refused.
   */
  async save(path: string | URL): Promise<void> {
    const { authority, key, fixed, workload } = this.#holder;
    const credential = writeCredential({ issuer: authority.issuer, key, held: fixed, workload });
    await writeFile(path, credential, { flag: "wx", mode: 0o600 });
  }

  /** Describes what the agent holds, as of its current token. A grant too large for that is fetched, once. */
  async delegation(): Promise<Delegation> {
    const held = await this.#holder.hold();
    const { sub, chain, authorization_details } = held.claims;
    const [{ name, intent }] = authorization_details;
    const [grant, ends] = [
      await grantOf(this.#holder, held),
      new Date(Math.min(...chain.map(({ exp }) => exp)) * 1000),
    ];
    return { id: held.id, name: text(name), subject: sub, intent: text(intent), grant, ends };
  }

  /** Makes a sub-agent with its own key and a narrower grant. */
  delegate(request: ChildRequest): Promise<Agent>;
  delegate<T>(request: ChildRequest, block: Block<T>): Promise<T>;
  async delegate<T>({ resume, ...request }: ChildRequest, block?: Block<T>): Promise<Agent | T> {
    if (resume !== undefined && resume !== null) return (await this.#durable(request, resume)).#within(block);
    const key = Key.random();
    const held = await this.#exchange(request, () => key.consent(this.#holder.authority.issuer, this.did));
    return this.#child(key, held).#within(block);
  }

  /** Delegates to the key that signed a `Consent`, and returns the handover, which is useless without that key. */
  async delegateTo(consent: string, request: DelegationRequest): Promise<string> {
    // Without one the authority would delegate to the parent itself.
    if (!consent.trim()) throw new TypeError("the consent is empty");
    const held = await this.#exchange(request, () => consent.trim());
    return writeHandover(this.#holder.authority.issuer, held.claims.client_id, held);
  }

  #exchange(request: DelegationRequest, consent: () => string | Promise<string>): Promise<Holding> {
    const authorization_details = JSON.stringify([detailsOf(request)]);
    return this.#below(request, async (parent) =>
      requestToken(this.#holder.authority, this.#holder.key, {
        grant_type: tokenExchange,
        authorization_details,
        subject_token: parent.token,
        subject_token_type: `${tokenType}access_token`,
        actor_token: await consent(),
        actor_token_type: `${tokenType}jwt`,
      }),
    );
  }

  async #durable(request: DelegationRequest, id: string): Promise<Agent> {
    checkResume(id);
    const { authority, key } = this.#holder;
    const details = detailsOf(request);
    const held = await this.#below(request, async ({ token, claims }) => {
      const [asked, consent] = [Date.now(), await key.durable(claims.sub, id).consent(authority.issuer, this.did)];
      return holding(await authority.post(key, "/v1/delegations/durable", { token, consent, details }), asked);
    });
    const child = this.#child(key.durable(held.claims.sub, id), held);
    // A delegation that was resumed hangs below its first parents, and does not need these.
    const chain = held.claims.chain.map((link) => link.id);
    for (let above: Agent | undefined = child; above; above = above.#parent) {
      if (chain.includes(above.#holder.fixed?.id ?? "")) above.#outlastsBlock = true;
    }
    return child;
  }

  async #below(request: DelegationRequest, issue: (parent: Holding) => Promise<Holding>): Promise<Holding> {
    for (let retried = false; ; retried = true) {
      const parent = await this.#holder.hold(request.ttl ? secondsOf(request.ttl) : "half");
      try {
        return await issue(parent);
      } catch (error) {
        if (retried || !(error instanceof Refused)) throw error;
        // The token may be over while its delegation, or the lead, is not. A lost reply uses up the consent.
        if (error instanceof Stopped) this.#holder.discard(parent);
        else if (error.reason !== "replayed") throw error;
      }
    }
  }

  #child(key: Key, held: Holding): Agent {
    const workload = key === this.#holder.key ? this.#holder.workload : undefined;
    return new Agent(new Holder(this.#holder.authority, key, held, workload), this.#journal, this);
  }

  /** Starts a tree of its own for one task of a lead. The result keeps the lead's key. */
  root(request: DelegationRequest): Promise<Agent>;
  root<T>(request: DelegationRequest, block: Block<T>): Promise<T>;
  root<T>(request: DelegationRequest, block?: Block<T>): Promise<Agent | T> {
    return this.#root(undefined, request, block);
  }

  /** Like `root`, for the user whom a trusted provider's token names. */
  rootFor(userToken: string, request: DelegationRequest): Promise<Agent>;
  rootFor<T>(userToken: string, request: DelegationRequest, block: Block<T>): Promise<T>;
  rootFor<T>(userToken: string, request: DelegationRequest, block?: Block<T>): Promise<Agent | T> {
    const form = { grant_type: tokenExchange, subject_token: userToken.trim(), subject_token_type: `${tokenType}jwt` };
    return this.#root(form, request, block);
  }

  async #root<T>(user: Record<string, string> | undefined, request: DelegationRequest, block?: Block<T>): Promise<Agent | T> {
    const { authority, key, fixed, workload } = this.#holder;
    if (user && workload)
      throw new Refused("unauthorized_client", "a workload cannot act for a user", "that takes a lead with a key");
    if (fixed)
      throw new Refused("unauthorized_client", "only a lead's own credential can start a root", "delegate instead");
    this.#holder.checkOpen();
    const form = user ?? (await this.#holder.prove()).form;
    const authorization_details = JSON.stringify([detailsOf(request)]);
    return this.#child(key, await requestToken(authority, key, { ...form, authorization_details })).#within(block);
  }

  async #within<T>(block?: Block<T>): Promise<Agent | T> {
    if (!block) return this;
    try {
      return await this.run(block);
    } finally {
      await this.leave();
    }
  }

  /** @internal Ends the delegation, unless a durable one needs it. */
  async leave(): Promise<void> {
    if (!this.#outlastsBlock) await this.close();
  }

  /** Runs guarded tools as this agent, in a block that does not end its delegation. */
  run<T>(block: (agent: Agent) => T): T {
    return acting.run(this, block, this);
  }

  /** A fetch that calls as the agent and throws refusals. The MCP client's transport takes it as its `fetch`. */
  readonly fetch: typeof fetch = (input, init) => signedFetch(this.#holder, input, init);

  /** Asks whether a tool may run, and returns the arguments to run it with: policy may change them. */
  check(call: Call): Promise<Record<string, unknown>> {
    return this.asker.check(call, (allowed) => allowed);
  }

  /** Rejects as `check` would now, and opens any request for approval. It charges and admits nothing. */
  ask(call: Call): Promise<void> {
    return this.asker.ask(call);
  }

  /** @internal Only a supervised token's calls can need approval. */
  async isSupervised(): Promise<boolean> {
    return (await this.#holder.hold()).claims.supervised === true;
  }

  /** Asks people to review a list of calls together, and returns the id for `waitForPlan`. */
  requestPlan(calls: readonly PlannedCall[]): Promise<string> {
    return requestPlan(this.#holder, calls);
  }

  /** Resolves once people approve; then repeat the call exactly. Rejects if they do not. */
  waitForApproval(id: string, options: { seconds?: number; signal?: AbortSignal | undefined } = {}): Promise<void> {
    return waitForApproval(this.#holder, id, options.seconds ?? Infinity, options.signal);
  }

  /** Resolves to each call's answer, in the plan's order, once all have one. A denial is an answer, not an error. */
  waitForPlan(id: string, options: { seconds?: number; signal?: AbortSignal | undefined } = {}): Promise<Answer[]> {
    return waitForPlan(this.#holder, id, options.seconds ?? Infinity, options.signal);
  }

  /** Gives a signal that aborts when the agent must stop working. Release it when the work is done. */
  watch(): Watch {
    return this.watcher.watch();
  }

  /** Ends the delegation and all below it, and resolves once no verifier admits them. It may be called again. */
  close(): Promise<void> {
    return this.#holder.close();
  }
}
