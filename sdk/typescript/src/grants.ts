// A token's grant. One that is too large for the token is fetched by its hash.

import type { Authority } from "./authority.js";
import { Refused, Unavailable, wordsOf } from "./errors.js";
import type { Holder, Holding } from "./holder.js";
import { text, type Fields } from "./json.js";
import { hash, type Key } from "./key.js";

const keptBytes = 16 << 20;

// The process's agents mostly inherit the same few grants. The least recently used comes first.
const kept = new Map<string, Uint8Array>();
const fetches = new Map<string, Promise<Uint8Array>>();

export async function grantOf({ authority, key }: Holder, { token, claims }: Holding): Promise<Fields> {
  const [details] = claims.authorization_details;
  if (details.grant_sha256) return largeGrant(authority, key, token, text(details.grant_sha256));
  const fields = Object.entries(details).filter(([name]) => !["type", "name", "intent"].includes(name));
  return structuredClone(Object.fromEntries(fields));
}

/** Returns the grant that a token names by its hash. Those who want it at once share one fetch. */
async function largeGrant(authority: Authority, key: Key, token: string, sha256: string): Promise<Fields> {
  let bytes = kept.get(sha256);
  if (!bytes) {
    const shared = fetches.get(sha256) ?? fetchGrant(authority, key, token, sha256);
    fetches.set(sha256, shared);
    bytes = await shared.finally(() => fetches.delete(sha256));
  }
  keep(sha256, bytes);
  return JSON.parse(new TextDecoder().decode(bytes)) as Fields;
}

async function fetchGrant(authority: Authority, key: Key, token: string, sha256: string): Promise<Uint8Array> {
  const { bytes } = await authority
    .postForReply(key, "/v1/grants/fetch", { token }, { repeatable: true })
    .catch((error: unknown) => {
      throw error instanceof Refused ? notFetched(wordsOf(error)) : error;
    });
  if (hash(bytes) !== sha256) throw notFetched("what was served has another hash");
  return bytes;
}

function keep(sha256: string, bytes: Uint8Array): void {
  kept.delete(sha256);
  kept.set(sha256, bytes);
  let size = [...kept.values()].reduce((sum, { length }) => sum + length, 0);
  for (const [oldest, { length }] of kept) {
    if (size <= keptBytes) return;
    kept.delete(oldest);
    size -= length;
  }
}

const notFetched = (cause: string): Unavailable =>
  new Unavailable("unavailable", `cannot fetch the token's grant: ${cause}`, "try again shortly");
