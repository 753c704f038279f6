import { isObject, Refused, type Fields } from "./errors.js";

const maxDepth = 64; // the authority's limit
const loneSurrogate = /\p{Surrogate}/u;

/** Copies arguments that JSON holds exactly, so that the value judged is the value used. */
export function snapshot(args: unknown): Fields {
  if (!isObject(args)) {
    throw new Refused("argument", "the arguments are not an object", "give guard the names of positional parameters");
  }
  return copy(args, "", 1) as Fields;
}

function copy(value: unknown, name: string, depth: number): unknown {
  const refuse = (problem: string) =>
    new Refused(
      "argument",
      `the argument ${JSON.stringify(name)} ${problem}, so it cannot be checked`,
      "a guarded tool takes only strings, numbers, booleans, null, arrays and plain objects",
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
  if (Array.isArray(value)) return Array.from(value, (item) => copy(item, name, depth + 1));
  if (!isObject(value)) throw refuse(`holds a value of type ${typeof value}`);
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype !== Object.prototype && prototype !== null) throw refuse("holds an instance of a class");
  const present = Object.entries(value).filter(([, member]) => member !== undefined);
  return Object.fromEntries(
    present.map(([key, member]) => [copy(key, name, depth) as string, copy(member, name || key, depth + 1)]),
  );
}
