/**
 * Mandat's client for agents: delegate, sign requests, and ask before a tool runs.
 *
 * The client judges nothing itself. The authority and the verifiers do, and
 * whatever is not their clear yes is thrown as `Refused`.
 */

export { Agent } from "./agent.js";
export type { AgentOptions, Call, Delegation, DelegationRequest, Label, Tier } from "./agent.js";
export { CredentialError } from "./credential.js";
export { ApprovalRequired, Refused, Stopped, Unavailable, throwIfRefused } from "./errors.js";
export { guard } from "./guard.js";
export type { GuardOptions } from "./guard.js";
