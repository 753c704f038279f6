import "./offline.js";
import { Agent, tool, Usage, webSearchTool } from "@openai/agents";
import { protect, spawnTool } from "mandat/openai-agents";
import { use } from "./script.js";

export const runOptions = { toolNotFoundBehavior: "return_error_to_model" };

function spell({ helper, peer, ...step }) {
  if (helper) return use(helper, { input: "Go." });
  return peer ? use(`transfer_to_${peer}`) : step;
}

export function modelOf(role) {
  async function getResponse({ tools, input: prompt, signal }) {
    const shown = tools.map(({ name, parameters }) => [name, parameters]);
    const { calls, text } = await role.turn({ tools: shown, prompt, signal }, (steps) => steps.map(spell));
    const output = calls.map(({ id, tool, input }) => ({
      type: "function_call",
      callId: id,
      name: tool,
      arguments: input,
    }));
    const said = { type: "message", role: "assistant", status: "completed", content: [{ type: "output_text", text }] };
    return { usage: new Usage(), output: calls.length ? output : [said] };
  }
  async function* getStreamedResponse(request) {
    yield { type: "response_done", response: { id: "1", ...(await getResponse(request)) } };
  }
  return { getResponse, getStreamedResponse };
}

export function build(role, built = new Map()) {
  if (built.has(role)) return built.get(role);
  const tools = role.tools.map(({ name, schema, run, needsApproval }) =>
    tool({
      name,
      description: name,
      parameters: schema,
      needsApproval,
      execute: (args, _, { signal }) => run(args, signal),
    }),
  );
  tools.push(...role.helpers.map((helper) => build(helper).asTool({})));
  if (role.spawns) tools.push(spawnTool(build(role.spawns)));
  if (role.hosted) tools.push(webSearchTool());
  const agent = new Agent({ name: role.name, model: modelOf(role), tools });
  built.set(role, agent);
  agent.handoffs = role.peers.map((peer) => build(peer, built));
  return protect(agent);
}
