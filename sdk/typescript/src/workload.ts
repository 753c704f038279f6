// A lead that is proved by its platform's token, in place of an enrolled key.

import { decodeJwt } from "jose";
import { Unavailable } from "./errors.js";
import { isObject, text } from "./json.js";
import { decode, readStart } from "./textfile.js";

export const tokenExchange = "urn:ietf:params:oauth:grant-type:token-exchange";
export const tokenType = "urn:ietf:params:oauth:token-type:";

export interface Workload {
  /** The path of a file, or a function that returns the token. */
  source: string | (() => string | Promise<string>);
  lead?: string | undefined;
}

/** The form that asks for a lead's own root, and for a workload its token's `exp`. */
export interface Proof {
  form: Record<string, string>;
  exp?: number;
}

/** Reads the present token, to exchange it for a root. */
export async function prove({ source, lead }: Workload): Promise<Proof> {
  const where = typeof source === "string" ? ` in ${source}` : "";
  const unusable = (problem: string) => new Unavailable("unavailable", `the workload's token${where} ${problem}`);
  let token: string;
  try {
    token = (typeof source === "string" ? decode(await readStart(source)) : await source()).trim();
  } catch (cause) {
    // Its message is the function's own, and may hold anything.
    const code = isObject(cause) ? text(cause.code) || text(cause.name) : "";
    throw Object.assign(unusable(`cannot be read: ${code || "it failed"}`), { cause });
  }
  const exp = expiry(token);
  if (!exp) throw unusable(token ? 'is not a JWT with an "exp"' : "is empty");
  if (exp * 1000 <= new Date().getTime()) throw unusable(`expired at ${new Date(exp * 1000).toISOString()}`);
  const form = { grant_type: tokenExchange, subject_token: token, subject_token_type: `${tokenType}jwt` };
  return { form: lead ? { ...form, lead } : form, exp };
}

function expiry(token: string): number {
  try {
    return Math.max(Math.floor(decodeJwt(token).exp ?? 0), 0); // read only for timing: the authority checks it
  } catch {
    return 0;
  }
}
