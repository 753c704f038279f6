// One process of a run that outlives it. With no state file it runs up to the approval, and waits to be killed.

import "./offline.js";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { run, RunState } from "@openai/agents";
import * as mandat from "mandat";
import { build } from "./openai-driver.js";
import { consult, Desk, Role, use } from "./script.js";

const [credential, userToken, file] = process.argv.slice(2);
const resumes = existsSync(file);
const desk = new Desk(mandat);
const payer = new Role("payer", resumes ? [] : [use("pay", { amount: 5 })], desk.tools);
const agent = build(new Role("planner", resumes ? [] : [consult("payer")], [], { helpers: [payer] }));
const members = { planner: {}, payer: { tools: { "host/pay": { approvals: 1 } }, budget: { calls: 1 } } };

const lead = await mandat.Agent.load(credential);
await lead.rootFor(userToken, { name: "task" }, (task) =>
  new mandat.Team(task, members, { resume: "thread-1" }).run(async (team) => {
    const state = resumes ? await RunState.fromString(agent, readFileSync(file, "utf8")) : undefined;
    for (const interruption of state?.getInterruptions() ?? []) state.approve(interruption);
    const result = await run(agent, state ?? "Go.");
    if (!resumes) writeFileSync(file, result.state.toString());
    const { did } = await team.agent("payer");
    console.log(JSON.stringify({ did, effects: desk.effects, heard: payer.heard, approvals: team.approvals }));
    if (!resumes) await sleep(600_000);
  }),
);
