// A fetch that signs. The token goes only to its audiences.

import { unescape } from "node:querystring";
import { jsonOf } from "./authority.js";
import { refusal, Refused, Stopped } from "./errors.js";
import type { Holder } from "./holder.js";
import { isObject } from "./json.js";

const maxSignedBlob = 32 << 20;
const maxRedirects = 20;
const redirectStatuses = [301, 302, 303, 307, 308];
const refusalStatuses = [401, 403, 413, 503];

export async function signedFetch(
  holder: Holder,
  input: string | URL | Request,
  init?: RequestInit,
): Promise<Response> {
  const request = new Request(input, init);
  const signal = init?.signal ?? (input instanceof Request ? input.signal : null);
  const headers = new Headers(request.headers);
  let { method } = request;
  let url = new URL(request.url);
  let body = request.body && (isStream(init?.body) ? request.body : new Uint8Array(await request.arrayBuffer()));
  let [redirects, renewed] = [0, false];
  let covering: string[] | undefined; // the audiences that cover every hop so far

  for (;;) {
    const held = await holder.hold();
    const audiences = [held.claims.aud].flat();
    // Neither a stranger nor another tool may redirect a signed call to a tool.
    covering = (covering ?? audiences).filter((audience) => covers(audience, url));
    const strayed = covering.length === 0;
    if (strayed && redirects === 0) {
      const message = `${url.origin}${url.pathname} is not at an audience of this delegation`;
      throw new Refused("invalid_target", message, `it holds: ${audiences.join(" ")}`);
    }
    const covered = body instanceof ReadableStream ? undefined : (body ?? "");
    for (const name of ["authorization", "dpop"]) headers.delete(name);
    const proof = strayed ? {} : await holder.key.headers(method, url, covered, held.token);
    const hop = { method, body, signal, headers: { ...Object.fromEntries(headers), ...proof } };
    const response = await holder.authority.send(url, { ...init, ...hop, duplex: "half", redirect: "manual" });

    const refused = strayed ? undefined : await refusalIn(response);
    if (refused) {
      await response.body?.cancel();
      if (refused instanceof Stopped) holder.discard(held);
      // Only a 401 says that the call has not begun.
      if (refused.reason !== "expired" || response.status !== 401 || renewed || covered === undefined) throw refused;
      renewed = true;
      continue;
    }

    const location = response.headers.get("location");
    if (!redirectStatuses.includes(response.status) || !location || request.redirect === "manual") return response;
    await response.body?.cancel();
    if (response.status === 303 ? method !== "HEAD" : response.status < 303 && method === "POST") {
      [method, body] = ["GET", null];
      for (const name of ["type", "length", "encoding", "language"]) headers.delete(`content-${name}`);
    }
    const next = new URL(location, url);
    const followable = /^https?:$/.test(next.protocol) && !(body instanceof ReadableStream);
    if (!followable || request.redirect === "error" || ++redirects > maxRedirects) {
      throw new TypeError(`cannot follow the redirect from ${url.origin}${url.pathname}`);
    }
    if (next.origin !== url.origin) for (const name of ["cookie", "proxy-authorization"]) headers.delete(name);
    url = next;
  }
}

function isStream(body: unknown): boolean {
  return body instanceof Blob ? body.size > maxSignedBlob : isObject(body) && Symbol.asyncIterator in body;
}

/** Reads a verifier's refusal. A tool's own error is left as it is. */
async function refusalIn(response: Response): Promise<Refused | undefined> {
  const isJSON = response.headers.get("content-type")?.startsWith("application/json");
  if (!refusalStatuses.includes(response.status) || !isJSON) return undefined;
  const fields = await jsonOf(response.clone());
  return isObject(fields) && "reason" in fields && "hint" in fields ? refusal(fields) : undefined;
}

/** URL has already resolved dot segments, escaped or not. */
function covers(audience: string, url: URL): boolean {
  const base = new URL(audience);
  const segments = url.pathname.split("/").map((segment) => unescape(segment));
  const wanted = base.pathname.replace(/\/+$/, "").split("/");
  return base.origin === url.origin && wanted.every((segment, i) => unescape(segment) === segments[i]);
}
