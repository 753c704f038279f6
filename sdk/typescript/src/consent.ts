import { Agent, type AgentOptions } from "./agent.js";
import { acceptHandover } from "./credential.js";
import { Key } from "./key.js";

/**
 * A new key's agreement to act under a parent, good once and for five minutes. The key stays here.
 *
 * Send `text` to the parent, which calls `Agent.delegateTo`, and `accept` the handover that it returns.
 */
export class Consent {
  readonly #issuer: string;
  readonly #key: Key;

  private constructor(
    readonly text: string,
    issuer: string,
    key: Key,
  ) {
    this.#issuer = issuer;
    this.#key = key;
  }

  /** Takes the authority's URL and the parent's DID. It makes no request. */
  static async create(issuer: string, parent: string): Promise<Consent> {
    const [url, key] = [issuer.trim().replace(/\/$/, ""), Key.random()];
    return new Consent(await key.consent(url, parent.trim()), url, key);
  }

  accept(handover: string | Uint8Array, options: AgentOptions = {}): Agent {
    return Agent.of(acceptHandover(handover, this.#issuer, this.#key), options);
  }
}
