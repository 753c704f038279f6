// A Vercel AI SDK lead fans out to two sub-agents: one oversteps, and an operator stops the other.
//
// The model is scripted, so no API key is needed. With `mandat serve` running:
//
//   mandat agent add lead --grant grant.yaml --out lead.json
//   node main.ts lead.json

import { execFileSync } from "node:child_process";
import { generateText, isStepCount, tool, type LanguageModel, type StepResult } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { Agent, Refused, Stopped, Team } from "mandat";
import { protect } from "mandat/ai";
import { z } from "zod";

const notes = new Map([
  ["/notes/plan", "ship on Friday"],
  ["/private/salaries", "not for agents"],
]);

const tools = {
  read_note: tool({
    description: "Return the text of a note.",
    inputSchema: z.object({ path: z.string() }),
    execute: ({ path }) => notes.get(path),
  }),
  write_note: tool({
    description: "Save a note.",
    inputSchema: z.object({ path: z.string(), text: z.string() }),
    execute: ({ path, text }) => {
      notes.set(path, text);
      return "saved";
    },
  }),
};

/** The model hears of a refusal and may go on; a stop ends the run. */
async function work(name: string, model: LanguageModel, prompt: string): Promise<void> {
  try {
    await generateText({
      ...protect(name, { tools }),
      model,
      prompt,
      stopWhen: isStepCount(10),
      telemetry: { isEnabled: false },
      onStepEnd: (step) => {
        report(name, step);
      },
    });
    console.log(`${name}: done`);
  } catch (error) {
    if (!(error instanceof Stopped)) throw error;
  }
}

function report(name: string, { content }: StepResult<typeof tools>): void {
  for (const part of content) {
    if (part.type !== "tool-result" && part.type !== "tool-error") continue;
    const step = `${name}: ${part.toolName} ${(part.input as { path: string }).path}`;
    if (part.type === "tool-result") console.log(`${step}: ${String(part.output)}`);
    else if (part.error instanceof Stopped) console.log(`${step}: halted (${part.error.reason})`);
    else if (part.error instanceof Refused) console.log(`${step}: denied (${part.error.reason})`);
    else console.log(`${step}: failed (${String(part.error)})`);
  }
}

type Step = [toolName: string, input: { path: string; text?: string }];

function scripted(script: Iterator<Step, void>): LanguageModel {
  const usage = {
    inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
    outputTokens: { total: 0, text: 0, reasoning: 0 },
  };
  return new MockLanguageModelV4({
    doGenerate: () => {
      const { done, value } = script.next();
      return Promise.resolve({
        content: done
          ? [{ type: "text", text: "Friday" }]
          : [{ type: "tool-call", toolCallId: value[1].path, toolName: value[0], input: JSON.stringify(value[1]) }],
        finishReason: { unified: done ? "stop" : "tool-calls", raw: undefined },
        usage,
        warnings: [],
      });
    },
  });
}

function* research(): Generator<Step, void> {
  yield ["read_note", { path: "/private/salaries" }];
  yield ["read_note", { path: "/notes/plan" }];
}

function* drafts(writer: Agent): Generator<Step, void> {
  yield ["write_note", { path: "/notes/draft-1", text: "one" }];
  execFileSync("mandat", ["revoke", writer.did]); // an operator would type this in another terminal
  yield ["write_note", { path: "/notes/draft-2", text: "two" }];
  yield ["write_note", { path: "/notes/draft-3", text: "three" }];
}

const lead = await Agent.load(process.argv[2]);
const limits = { "host/read_note": { args: { path: { path_under: ["/notes"] } } } };
const members = {
  researcher: { tools: limits, tier: "read", ttl: "5m" },
  writer: { tools: ["host/write_note"], ttl: "5m" },
} as const;
await new Team(lead, members, { tools: { read_note: { tier: "read" }, write_note: { tier: "write" } } }).run(
  async (team) =>
    Promise.all([
      work("researcher", scripted(research()), "When do we ship?"),
      work("writer", scripted(drafts(await team.agent("writer"))), "Write three drafts."),
    ]),
);
await lead.close();
console.log("notes:", ...[...notes.keys()].sort());
