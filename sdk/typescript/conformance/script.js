// What the scenario gives each driver: scripted roles, and tools that say who ran them.

import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";

/** What a driver returns for a run that an approval has interrupted. */
export const paused = Symbol("paused");

// The steps of a model's turn. Drivers spell the last two as their frameworks do.
export const use = (tool, args = {}) => ({ tool, args });
export const consult = (helper) => ({ helper });
export const handOff = (peer) => ({ peer });

let calls = 0;

/** An agent with a scripted model, which keeps what it was shown and what it last read. */
export class Role {
  shown = [];
  heard = "";
  helpers = [];
  peers = [];
  /** Called while the model thinks, with the signal of its request. */
  thinking = () => undefined;
  /** Words that a streaming model sends before it thinks. */
  opening = "";

  constructor(name, turns, tools, more = {}) {
    Object.assign(this, { name, turns, tools }, more);
  }

  /** Takes a turn: returns its calls as `spell` names them, or none and the last words. */
  async turn({ tools, prompt, signal }, spell) {
    const steps = [this.turns[this.shown.length] ?? []].flat();
    this.shown.push(Object.fromEntries(tools));
    this.heard = JSON.stringify(prompt).replace(/\\+"/g, '"');
    await this.thinking(signal);
    const written = (args) => (typeof args === "string" ? args : JSON.stringify(args));
    const made = spell(steps).map(({ tool, args }) => ({ id: `call-${++calls}`, tool, input: written(args) }));
    return { calls: made, text: `${this.name} is done` };
  }
}

export class Desk {
  effects = [];
  cancelled = false;
  /** What happens elsewhere while a tool runs. */
  meanwhile = () => undefined;

  constructor({ Agent }) {
    const note = async (tool, ...what) => {
      this.effects.push([(await Agent.current().delegation()).name, tool, ...what]);
      await this.meanwhile(tool);
      return "ok";
    };
    const work = async (_, signal) => {
      signal.addEventListener("abort", () => (this.cancelled = true));
      await Promise.all([this.meanwhile("work"), sleep(60_000, undefined, { signal })]);
      return note("work");
    };
    const path = z.object({ path: z.string() });
    // OpenAI Agents refuses a schema with `transform`.
    const booking = z.object({ room: z.string().overwrite(decodeURIComponent), seats: z.number().default(10) });
    const dated = z.object({ day: z.string().overwrite((text) => new Date(text)) });
    this.tools = [
      { name: "read_note", schema: path, run: ({ path }) => note("read_note", path) },
      { name: "write_note", schema: path, run: ({ path }) => note("write_note", path) },
      { name: "pay", schema: z.object({ amount: z.number() }), run: ({ amount }) => note("pay", amount) },
      { name: "book", schema: booking, run: ({ room, seats }) => note("book", room, seats) },
      { name: "plan", schema: dated, run: ({ day }) => note("plan", day) },
      { name: "work", schema: z.object({}), run: work },
    ];
  }
}

/** A role as a model of the AI SDK, which three of the frameworks use. */
export function languageModel(role, specificationVersion, spell) {
  const usage = { inputTokens: { total: 0 }, outputTokens: { total: 0 } };
  async function doGenerate({ tools = [], prompt, abortSignal: signal }) {
    const shown = tools.map(({ name, inputSchema }) => [name, inputSchema]);
    const { calls, text } = await role.turn({ tools: shown, prompt, signal }, spell);
    const content = calls.map(({ id, tool, input }) => ({ type: "tool-call", toolCallId: id, toolName: tool, input }));
    const finishReason = { unified: calls.length ? "tool-calls" : "stop" };
    return { content: calls.length ? content : [{ type: "text", text }], finishReason, usage, warnings: [] };
  }
  const spoken = (delta) => ["start", "delta", "end"].map((part) => ({ type: `text-${part}`, id: "1", delta }));
  async function* partsOf(answer) {
    if (role.opening) yield* spoken(role.opening);
    const { content, finishReason } = await answer();
    yield* content.flatMap((part) => (part.type === "text" ? spoken(part.text) : part));
    yield { type: "finish", finishReason, usage };
  }
  async function doStream(options) {
    const early = role.opening ? undefined : await doGenerate(options);
    return { stream: ReadableStream.from(partsOf(() => early ?? doGenerate(options))) };
  }
  return { specificationVersion, provider: "script", modelId: role.name, supportedUrls: {}, doGenerate, doStream };
}

/** Goes on with a conversation of the AI SDK, answering yes to each request for approval in it. */
export function approving(messages) {
  const asked = messages.flatMap(({ content }) => content).filter(({ type }) => type === "tool-approval-request");
  const content = asked.map(({ approvalId }) => ({ type: "tool-approval-response", approvalId, approved: true }));
  return [{ role: "user", content: "Go." }, ...messages, { role: "tool", content }];
}
