// The credential file. No error quotes it, or keeps a cause that does.

import { dirname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { isObject, text } from "./json.js";
import { Key } from "./key.js";
import { decode, maxBytes, readStart } from "./textfile.js";
import type { Workload } from "./workload.js";

const version = 1;
const members = ["version", "issuer", "did", "key", "delegation", "refresh_token"];

/** The credential cannot be used. */
export class CredentialError extends Error {
  override readonly name = "CredentialError";
}

export interface Held {
  id: string;
  refreshToken: string;
}

export interface Credential {
  issuer: string;
  key: Key;
  held?: Held | undefined;
  /** With one, the key is new and stays in memory. */
  workload?: Workload | undefined;
}

export async function readCredential(path: string | URL = process.env.MANDAT_CREDENTIAL ?? ""): Promise<Credential> {
  const name = String(path);
  if (!name) throw new CredentialError("no credential: give a path or set MANDAT_CREDENTIAL");
  // The system's error would print it.
  if (/"(key|token_file)"/.test(name)) {
    throw new CredentialError("this is a credential's text, not its path: use Agent.parse");
  }
  const folder = dirname(typeof path === "string" ? path : fileURLToPath(path));
  return parseCredential(await readStart(path), name, undefined, folder);
}

/** A handover is a credential without its key, which must then be given. */
export function parseCredential(data: string | Uint8Array, name = "the credential", own?: Key, folder = ""): Credential {
  const invalid = (problem: string) => new CredentialError(`${name}: ${problem}`);
  const attempt = <T>(step: () => T, problem: string): T => {
    try {
      return step();
    } catch {
      throw invalid(problem);
    }
  };
  if (data.length > maxBytes) throw invalid("it is larger than 64 KiB");
  const source = attempt(() => decode(data), "it is not UTF-8 or UTF-16 text; save it as UTF-8").trim();
  const stored = attempt((): unknown => JSON.parse(source), source ? "it is not valid JSON" : "it is empty");
  if (!isObject(stored) || stored.version !== version) {
    throw invalid('it does not have "version": 1, the only one that this client reads');
  }
  // JSON.parse would keep the last.
  const names = namesOf(source);
  const repeats = (member: string) => names.indexOf(member) !== names.lastIndexOf(member);
  if (members.some(repeats)) throw invalid("it repeats a member");
  // Read as absent, a sub-agent's members would turn a lead's narrowed root into the lead.
  const texts = [stored.issuer, stored.did, stored.delegation, stored.refresh_token];
  if (texts.some((value) => value !== undefined && typeof value !== "string")) {
    throw invalid('its "issuer", "did", "delegation" and "refresh_token" must be strings');
  }
  const [issuer = "", did, id = "", refreshToken = ""] = texts.map((value) => text(value).trim());
  if (!own && !("key" in stored)) {
    if (!("token_file" in stored)) throw invalid('its "key" is missing, and it has no "token_file" in its place');
    const [file, lead] = [text(stored.token_file).trim(), stored.lead ?? ""];
    if (["token_file", "lead"].some(repeats)) throw invalid("it repeats a member");
    // An error would print a token.
    if (!file || /^eyJ[^.]*\.[^.]*\.[^.]*$/.test(file)) throw invalid('its "token_file" must be the path of a file');
    if (typeof lead !== "string") throw invalid('its "lead" must be a name');
    if (id || refreshToken) throw invalid(`it has both "token_file" and a sub-agent's delegation, which needs its "key"`);
    return { issuer, key: Key.random(), workload: { source: resolve(folder, file), lead: lead.trim() } };
  }
  const key = own ?? attempt(() => new Key(stored.key as object), 'its "key" is not a private Ed25519 JWK');
  if (did !== key.did) throw invalid(`its "did" does not match its key, which is ${key.did}`);
  if (!id !== !refreshToken) {
    throw invalid('a sub-agent needs both "delegation" and "refresh_token", and it has only one');
  }
  return { issuer, key, held: id ? { id, refreshToken } : undefined };
}

/** Returns the names of a JSON object's own members. Deeper ones may be anything, as in a sign-in's grant. */
function namesOf(json: string): unknown[] {
  const names: unknown[] = [];
  let depth = 0;
  for (const [token, name = "", colon] of json.matchAll(/("(?:[^"\\]|\\.)*")(\s*:)?|[{}]/g)) {
    if (token === "{") depth++;
    else if (token === "}") depth--;
    else if (colon && depth === 1) names.push(JSON.parse(name));
  }
  return names;
}

/** Joins a handover with the key that consented. */
export function acceptHandover(handover: string | Uint8Array, issuer: string, key: Key): Credential {
  const credential = parseCredential(handover, "the handover", key);
  if (credential.held && credential.issuer.replace(/\/$/, "") === issuer) return credential;
  throw new CredentialError(`the handover: it is not a delegation from ${issuer}`);
}

export function writeHandover(issuer: string, did: string, { id, refreshToken }: Held): string {
  return `${JSON.stringify({ version, issuer, did, delegation: id, refresh_token: refreshToken }, null, 2)}\n`;
}

export function writeCredential({ issuer, key, held, workload }: Credential): string {
  if (workload) {
    const { source, lead } = workload;
    if (held || typeof source !== "string") {
      throw new CredentialError("a workload's key stays in memory; delegate, and save the sub-agent");
    }
    return `${JSON.stringify({ version, issuer, token_file: source, ...(lead ? { lead } : {}) }, null, 2)}\n`;
  }
  const own = { version, issuer, did: key.did, key: key.privateJWK() };
  return `${JSON.stringify({ ...own, delegation: held?.id, refresh_token: held?.refreshToken }, null, 2)}\n`;
}
