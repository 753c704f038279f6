import fs from "node:fs";
import { dirname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { isObject, type Fields } from "./json.js";

// The Go and Python writers have the same bounds, and rotate in the same way.
const maxFileBytes = 32 << 20;
const maxArgsBytes = 1 << 20;
const staleLock = 5_000;
const warnEvery = 60_000;

export const grantReasons: readonly unknown[] = ["scope", "tool", "tier", "argument"];

/** Returns the part of a grant that names a tool, by which a denial can be explained. */
export function excerpt({ tier, tools }: Fields, tool: string): Fields {
  const names = ([key]: [string, unknown]) => key === tool || (key.endsWith("*") && tool.startsWith(key.slice(0, -1)));
  return { tier, tools: Object.fromEntries(Object.entries(isObject(tools) ? tools : {}).filter(names)) };
}

/** A local file of calls with their values, which the mandat command reads. Processes may share one. */
export class Journal {
  readonly #path: string;
  #warned = -Infinity;

  constructor(path: string | URL) {
    this.#path = path instanceof URL ? fileURLToPath(path) : resolve(path);
  }

  /** Appends a call. A failure is only a warning: the journal decides nothing. */
  add(call: Fields): void {
    try {
      const fits = Buffer.byteLength(JSON.stringify(call.args)) <= maxArgsBytes;
      const omitted = fits ? {} : { args: undefined, omitted: `they are over ${String(maxArgsBytes >> 20)} MiB` };
      this.#rotate();
      this.#append(`${JSON.stringify({ time: new Date(), ...call, ...omitted })}\n`);
    } catch (error) {
      if (performance.now() - this.#warned < warnEvery) return;
      this.#warned = performance.now();
      process.emitWarning(`mandat cannot write the journal, so calls are not kept: ${String(error)}`);
    }
  }

  #append(line: string): void {
    const found = look(this.#path);
    if (!found) fs.mkdirSync(dirname(this.#path), { recursive: true, mode: 0o700 });
    else if (!found.isFile()) throw new Error(`${this.#path} is not a regular file`);
    const file = fs.openSync(this.#path, "a+", 0o600);
    try {
      const { mode, size } = fs.fstatSync(file);
      if (mode & 0o077 && process.platform !== "win32") fs.fchmodSync(file, 0o600);
      const last = Buffer.from("\n");
      if (size > 0) fs.readSync(file, last, 0, 1, size - 1);
      // In one piece, so that processes' lines do not mix. A torn line is closed first.
      fs.writeFileSync(file, last.toString() === "\n" ? line : `\n${line}`);
    } finally {
      fs.closeSync(file);
    }
  }

  #rotate(): void {
    if (!this.#isFull()) return;
    const lock = `${this.#path}.lock`;
    const lockedAt = look(lock)?.mtimeMs ?? Date.now();
    if (Math.abs(Date.now() - lockedAt) > staleLock) fs.rmSync(lock, { recursive: true, force: true });
    try {
      fs.mkdirSync(lock, 0o700);
    } catch (error) {
      if (isObject(error) && error.code === "EEXIST") return;
      throw error;
    }
    try {
      if (this.#isFull()) fs.renameSync(this.#path, `${this.#path}.1`);
    } finally {
      fs.rmdirSync(lock);
    }
  }

  #isFull(): boolean {
    const found = look(this.#path);
    return found?.isFile() === true && found.size >= maxFileBytes;
  }
}

const look = (path: string) => fs.lstatSync(path, { throwIfNoEntry: false });
