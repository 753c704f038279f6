// Asking people, and waiting for their answer.

import { setTimeout as sleep } from "node:timers/promises";
import { snapshot } from "./arguments.js";
import { ApprovalRequired, isObject, Refused, text, Unavailable } from "./errors.js";
import type { Holder } from "./holder.js";

const awaitTimeout = 30_000;
const awaitPause = 500;

/** One exact call in a plan. */
export interface PlannedCall {
  /** "VERIFIER/TOOL" */
  tool: string;
  args?: object | undefined;
}

export async function requestPlan(holder: Holder, planned: readonly PlannedCall[]): Promise<string> {
  const calls = planned.map(({ tool, args = {} }) => ({ tool, arguments: snapshot(args) }));
  const { token } = await holder.hold();
  const { approvals } = await holder.authority.post(holder.key, "/v1/approvals/request", { token, calls });
  const first: unknown = Array.isArray(approvals) ? approvals[0] : undefined;
  if (!isObject(first) || !text(first.plan)) throw new Unavailable("unavailable", "the authority opened no request");
  return text(first.plan);
}

export async function waitForApproval(
  holder: Holder,
  id: string,
  seconds: number,
  signal?: AbortSignal,
): Promise<void> {
  const { authority, key } = holder;
  const deadline = Date.now() + seconds * 1000;
  while (Date.now() < deadline) {
    try {
      const timeout = Math.min(deadline - Date.now(), awaitTimeout);
      const { state, note } = await authority.post(key, "/v1/approvals/await", { id }, { timeout, signal });
      if (state === "approved" || state === "used") return;
      if (state !== "pending") throw new Refused("policy", `the request for approval is ${text(state)}`, text(note));
    } catch (error) {
      if (!(error instanceof Unavailable)) throw error;
    }
    await sleep(Math.max(0, Math.min(deadline - Date.now(), awaitPause)), undefined, { signal });
  }
  throw new ApprovalRequired("approval_required", "no answer came in time", "wait again, then repeat the call", id);
}
