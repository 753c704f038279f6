// The one way to a tool's run, for `guard` and for the adapters.

import { AsyncLocalStorage } from "node:async_hooks";
import type { Agent } from "./agent.js";
import { areSame, copyOf } from "./arguments.js";
import { ApprovalRequired } from "./errors.js";
import { toolId, type Call, type Fit } from "./question.js";

/** A call that an adapter has admitted and is about to run. The tool's own guard takes it, once. */
export interface Pass extends Call {
  agent: Agent;
}

/** The passes of the enclosing call or run, each under the framework's own object for its call. */
export const passes = new AsyncLocalStorage<Map<unknown, Pass>>();

/** What went wrong in the enclosing call, for a framework that hides a tool's error from its adapter. */
export const failures = new AsyncLocalStorage<unknown[]>();

export function noteFailure(error: unknown): never {
  failures.getStore()?.push(error);
  throw error;
}

/** Returns what to run the tool with, having waited up to `wait` seconds for an approval. */
export async function admit<T>(agent: Agent, call: Call, wait: number, fit: Fit<T>): Promise<T> {
  const fixed = { ...call, args: copyOf(call.args) };
  try {
    return await agent.asker.check(fixed, fit);
  } catch (error) {
    if (!wait || !(error instanceof ApprovalRequired)) throw error;
    await agent.waitForApproval(error.approval, { seconds: wait, signal: call.signal });
    return agent.asker.check(fixed, fit);
  }
}

/** Uses up the pass for just this call, if it was judged at least as strictly as the guard would have it. */
export function takePass(agent: Agent, { tool, args, tier = "critical", labels = [] }: Call): boolean {
  const open = passes.getStore();
  for (const [key, pass] of open ?? []) {
    const asStrictly =
      [tier, "critical"].includes(pass.tier ?? "critical") && labels.every((label) => pass.labels?.includes(label));
    if (pass.agent === agent && toolId(pass.tool) === toolId(tool) && asStrictly && areSame(pass.args, args)) {
      return open?.delete(key) === true;
    }
  }
  return false;
}
