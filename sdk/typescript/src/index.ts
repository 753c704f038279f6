/**
 * Mandat's client for agents: delegate, sign requests, and ask before a tool runs.
 *
 * The client judges nothing itself. The authority and the verifiers do, and
 * whatever is not their clear yes is thrown as `Refused`.
 */

export { Agent } from "./agent.js";
export type { AgentOptions, Delegation } from "./agent.js";
export type { Answer, PlannedCall } from "./approvals.js";
export { Consent } from "./consent.js";
export { CredentialError } from "./credential.js";
export { ApprovalRequired, Refused, Stopped, Unavailable, throwIfRefused } from "./errors.js";
export { guard } from "./guard.js";
export type { GuardOptions } from "./guard.js";
export type { Call, ToolTerms } from "./question.js";
export type { DelegationRequest, Label, Tier } from "./request.js";
export { Team } from "./team.js";
export type { PendingCall, TeamOptions } from "./team.js";
export type { Watch } from "./watch.js";
