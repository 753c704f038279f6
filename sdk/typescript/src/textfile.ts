// Small text files, as editors and shells really save them.

import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";

export const maxBytes = 64 << 10;

/** Reads at most one byte more than `maxBytes`. */
export const readStart = (path: string | URL): Promise<Uint8Array> => buffer(createReadStream(path, { end: maxBytes }));

/** Without a byte order mark it goes by the first character, which is ASCII. */
export function decode(data: string | Uint8Array): string {
  if (typeof data === "string") return data;
  const [first, second] = data;
  let encoding = "utf-8";
  if (first === 0xff || second === 0) encoding = "utf-16le";
  if (first === 0xfe || first === 0) encoding = "utf-16be";
  return new TextDecoder(encoding, { fatal: true }).decode(data);
}
