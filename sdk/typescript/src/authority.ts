import { setTimeout as sleep } from "node:timers/promises";
import { CredentialError } from "./credential.js";
import { refusal, Unavailable, type Refused } from "./errors.js";
import { isObject, text, type Fields } from "./json.js";
import type { Key } from "./key.js";

const defaultTimeout = 30_000;
// A few quick tries outlast the loss of one replica.
const pauses = [50, 150, 450];
const loopback = /^(localhost|127(\.\d+){3}|\[::1\])$/;

export interface Sending {
  token?: string;
  timeout?: number | undefined;
  signal?: AbortSignal | undefined;
  /** Gives up on silence and sends again: a frozen replica closes no connection. */
  repeatable?: boolean;
}

interface Reply {
  fields: Fields;
  bytes: Uint8Array;
}

/** Sends signed requests to the authority. It follows no redirects. */
export class Authority {
  readonly issuer: string;

  constructor(
    issuer: string,
    allowHttp: boolean,
    readonly send: typeof fetch,
  ) {
    const url = URL.canParse(issuer) ? new URL(issuer) : undefined;
    if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password) {
      throw new CredentialError("the credential's issuer is not an http or https URL");
    }
    if (url.protocol === "http:" && !allowHttp && !loopback.test(url.hostname)) {
      throw new CredentialError(`the issuer ${issuer} is plain HTTP off loopback: use https, or set allowHttp`);
    }
    this.issuer = issuer.replace(/\/$/, "");
  }

  /** Posts a form or JSON, and throws unless the answer is a 200 with a JSON object. */
  async post(key: Key, path: string, message: object, sending: Sending = {}): Promise<Fields> {
    return (await this.postForReply(key, path, message, sending)).fields;
  }

  /** Like `post`, and gives the answer's bytes too. */
  async postForReply(key: Key, path: string, message: object, sending: Sending = {}): Promise<Reply> {
    const url = new URL(this.issuer + path);
    const [type, body] =
      message instanceof URLSearchParams
        ? ["application/x-www-form-urlencoded", message.toString()]
        : ["application/json", JSON.stringify(message)];
    const { token, timeout = defaultTimeout, signal, repeatable } = sending;
    const deadline = performance.now() + timeout;
    for (let tries = 0; ; tries++) {
      const pause = pauses[tries] ?? Infinity;
      const limit = Math.min(deadline - performance.now(), repeatable && pause < Infinity ? 1000 << tries : Infinity);
      const headers = { "content-type": type, ...(await key.headers("POST", url, body, token)) };
      const reply = await this.#once(url, { method: "POST", headers, body, redirect: "manual" }, limit, signal);
      signal?.throwIfAborted();
      if (!(reply instanceof Error)) return reply;
      if (!(reply instanceof Unavailable) || performance.now() + pause >= deadline) throw reply;
      await sleep(pause);
    }
  }

  async #once(url: URL, init: RequestInit, timeout: number, signal?: AbortSignal): Promise<Reply | Refused> {
    signal?.throwIfAborted();
    // AbortSignal.any would not do: on Node 20 it loses a time-out to the garbage collector.
    const limit = new AbortController();
    const abort = limit.abort.bind(limit);
    const timer = setTimeout(abort, Math.max(timeout, 0));
    signal?.addEventListener("abort", abort);
    let cause: string;
    try {
      const response = await this.send(url, { ...init, signal: limit.signal });
      const bytes = new Uint8Array(await response.arrayBuffer());
      const fields = await jsonOf(new Response(bytes));
      const answer = response.status === 200 && isObject(fields) ? { fields, bytes } : refusal(fields);
      if (answer) return answer;
      cause = `the reply was HTTP ${String(response.status)}, and not Mandat's`;
    } catch (error) {
      const code = isObject(error) && isObject(error.cause) ? text(error.cause.code) : "";
      cause = limit.signal.aborted ? "it did not answer in time" : code || "the request failed";
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    }
    const message = `cannot reach the authority at ${this.issuer}: ${cause}`;
    return new Unavailable("unavailable", message, "try again shortly");
  }
}

/** Returns a body's JSON, or undefined: the parser's error could quote a token. */
export const jsonOf = (response: Response): Promise<unknown> => response.json().catch(() => undefined);
