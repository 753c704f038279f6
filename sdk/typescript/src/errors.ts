import { isObject, text } from "./json.js";

const mcpMeta = "mandat/refusal";
const mcpCode = -31403;

/** The request was not allowed. Its text holds no secret, and can be shown to a model. */
export class Refused extends Error {
  override readonly name: string = "Refused";

  constructor(
    /** A stable word, such as "argument" or "invalid_scope". More may come. */
    readonly reason: string,
    message: string,
    readonly hint = "",
    /** The id for `Agent.waitForApproval`, if people have been asked. */
    readonly approval = "",
    /** The page at which a person answers that request or, for "connection_required", links an account. */
    readonly url = "",
  ) {
    // Frameworks show a model only the message.
    super(`${reason}: ${message}${hint && ` (hint: ${hint})`}`);
  }
}

/** Returns a refusal's own words, without the reason and the hint that its message adds. */
export const wordsOf = ({ reason, message, hint }: Refused): string =>
  message.slice(`${reason}: `.length, hint ? -` (hint: ${hint})`.length : undefined);

/** The delegation was revoked or has ended. Stop working. */
export class Stopped extends Refused {
  override readonly name = "Stopped";
}

/** People have been asked. Wait for `approval`, then repeat the call exactly. */
export class ApprovalRequired extends Refused {
  override readonly name = "ApprovalRequired";
}

/** No sure answer was had, which counts as no. A later try may succeed. */
export class Unavailable extends Refused {
  override readonly name = "Unavailable";
}

const kinds = new Map<string, typeof Refused>([
  ["revoked", Stopped],
  ["expired", Stopped],
  ["approval_required", ApprovalRequired],
  ["unavailable", Unavailable],
]);

/** Reads a verifier's refusal or an OAuth error, if that is what the JSON holds. */
export function refusal(fields: unknown): Refused | undefined {
  if (!isObject(fields) || typeof fields.message !== "string") return undefined;
  const reason = (text(fields.reason) || text(fields.error)).replace("temporarily_unavailable", "unavailable");
  const Kind = kinds.get(reason) ?? Refused;
  if (!reason) return undefined;
  return new Kind(reason, fields.message, text(fields.hint), text(fields.approval), text(fields.url));
}

/** Throws the gateway's denial, if an MCP tool result or error carries one. Returns anything else. */
export function throwIfRefused<T>(outcome: T): T {
  if (isObject(outcome)) {
    const meta = isObject(outcome._meta) ? outcome._meta : {};
    const refused = refusal(outcome.code === mcpCode ? outcome.data : meta[mcpMeta]);
    if (refused) throw refused;
  }
  return outcome;
}
