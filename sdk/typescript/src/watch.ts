// The stop signal: a request that the authority holds until the delegation is over.

import { setTimeout as sleep } from "node:timers/promises";
import { Refused, Stopped, Unavailable, wordsOf } from "./errors.js";
import type { Holder, Holding } from "./holder.js";

// A process with nothing else to do exits in the pause between two requests.
const pause = 50;
// A request that ends with the lease may have had no time, or this process was too busy to read its answer.
const lastChance = 2_000;

export interface Watch {
  /** Aborts with `Stopped` at a stop, and with `Unavailable` once the authority has been silent for a lease. */
  readonly signal: AbortSignal;
  /** Stops watching. The signal then stays as it is. */
  readonly release: () => void;
}

/** Believes the last answer for one lease, as a verifier does. */
export class Watcher {
  readonly #holder: Holder;
  #sureUntil = 0;

  constructor(holder: Holder) {
    this.#holder = holder;
  }

  /** Asks once, and throws if the agent must not go on. */
  async confirm(): Promise<void> {
    const asked = Date.now();
    try {
      await this.#look(await this.#holder.hold(), false);
    } catch (error) {
      this.#bear(error, asked);
    }
  }

  watch(): Watch {
    const [stop, released] = [new AbortController(), new AbortController()];
    this.#follow(released.signal).catch((error: unknown) => {
      if (!released.signal.aborted) stop.abort(error);
    });
    return { signal: stop.signal, release: released.abort.bind(released, undefined) };
  }

  async #follow(released: AbortSignal): Promise<never> {
    // A lead replaces a revoked root on its next use, so the watch keeps to one until that ends.
    let held: Holding | undefined;
    let timeout: number | undefined;
    for (let wait = false; ;) {
      const asked = Date.now();
      try {
        held ??= await this.#holder.hold();
        wait = await this.#look(held, wait, released, timeout);
        timeout = undefined;
        if (!wait) held = undefined;
      } catch (error) {
        this.#bear(error, asked);
        [wait, timeout] = [false, lastChance];
      }
      await sleep(pause, undefined, { ref: false, signal: released });
    }
  }

  /** Tells whether the delegation lives. It does not if a lead's root has run out; any other end is thrown. */
  async #look(held: Holding, wait: boolean, signal?: AbortSignal, timeout?: number): Promise<boolean> {
    const { authority, key, fixed } = this.#holder;
    const asked = Date.now();
    const sending = {
      timeout: this.#sureUntil > asked ? this.#sureUntil - asked : timeout,
      signal,
      repeatable: !wait,
    };
    const { state, lease_ms } = await authority.post(
      key,
      "/v1/delegations/watch",
      { delegation: held.id, wait },
      sending,
    );
    if (state === "live" && typeof lease_ms === "number") {
      this.#sureUntil = Math.max(this.#sureUntil, asked + lease_ms);
      return true;
    }
    this.#holder.discard(held);
    if (state !== "ended") throw new Stopped("revoked", "the delegation, or one above it, was revoked", "stop working");
    if (fixed) throw new Stopped("expired", "the delegation has ended", "ask the parent to delegate again");
    return false;
  }

  /** Gives up only on a question that was asked once the lease was over. */
  #bear(error: unknown, asked: number): void {
    if (error instanceof Stopped || !(error instanceof Refused)) throw error;
    if (asked < this.#sureUntil) return;
    throw new Unavailable("unavailable", `cannot tell whether the delegation is stopped: ${wordsOf(error)}`, error.hint);
  }
}
