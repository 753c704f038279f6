// A key's delegation over time: renewal, a lead's next root, and the end.

import { decodeJwt } from "jose";
import type { Authority } from "./authority.js";
import type { Held } from "./credential.js";
import { Refused, Stopped, Unavailable } from "./errors.js";
import { text, type Fields } from "./json.js";
import type { Key } from "./key.js";
import { prove, type Proof, type Workload } from "./workload.js";

const minute = 60_000;
// While the old token still works, a renewal gets little time, and after a
// failure the next one waits, so that an outage does not slow tool calls.
const earlyTimeout = 2_000;
const earlyPause = 5_000;
// A revocation may wait out the longest lease.
const revokeTimeout = 6 * minute;

interface Claims {
  sub: string;
  client_id: string;
  supervised?: boolean;
  aud: string | string[];
  iat: number;
  exp: number;
  authorization_details: [Fields];
  chain: { id: string; exp: number }[];
}

/** A delegation with its latest token. Times are milliseconds on the local clock, which need not be the authority's. */
export interface Holding extends Held {
  token: string;
  claims: Claims;
  renewAt: number;
  expires: number;
  ends: number;
  lifetime: number;
}

export async function requestToken(
  authority: Authority,
  key: Key,
  form: Record<string, string>,
  timeout?: number,
): Promise<Holding> {
  const asked = Date.now();
  const repeatable = !form.subject_token; // a second exchange would make a second delegation
  return holding(await authority.post(key, "/token", new URLSearchParams(form), { timeout, repeatable }), asked);
}

/** Reads the reply to a request for a token that was sent at that time. */
export function holding(reply: Fields, asked: number): Holding {
  const [id, refreshToken, token] = [text(reply.delegation), text(reply.refresh_token), text(reply.access_token)];
  try {
    const claims = decodeJwt<Claims>(token); // read only for timing and routing: verifiers check it
    const valid = (claims.exp - claims.iat) * 1000;
    const lifetime = (Math.min(...claims.chain.map((link) => link.exp)) - claims.iat) * 1000;
    const renewAt = asked + (valid === lifetime ? valid : valid * 0.8); // no later token may last longer
    return { id, refreshToken, token, claims, renewAt, expires: asked + valid, ends: asked + lifetime, lifetime };
  } catch {
    throw new Unavailable("unavailable", "the authority's reply is not a Mandat token");
  }
}

/** A number of seconds, or for a delegation that asks for none, half a root's lifetime. */
type Need = number | "half";

/** Tells whether a root will last as needed, or as nearly as a new one would. */
function lasts({ ends, lifetime }: Holding, need: Need): boolean {
  const wanted = Math.max(need === "half" ? lifetime / 2 : need * 1000, minute);
  return ends - Date.now() >= Math.min(wanted, lifetime - Math.min(lifetime / 10, minute));
}

export class Holder {
  /** The one delegation of an agent that is not a lead. */
  readonly fixed: Held | undefined;
  #current: Holding | undefined;
  /** What `close` must end: for a lead, every root that may still have children. */
  readonly #open = new Map<string, Held & Partial<Holding>>();
  #renewal: Promise<Holding> | undefined;
  #closed = false;

  constructor(
    readonly authority: Authority,
    readonly key: Key,
    held?: Held | Holding,
    /** Set if the key is a workload's. */
    readonly workload?: Workload,
  ) {
    this.fixed = held;
    if (held) this.#open.set(held.id, held);
    if (held && "token" in held) this.#current = held;
  }

  checkOpen(): void {
    if (this.#closed) throw new Stopped("expired", "the agent is closed", "use it only inside its block");
  }

  /** Returns a delegation with a valid token. A lead's will last as needed. */
  async hold(need: Need = 0): Promise<Holding> {
    for (;;) {
      this.checkOpen();
      const held = this.#current;
      if (held && Date.now() < held.renewAt && (this.fixed || lasts(held, need))) return held;
      if (!this.#renewal) return (this.#renewal = this.#renew(need).finally(() => (this.#renewal = undefined)));
      await this.#renewal;
    }
  }

  async #renew(need: Need): Promise<Holding> {
    const next = await this.#next(need);
    for (const { id, ends = Infinity } of this.#open.values()) {
      if (ends < Date.now()) this.#open.delete(id);
    }
    this.#open.set(next.id, next);
    return (this.#current = next);
  }

  #next(need: Need): Promise<Holding> {
    const held = this.#current;
    const renewable = this.fixed ?? (held && lasts(held, need) ? held : undefined);
    return renewable ? this.#renewed(renewable) : this.#nextRoot(held);
  }

  async #renewed({ refreshToken }: Held): Promise<Holding> {
    const held = this.#current;
    if (held && Date.now() < held.renewAt) return held;
    const form = { grant_type: "refresh_token", refresh_token: refreshToken };
    const timeout = held && Date.now() < held.expires ? earlyTimeout : undefined;
    try {
      const next = await requestToken(this.authority, this.key, form, timeout);
      return { ...next, lifetime: Math.max(next.lifetime, held?.lifetime ?? 0) };
    } catch (error) {
      if (error instanceof Unavailable && held && Date.now() < held.expires) {
        return { ...held, renewAt: Math.min(Date.now() + earlyPause, held.expires) };
      }
      // A failover of the authority's database may lose a root.
      const lost = error instanceof Refused && error.reason === "invalid_grant";
      if (this.fixed || !(error instanceof Stopped || lost)) throw error;
    }
    return this.#nextRoot();
  }

  /** A workload keeps the last while it lives, if its token would give none, or one that ends with it. */
  async #nextRoot(last?: Holding): Promise<Holding> {
    const live = last && Date.now() < last.ends ? last : undefined;
    let proof: Proof;
    try {
      proof = await this.prove();
    } catch (error) {
      if (live) return this.#renewed(live);
      throw error;
    }
    if (live && proof.exp === live.claims.chain.at(-1)?.exp) return this.#renewed(live);
    return requestToken(this.authority, this.key, proof.form);
  }

  async prove(): Promise<Proof> {
    return this.workload ? prove(this.workload) : { form: { grant_type: "client_credentials" } };
  }

  /** Makes the next use ask for a new token, unless one has come since. */
  discard(held: Holding): void {
    if (this.#current?.token === held.token) this.#current = { ...held, renewAt: 0, expires: 0 };
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#renewal?.catch(() => undefined); // it may bring one more root
    // An access token names its delegation even to a database that has lost it.
    for (const { id, refreshToken, token = refreshToken } of this.#open.values()) {
      await this.authority.post(this.key, "/revoke", new URLSearchParams({ token }), { timeout: revokeTimeout });
      this.#open.delete(id);
    }
  }
}
