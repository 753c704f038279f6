// A tool's typed arguments, and the JSON as which they are judged.

import { isDeepStrictEqual } from "node:util";
import { Refused } from "./errors.js";
import { isObject, type Fields } from "./json.js";

const maxDepth = 64; // the authority's limit
const loneSurrogate = /\p{Surrogate}/u;
const timestamp = /^\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d(\.\d{1,3})?(Z|[+-]\d\d:\d\d))?$/;

/** Returns arguments as JSON, or refuses those that it cannot hold exactly. */
export function snapshot(args: unknown): Fields {
  if (!isObject(args) || !isPlain(args)) {
    throw new Refused("argument", "the arguments are not an object", "give guard the names of positional parameters");
  }
  return toJSON(args, "", 1) as Fields;
}

/** Copies arguments in their types, so that the value judged is the value used. */
export function copyOf(args: unknown): Fields {
  return retype(args as Fields, snapshot(args));
}

export const areSame = (a: unknown, b: unknown): boolean => isDeepStrictEqual(snapshot(a), snapshot(b));

/** Gives the JSON that was allowed the types of the arguments that were asked about. */
export function retype(asked: Fields, allowed: Fields): Fields {
  return typed(asked, allowed, "") as Fields;
}

function isPlain(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

function toJSON(value: unknown, name: string, depth: number): unknown {
  const refuse = (problem: string) =>
    new Refused(
      "argument",
      `the argument ${JSON.stringify(name)} ${problem}, so it cannot be checked`,
      "a guarded tool takes JSON values, dates, URLs, bigints, bytes, sets, maps and instances with toJSON",
    );
  if (depth > maxDepth) throw refuse(`is nested more than ${String(maxDepth)} levels deep`);
  if (value === null || typeof value === "boolean") return value;
  if (typeof value === "string") {
    if (loneSurrogate.test(value)) throw refuse("is not valid Unicode");
    return value;
  }
  if (typeof value === "number") {
    if (Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
    throw refuse("is not finite, or too large to be exact");
  }
  // As text, one that is too large for a number passes no limit on numbers.
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
  if (Array.isArray(value) || value instanceof Set) return Array.from(value, (item) => toJSON(item, name, depth + 1));
  if (!isObject(value)) throw refuse(`holds a value of type ${typeof value}`);
  if (value instanceof Date && Number.isNaN(value.getTime())) throw refuse("is an invalid date");
  if (!isPlain(value) && !(value instanceof Map)) {
    if (typeof value.toJSON !== "function") throw refuse("holds an instance of a class without toJSON");
    return toJSON((value as { toJSON(): unknown }).toJSON(), name, depth + 1);
  }
  const members: [unknown, unknown][] = value instanceof Map ? [...value] : Object.entries(value);
  const present = members.filter(([, member]) => member !== undefined);
  return Object.fromEntries(
    present.map(([key, member]) => {
      if (typeof key !== "string") throw refuse("has a key that is not a string");
      return [toJSON(key, name, depth) as string, toJSON(member, name || key, depth + 1)];
    }),
  );
}

function typed(like: unknown, json: unknown, name: string): unknown {
  if (typeof like !== "bigint" && (typeof like !== "object" || like === null)) return structuredClone(json);
  const value = convert(like, json, name);
  if (value !== undefined) return value;
  const message = `the argument ${JSON.stringify(name)} was changed to a value that its type cannot hold`;
  throw new Refused("argument", message, "mend the policy");
}

/** Returns undefined unless the result means just what the JSON says. */
function convert(like: object | bigint, json: unknown, name: string): unknown {
  if (typeof like === "bigint") {
    if (Number.isSafeInteger(json)) return BigInt(json as number);
    return json === String(like) ? like : undefined;
  }
  if (Array.isArray(like) || like instanceof Set) {
    if (!Array.isArray(json)) return Array.isArray(like) ? structuredClone(json) : undefined;
    const likes: unknown[] = Array.from(like);
    const items = json.map((item, i) => typed(likes[Math.min(i, likes.length - 1)], item, name));
    return like instanceof Set ? new Set(items) : items;
  }
  if (isPlain(like) || like instanceof Map) {
    if (!isObject(json)) return like instanceof Map ? undefined : structuredClone(json);
    const likes = like instanceof Map ? like : new Map(Object.entries(like));
    const members = Object.entries(json).map(([key, item]) => [key, typed(likes.get(key), item, name || key)] as const);
    return like instanceof Map ? new Map(members) : Object.fromEntries(members);
  }
  const unchanged = isDeepStrictEqual(toJSON(like, name, 1), json);
  if (like instanceof Uint8Array && typeof json === "string") {
    const bytes = Buffer.from(json, "base64");
    if (bytes.toString("base64") === json) return Buffer.isBuffer(like) ? bytes : new Uint8Array(bytes);
  }
  if (like.constructor === Date && typeof json === "string" && (unchanged || isTimestamp(json))) return new Date(json);
  if (like.constructor === URL && typeof json === "string" && URL.canParse(json)) {
    if ([json, `${json}/`].includes(new URL(json).href)) return new URL(json);
  }
  // Nothing copies an instance of another class, so it passes only if it still says the same.
  return unchanged ? like : undefined;
}

/** Date would read February 30 as a day in March. */
function isTimestamp(text: string): boolean {
  const day = text.slice(0, 10);
  return timestamp.test(text) && !Number.isNaN(Date.parse(text)) && new Date(day).toISOString().startsWith(day);
}
