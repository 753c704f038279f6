// Asking people, and waiting for their answer.

import { setTimeout as sleep } from "node:timers/promises";
import { snapshot } from "./arguments.js";
import { ApprovalRequired, Refused, Unavailable } from "./errors.js";
import type { Holder } from "./holder.js";
import { isObject, text, type Fields } from "./json.js";

const awaitTimeout = 30_000;
const awaitPause = 500;

/** One exact call in a plan. */
export interface PlannedCall {
  /** "VERIFIER/TOOL" */
  tool: string;
  args?: object | undefined;
}

/** How one call of a plan was answered. */
export interface Answer {
  id: string;
  tool: string;
  /** One of approved, used (already made), denied, expired and cancelled. */
  state: string;
  /** Whether the call is approved and not yet made. */
  approved: boolean;
  /** What the person who denied the call wrote. */
  note: string;
}

export async function requestPlan(holder: Holder, planned: readonly PlannedCall[]): Promise<string> {
  const calls = planned.map(({ tool, args = {} }) => ({ tool, arguments: snapshot(args) }));
  const held = await holder.hold();
  const { token } = held;
  const { approvals } = await holder.authority.post(holder.key, "/v1/approvals/request", { token, calls });
  if (!held.claims.supervised) holder.discard(held); // the next token will be, so that a denial holds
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
  const status = await answered(holder, id, seconds, signal);
  if (isAllowed(status)) return;
  const message = callsOf(status).some(isAllowed)
    ? "the plan is only partly approved"
    : `the request for approval is ${text(status.state)}`;
  throw new Refused("policy", message, text(status.note));
}

export async function waitForPlan(
  holder: Holder,
  id: string,
  seconds: number,
  signal?: AbortSignal,
): Promise<Answer[]> {
  const calls = callsOf(await answered(holder, id, seconds, signal));
  if (!calls.length) throw new Unavailable("unavailable", "the authority is too old to give an answer for each call");
  return calls.map(({ id, tool, state, note }) => ({
    id: text(id),
    tool: text(tool),
    state: text(state),
    approved: state === "approved",
    note: text(note),
  }));
}

const isAllowed = ({ state }: Fields): boolean => state === "approved" || state === "used";
const callsOf = ({ calls }: Fields): Fields[] => (Array.isArray(calls) ? calls.filter(isObject) : []);

/** Returns how a request or a plan stands, once every call has its answer. */
async function answered(holder: Holder, id: string, seconds: number, signal?: AbortSignal): Promise<Fields> {
  const { authority, key } = holder;
  const deadline = Date.now() + seconds * 1000;
  while (Date.now() < deadline) {
    try {
      const timeout = Math.min(deadline - Date.now(), awaitTimeout);
      const status = await authority.post(key, "/v1/approvals/await", { id }, { timeout, signal });
      if (status.state !== "pending") return status;
    } catch (error) {
      if (!(error instanceof Unavailable)) throw error;
    }
    await sleep(Math.max(0, Math.min(deadline - Date.now(), awaitPause)), undefined, { signal });
  }
  const url = `${authority.issuer}/console/approvals/${id}`;
  const hint = `an approver can answer at ${url} while you wait again; then repeat the call`;
  throw new ApprovalRequired("approval_required", "no answer came in time", hint, id, url);
}
