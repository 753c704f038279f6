// The tool with which a model makes a sub-agent. Each adapter's `spawnTool` dresses it for a framework.
// It is checked like any other tool, so a grant can limit it and the record shows it.

import { randomUUID } from "node:crypto";
import { Agent } from "./agent.js";
import { Refused } from "./errors.js";
import { isObject, type Fields } from "./json.js";
import { hash } from "./key.js";
import type { Member } from "./member.js";
import type { DelegationRequest } from "./request.js";
import { currentTeam, Team } from "./team.js";

export const spawnName = "spawn_agent";
export const spawnDescription =
  "Hand a task to a new sub-agent, and return its answer. Give it only the tools that the task needs.";

const tiers = ["read", "write", "critical"];

export interface SpawnSchema {
  type: "object";
  properties: Record<string, object>;
  required: string[];
  additionalProperties: false;
}

/** Describes what a grant could hand on. The schema only guides the model: the authority judges its request. */
export function spawnSchema({ tools, tier = "critical", ttl, budget }: Fields = {}): SpawnSchema {
  const entries = Object.entries(isObject(tools) ? tools : {});
  const excluded = (entry: unknown) => isObject(entry) && Array.isArray(entry.cases) && entry.cases.length === 0;
  const ids = entries.flatMap(([id, entry]) => (id === `host/${spawnName}` || excluded(entry) ? [] : [id])).sort();
  const listable = ids.length > 0 && !ids.some((id) => id.endsWith("*"));
  const choices = listable
    ? { enum: ids }
    : { description: `One of these, with any * kept or filled in: ${ids.join(", ")}` };
  const properties: Record<string, object> = {
    name: { type: "string", description: "A short name, which operators see." },
    task: { type: "string", description: "All that the sub-agent is told." },
    tools: { type: "array", items: { type: "string", ...choices } },
    tier: { type: "string", enum: tiers.slice(0, tiers.indexOf(String(tier)) + 1) },
    ttl: { type: "integer", minimum: 1, ...(ttl ? { maximum: ttl } : {}), description: "Its lifetime in seconds." },
  };
  if (isObject(budget)) {
    const limits = Object.entries(budget).map(
      ([name, maximum]) => [name, { type: "number", minimum: 0, maximum }] as const,
    );
    properties.budget = { type: "object", properties: Object.fromEntries(limits), additionalProperties: false };
  }
  return { type: "object", properties, required: ["name", "task", "tools"], additionalProperties: false };
}

/** Returns the schema to show a member's model, if the tool is the spawn tool. Each run may bring another grant. */
export async function spawnSchemaFor(
  member: Member,
  tool: { description?: unknown },
): Promise<SpawnSchema | undefined> {
  if (tool.description !== spawnDescription) return undefined;
  return spawnSchema((await (await member.agent()).delegation()).grant);
}

/** Delegates as the model asks, and runs the task in a team in which only `worker` has an entry. */
export async function spawn<T>(
  worker: string,
  args: unknown,
  callId: string | undefined,
  run: (task: string) => Promise<T>,
): Promise<T> {
  const { name, task, tools, tier, ttl, budget } = isObject(args) ? args : ({} as Fields);
  const isList = Array.isArray(tools) && tools.every((tool) => typeof tool === "string");
  if (typeof name !== "string" || typeof task !== "string" || !isList) {
    throw new Refused("argument", "a sub-agent needs a name, a task and a list of tools");
  }
  const [parent, team] = [Agent.current(), currentTeam(worker)];
  const request = { name, tools, tier, ttl, budget } as DelegationRequest;
  // A durable run that repeats the call must find the same sub-agent. Otherwise each call has its own.
  const key = hash(JSON.stringify([parent.did, (team.options.resume ? callId : undefined) ?? randomUUID(), request]));
  const child = await team.delegate(key, parent, request);
  const own = new Team(child, { [worker]: child }, { ...team.options, resume: undefined });
  own.interrupts = false; // nothing could resume a run inside a tool
  try {
    return await own.run(() => run(task));
  } finally {
    await team.dismiss(key);
  }
}
