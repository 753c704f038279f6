// Asking the authority about a call of a tool in the agent's own process.

import { randomUUID } from "node:crypto";
import { copyOf, retype, snapshot } from "./arguments.js";
import { refusal, Refused, Stopped, Unavailable, wordsOf } from "./errors.js";
import { grantOf } from "./grants.js";
import type { Holder, Holding } from "./holder.js";
import { excerpt, grantReasons, type Journal } from "./journal.js";
import { isObject, type Fields } from "./json.js";
import type { Label, Tier } from "./request.js";

const evaluatePath = "/access/v1/evaluation";
const askPath = "/v1/decisions/ask";

/** What the authority is told of a tool. */
export interface ToolTerms {
  /** "critical" if not stated. */
  tier?: Tier | undefined;
  /** What the Rule of Two counts. */
  labels?: readonly Label[] | undefined;
}

/** A call of a tool that runs inside the agent's own process. */
export interface Call extends ToolTerms {
  /** What grants write after "host/". */
  tool: string;
  args: object;
  signal?: AbortSignal | undefined;
}

/** Turns the arguments that were allowed into what the tool is run with, or refuses them. */
export type Fit<T> = (allowed: Fields) => T | Promise<T>;

interface Outcome {
  held: Holding;
  ruling: Fields | undefined;
  refused: Refused | undefined;
}

export const toolId = (name: string): string => `host/${name.replace(/^host\//, "")}`;

export class Asker {
  readonly #holder: Holder;
  readonly #journal: Journal | undefined;

  constructor(holder: Holder, journal: Journal | undefined) {
    this.#holder = holder;
    this.#journal = journal;
  }

  /** Has the call judged, charged and recorded, and returns what to run the tool with. */
  async check<T>(call: Call, fit: Fit<T>): Promise<T> {
    const args = copyOf(call.args);
    const sent = snapshot(args);
    const question = this.#question(call, sent);
    const { held, ruling, refused } = await this.#put(evaluatePath, question, call.signal);
    if (refused || !ruling) {
      if (ruling) await this.#keep(call, sent, held, "denied", ruling);
      throw refused ?? notAVerdict();
    }
    try {
      const fitted = await fit(retype(args, snapshot("arguments" in ruling ? ruling.arguments : sent)));
      await this.#keep(call, sent, held, "allowed", ruling);
      return fitted;
    } catch (error) {
      // The record must not say that the call ran. Whatever comes of the report, the call is refused.
      const report = { ...question, context: { ...question.context, refused: "argument" } };
      await this.#put(evaluatePath, report, undefined).catch(() => undefined);
      const [message, hint] = error instanceof Refused ? [wordsOf(error), error.hint] : [];
      await this.#keep(call, sent, held, "denied", { ...ruling, reason: "argument", message, hint });
      throw error;
    }
  }

  /** Throws what `check` would throw now, but charges nothing and uses up no approval. */
  async ask(call: Call): Promise<void> {
    const { refused } = await this.#put(askPath, this.#question(call, snapshot(call.args)), call.signal);
    if (refused) throw refused;
  }

  /** Returns the names of the tools of which the grant could allow some call. */
  async usable(tools: readonly Pick<Call, "tool" | "tier">[]): Promise<string[]> {
    const { authority, key } = this.#holder;
    const { token } = await this.#holder.hold();
    const asked = tools.map(({ tool, tier }) => ({ tool: toolId(tool), tier: tier ?? "critical" }));
    const reply = await authority.post(key, "/v1/grants/usable", { token, tools: asked }, { repeatable: true });
    const usable = new Set(Array.isArray(reply.tools) ? reply.tools : []);
    return tools.map(({ tool }) => tool).filter((tool) => usable.has(toolId(tool)));
  }

  #question({ tool, tier, labels }: Call, args: Fields) {
    return {
      subject: { type: "agent", id: this.#holder.key.did },
      action: { name: "call", properties: { arguments: args, tier } },
      resource: { type: "tool", id: tool, properties: { labels } },
      context: { idempotency_key: randomUUID() },
    };
  }

  async #put(path: string, question: object, signal: AbortSignal | undefined): Promise<Outcome> {
    const { authority, key } = this.#holder;
    for (let retried = false; ; retried = true) {
      const held = await this.#holder.hold();
      const sending = { token: held.token, signal, repeatable: true };
      const { decision, context } = await authority.post(key, path, question, sending);
      const ruling = isObject(context) ? context : undefined;
      const refused = decision === true && ruling ? undefined : (refusal(ruling) ?? notAVerdict());
      if (refused instanceof Stopped) this.#holder.discard(held);
      // A token may be over while its delegation is not.
      if (retried || refused?.reason !== "expired") return { held, ruling, refused };
    }
  }

  async #keep(call: Call, args: Fields, held: Holding, verdict: string, ruling: Fields): Promise<void> {
    if (!this.#journal) return;
    const { decision, reason, message, hint, approval } = ruling;
    const tool = toolId(call.tool);
    const whole = grantReasons.includes(reason) ? await grantOf(this.#holder, held).catch(() => undefined) : undefined;
    const asked = { tool, tier: call.tier ?? "critical", args, delegation: held.id };
    this.#journal.add({
      ...asked,
      verdict,
      decision,
      reason,
      message,
      hint,
      approval,
      grant: whole && excerpt(whole, tool),
    });
  }
}

const notAVerdict = (): Unavailable => new Unavailable("unavailable", "the authority's reply is not a verdict");
