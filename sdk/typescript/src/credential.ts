// The credential file. No error quotes it, or keeps a cause that does.

import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import { isObject, text } from "./errors.js";
import { Key } from "./key.js";

const version = 1;
const maxBytes = 64 << 10;
const members = ["version", "issuer", "did", "key", "delegation", "refresh_token"];

/** The credential cannot be used. */
export class CredentialError extends Error {
  override readonly name = "CredentialError";
}

interface Held {
  id: string;
  refreshToken: string;
}

export interface Credential {
  issuer: string;
  key: Key;
  held?: Held | undefined;
}

export async function readCredential(path: string | URL = process.env.MANDAT_CREDENTIAL ?? ""): Promise<Credential> {
  const name = String(path);
  if (!name) throw new CredentialError("no credential: give a path or set MANDAT_CREDENTIAL");
  // The system's error would print it.
  if (name.includes('"key"')) throw new CredentialError("this is a credential's text, not its path: use Agent.parse");
  return parseCredential(await buffer(createReadStream(path, { end: maxBytes })), name);
}

/** A handover is a credential without its key, which must then be given. */
export function parseCredential(data: string | Uint8Array, name = "the credential", own?: Key): Credential {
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
  if (members.some((member) => source.split(new RegExp(`"${member}"\\s*:`)).length > 2)) {
    throw invalid("it repeats a member");
  }
  // Read as absent, a sub-agent's members would turn a lead's narrowed root into the lead.
  const texts = [stored.issuer, stored.did, stored.delegation, stored.refresh_token];
  if (texts.some((value) => value !== undefined && typeof value !== "string")) {
    throw invalid('its "issuer", "did", "delegation" and "refresh_token" must be strings');
  }
  const [issuer = "", did, id = "", refreshToken = ""] = texts.map((value) => text(value).trim());
  const key = own ?? attempt(() => new Key(stored.key as object), 'its "key" is not a private Ed25519 JWK');
  if (did !== key.did) throw invalid(`its "did" does not match its key, which is ${key.did}`);
  if (!id !== !refreshToken) {
    throw invalid('a sub-agent needs both "delegation" and "refresh_token", and it has only one');
  }
  return { issuer, key, held: id ? { id, refreshToken } : undefined };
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

/** Without a byte order mark it goes by the first character, which is ASCII. */
function decode(data: string | Uint8Array): string {
  if (typeof data === "string") return data;
  const [first, second] = data;
  let encoding = "utf-8";
  if (first === 0xff || second === 0) encoding = "utf-16le";
  if (first === 0xfe || first === 0) encoding = "utf-16be";
  return new TextDecoder(encoding, { fatal: true }).decode(data);
}

export function writeCredential({ issuer, key, held }: Credential): string {
  const own = { version, issuer, did: key.did, key: key.privateJWK() };
  return `${JSON.stringify({ ...own, delegation: held?.id, refresh_token: held?.refreshToken }, null, 2)}\n`;
}
