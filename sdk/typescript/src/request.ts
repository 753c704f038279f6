// What a delegation asks for.

import type { Fields } from "./json.js";

export type Tier = "read" | "write" | "critical";
export type Label = "untrusted_input" | "sensitive_data" | "external_effect";

type Optional<T> = T | null | undefined;

/** A delegation's terms. What is left out, null or undefined is inherited, and an empty list grants none. */
export interface DelegationRequest {
  /** What operators see and revoke by. */
  name: string;
  intent?: Optional<string>;
  audience?: Optional<readonly string[]>;
  scope?: Optional<readonly string[]>;
  /** Ids such as "files/read_*", or ids with their limits, as in a grant. */
  tools?: Optional<readonly string[] | Record<string, object>>;
  tier?: Optional<Tier>;
  /** Seconds, or a text such as "10m". */
  ttl?: Optional<number | string>;
  depth?: Optional<number>;
  budget?: Optional<Record<string, number>>;
}

const unitSeconds: Record<string, number> = { d: 86_400, h: 3_600, m: 60, s: 1, "": 1 };

/** Writes a request for the authority, which refuses a field that is unknown or of the wrong type. */
export function detailsOf({ tools, ...rest }: DelegationRequest): Fields {
  if (typeof rest.ttl === "number" && !Number.isInteger(rest.ttl)) throw new TypeError("ttl must be whole seconds");
  const limits = Array.isArray(tools) ? Object.fromEntries(tools.map((id: string) => [id, {}])) : tools;
  const fields = Object.entries<unknown>({ ...rest, tools: limits, type: "mandat" });
  return Object.fromEntries(fields.filter(([, value]) => value !== null && value !== undefined));
}

/** Reads a ttl only to pick a root that lasts. The authority parses it, and refuses a bad one. */
export function secondsOf(ttl: number | string): number {
  const parts = [...String(ttl).matchAll(/([\d.]+)([a-z]*)/g)];
  return parts.reduce((sum, [, count, unit = ""]) => sum + (Number(count) * (unitSeconds[unit] ?? 0) || 0), 0);
}

/** Refuses an id that is empty, or that UTF-8 would make equal to another. */
export function checkResume(id: unknown): void {
  if (typeof id !== "string" || !/^\P{Surrogate}+$/u.test(id)) {
    throw new TypeError("resume must be a string that is not empty, of valid Unicode");
  }
}
