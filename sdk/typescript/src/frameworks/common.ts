// What several adapters need to fit a framework's hooks.

import { Refused } from "../errors.js";
import { untilStop, type Member } from "../member.js";
import { spawnSchemaFor } from "../spawn.js";

/** For a hook that cannot return arguments: makes the framework's object hold just these. */
export function overwrite(target: object, args: object): void {
  if (target === args) return;
  for (const name of Object.keys(target)) Reflect.deleteProperty(target, name);
  Object.defineProperties(target, Object.getOwnPropertyDescriptors(args));
}

/** Copies a framework's object, with its hidden members. */
export function changed<T extends object>(original: T, changes: object): T {
  const members = { ...Object.getOwnPropertyDescriptors(original), ...Object.getOwnPropertyDescriptors(changes) };
  return Object.create(Object.getPrototypeOf(original) as object | null, members) as T;
}

interface ModelTool {
  type: string;
  name: string;
  description?: string | undefined;
}

/** A request to a model, in versions 6 and 7 of the AI SDK. */
interface ModelCall {
  tools?: ModelTool[] | undefined;
  abortSignal?: AbortSignal | undefined;
}

/** Returns middleware for a member's model. `fail` sees whatever ends a turn because of Mandat. */
export function turnsOf(
  member: Member,
  isChecked: (tool: ModelTool) => boolean,
  fail: (error: unknown) => unknown = (error) => error,
) {
  const stoppable = async <T>({ abortSignal }: ModelCall, request: () => PromiseLike<T>): Promise<T> => {
    try {
      return await (abortSignal ? untilStop(abortSignal, async () => request()) : request());
    } catch (error) {
      throw error instanceof Refused ? fail(error) : error;
    }
  };
  return {
    transformParams: <Call extends ModelCall>({ params }: { params: Call }) =>
      beginTurn(member, params, isChecked).catch((error: unknown) => {
        throw fail(error);
      }),
    wrapGenerate: <T>(call: { params: ModelCall; doGenerate: () => PromiseLike<T> }) =>
      stoppable(call.params, call.doGenerate),
    async wrapStream<T extends { stream: ReadableStream }>(call: {
      params: ModelCall;
      doStream: () => PromiseLike<T>;
    }): Promise<T> {
      const result = await stoppable(call.params, call.doStream);
      // A provider would report a stop in mid-answer as a failure of its own.
      const reader = result.stream.getReader();
      const stream = new ReadableStream({
        async pull(controller) {
          const part = await stoppable(call.params, () => reader.read());
          if (part.done) controller.close();
          else controller.enqueue(part.value);
        },
        cancel: (reason) => reader.cancel(reason),
      });
      return { ...result, stream };
    },
  };
}

/** Refuses a turn after a stop, hides the tools that cannot be used, and lets a stop cancel the request. */
async function beginTurn<Call extends ModelCall>(
  member: Member,
  call: Call,
  isChecked: (tool: ModelTool) => boolean,
): Promise<Call> {
  const given = call.tools ?? [];
  for (const tool of given) if (!isChecked(tool)) member.checkHosted(tool.name);
  const shown = await member.turn(given.map(({ name }) => name));
  const tools = [];
  for (const tool of given.filter(({ name }) => shown.includes(name))) {
    const inputSchema = await spawnSchemaFor(member, tool);
    tools.push(inputSchema ? { ...tool, inputSchema } : tool);
  }
  return { ...call, tools: tools.length ? tools : undefined, abortSignal: await member.signal(call.abortSignal) };
}
