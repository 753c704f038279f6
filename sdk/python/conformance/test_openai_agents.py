import asyncio
import json
import sys
from dataclasses import replace
from typing import Annotated

import agents
import pytest
import script
from agents import Agent, RunConfig, RunContextWrapper, Runner, RunState, function_tool, handoff
from agents.mcp import MCPServerStdio
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from openai.types import responses
from pydantic import AfterValidator, BaseModel, Field
from restart import provider, resumes_in_a_new_process  # noqa: F401
from scenario import PAYER, Scenario
from script import PAUSED, Consult, Desk, HandOff, Role, Use

import mandat
from mandat.openai_agents import protect, spawn_tool

CONFIG = RunConfig(tool_not_found_behavior="return_error_to_model")


def model(role):
    def respond(call):
        heard = "\n".join(str(item.get("output") or item.get("content")) for item in call.input)
        steps = role.turn([tool.name for tool in call.tools], heard)
        return ModelStep([assistant_message(steps)] if isinstance(steps, str) else [as_item(step) for step in steps])

    return ScriptedModel([ModelStep.respond(respond)] * 20)


def as_item(step):
    if isinstance(step, Consult):
        step = Use(step.name, {"input": "help"})
    elif isinstance(step, HandOff):
        step = Use("transfer_to_" + step.name)
    return function_call(step.tool, step.arguments, call_id=step.id) if isinstance(step, Use) else step


class Driver(script.Driver):
    def build(self, role):
        return protect(self.agent(role, {}))

    def agent(self, role, made):
        if role not in made:
            tools = [*map(function_tool, role.tools)]
            tools += [self.agent(helper, made).as_tool(helper.name, "Ask for help.") for helper in role.helpers]
            tools += [spawn_tool(role.spawns[0], self.agent(role.spawns[1], {}))] if role.spawns else []
            made[role] = Agent(role.name, model=model(role), tools=tools)
            made[role].handoffs = [self.peer(self.agent(peer, made)) for peer in role.peers]
        return made[role]

    def peer(self, agent):
        return agent

    async def run(self, agent):
        return self.outcome(await self.invoke(agent, "go"))

    async def resume(self, agent):
        state = await RunState.from_string(agent, (self.folder / "state").read_text())
        for item in state.get_interruptions():
            state.approve(item)
        return self.outcome(await self.invoke(agent, state))

    async def invoke(self, agent, given):
        return await Runner.run(agent, given, run_config=CONFIG)

    def outcome(self, result):
        if not result.interruptions:
            return result.final_output
        (self.folder / "state").write_text(result.to_state().to_string())
        return PAUSED


class StreamDriver(Driver):
    def peer(self, agent):
        return handoff(agent)

    async def invoke(self, agent, given):
        result = Runner.run_streamed(agent, given, run_config=CONFIG)
        async for _ in result.stream_events():
            pass
        return result


class TestOpenAIAgents(Scenario):
    Driver = Driver


class TestOpenAIAgentsStreamed(Scenario):
    Driver = StreamDriver


def test_resumes_in_a_new_process(provider, tmp_path):  # noqa: F811
    resumes_in_a_new_process(__name__, provider, tmp_path)


@pytest.mark.parametrize("how", ["consulted", "spawned", "handed to"])
def test_a_sub_agents_approval_interrupts_its_lead(authority, tmp_path, how):
    lead = authority.lead("nested-" + how[:4], {"tools": {"host/*": {}, **PAYER["tools"]}})
    desk, driver = Desk(), Driver(tmp_path)
    payer = Role("worker", [Use("pay", {"amount": 5})], desk.tools)
    spawn = Use("spawn_agent", {"name": "worker", "task": "pay", "tools": ["host/pay"]})
    steps = {"consulted": Consult("worker"), "spawned": spawn, "handed to": HandOff("worker")}
    planner = Role("planner", [steps[how]], [], [payer] * (how == "consulted"))
    planner.spawns = (lead, payer) if how == "spawned" else None

    def step(go):
        agent = driver.build(planner)  # anew, as in another process
        agent.handoffs += [driver.agent(payer, {})] * (how == "handed to")
        with mandat.Team(lead, {"planner": lead, "worker": PAYER}, resume="thread-1"):
            return asyncio.run(go(agent))

    assert step(driver.run) == PAUSED
    assert step(driver.resume) == PAUSED
    [request] = authority.approvals()
    authority.approve(request["id"])
    assert step(driver.resume) == ("worker is done" if how == "handed to" else "planner is done")
    assert desk.effects == [("worker", "pay", 5)]
    assert not authority.approvals()


def run(lead, tools, limits, *turns, terms=None):
    role = Role("a", list(turns))
    agent = protect(
        Agent("a", model=model(role), tools=tools), mandat.Team(lead, {"a": {"tools": limits}}, tools=terms)
    )
    Runner.run_sync(agent, "go")
    return role


def test_a_clone_and_an_agent_that_a_callback_chooses_are_protected(lead):
    desk = Desk()
    clerk = Role("clerk", [Use("write_note", {"path": "/1"})])
    chosen = Agent("clerk", model=model(clerk))

    async def choose(*_):
        return chosen

    chosen.tools.extend(map(function_tool, desk.tools))
    transfer = replace(handoff(Agent("clerk")), on_invoke_handoff=choose)
    agent = protect(Agent("template")).clone(
        name="desk", model=model(Role("desk", [HandOff("clerk")])), handoffs=[transfer]
    )
    with mandat.Team(lead, {"desk": lead, "clerk": {"tools": ["host/write_note"]}}):
        Runner.run_sync(agent, "go")
    assert clerk.shown[0] == {"write_note"}
    assert desk.effects == [("clerk", "write_note", "/1")]


def test_an_agent_cannot_be_given_two_teams(lead):
    shared = Agent("shared")
    protect(Agent("a", handoffs=[shared]), mandat.Team(lead, {}))
    with pytest.raises(ValueError, match="'shared' has another team"):
        protect(Agent("b", handoffs=[shared]), mandat.Team(lead, {}))


def test_validators_and_defaults_count_and_the_context_does_not(lead):
    class Found(BaseModel):
        size: int

    @function_tool(output_type=Found)
    def search(
        context: RunContextWrapper,
        size: Annotated[int, AfterValidator(lambda size: size * 1000)] = Field(alias="kilobytes"),
        note: str | None = Field(None),
    ):
        return Found(size=size)

    turns = [Use("search", {"kilobytes": size}) for size in (3, 2, "many")]
    heard = run(lead, [search], {"host/search": {"args": {"size": {"max": 2000}}}}, *turns).heard.splitlines()
    assert "Refused by Mandat" in heard[2]
    assert json.loads(heard[4]) == {"size": 2000}
    assert "An error occurred" in heard[6]


def test_the_users_own_approvals_and_failures_are_kept(authority, lead):
    def pay(amount: int):
        raise OSError("no funds")

    async def large(_context, arguments, _id):
        return arguments["amount"] > 5

    tool = function_tool(pay, needs_approval=large, failure_error_function=lambda _, error: f"sorry: {error}")
    role = Role("a", [Use("pay", "{not JSON"), Use("pay", {"amount": 5}), Use("pay", {"amount": 6})])
    with mandat.Team(lead, {"a": lead}):
        agent = protect(Agent("a", model=model(role), tools=[function_tool(pay)]))
        assert Runner.run_sync(agent, "go").final_output == "a is done"
        role = Role("a", role.turns[1:])
        [item] = Runner.run_sync(agent.clone(model=model(role), tools=[tool]), "go").interruptions
    assert "sorry: no funds" in role.heard
    assert json.loads(item.arguments) == {"amount": 6}
    assert not authority.approvals()


SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("tables")
@server.tool()
def book(seats: int = 9) -> str:
    return f"booked {seats}"
@server.tool()
def close() -> str:
    return "closed"
server.run()
"""


def test_an_mcp_servers_tools_are_checked(policed):
    role = Role("a", [Use("book"), Use("book", {"seats": 3})])

    async def go():
        command = {"command": sys.executable, "args": ["-c", SERVER]}
        async with MCPServerStdio(command, client_session_timeout_seconds=120) as server:
            await Runner.run(protect(Agent("a", model=model(role), mcp_servers=[server])), "go")

    with mandat.Team(policed, {"a": {"tools": {"host/book": {"args": {"seats": {"max": 4}}}}}}):
        asyncio.run(go())
    assert role.shown[0] == {"book"}
    assert 'argument "seats"' in role.heard
    assert role.heard.count("booked") == role.heard.count("booked 2") == 1


def shell_call(text):
    action = {"commands": [text]}
    return responses.ResponseFunctionShellToolCall(
        type="shell_call", id=text, call_id=text, status="completed", action=action
    )


def test_shells_editors_and_custom_tools_are_checked(lead):
    ran = []

    class Editor:
        def delete_file(self, operation):
            ran.append(operation.path)

    tools = [
        agents.ShellTool(lambda request: ran.extend(request.data.action.commands)),
        agents.LocalShellTool(lambda request: ran.extend(request.data.action.command) or "ran"),
        agents.ApplyPatchTool(Editor()),
        agents.CustomTool("sql", "Query.", lambda _, text: ran.append(text)),
    ]

    def calls(text):
        def ids(kind):
            return {"type": kind, "id": kind + text, "call_id": kind + text, "status": "completed"}

        action, operation = {"type": "exec", "command": [text], "env": {}}, {"type": "delete_file", "path": text}
        return [
            shell_call(text),
            responses.response_output_item.LocalShellCall(**ids("local_shell_call"), action=action),
            responses.ResponseApplyPatchToolCall(**ids("apply_patch_call"), operation=operation),
            responses.ResponseCustomToolCall(**ids("custom_tool_call"), name="sql", input=text),
        ]

    good = {"prefix": "good"}
    limits = {
        "host/shell": {"args": {"commands": {"each": good}}},
        "host/local_shell": {"args": {"command": {"each": good}}, "other_args": "allow"},
        "host/apply_patch": {"args": {"path": good, "type": {"equals": "delete_file"}}},
        "host/sql": {"args": {"input": good}},
    }
    heard = run(lead, tools, limits, calls("bad"), calls("good")).heard
    assert ran == ["good"] * 4
    assert heard.count("Refused by Mandat") == 4


def test_a_shells_approval_interrupts_the_run(authority, lead):
    ran = []
    shell = agents.ShellTool(lambda request: ran.extend(request.data.action.commands))
    agent = protect(Agent("a", model=model(Role("a", [shell_call("ls")])), tools=[shell]))
    with mandat.Team(lead, {"a": {"tools": {"host/shell": {"approvals": 1}}}}):
        state = Runner.run_sync(agent, "go").to_state()
        state.approve(*state.get_interruptions())
        authority.approve(authority.approvals()[0]["id"])
        assert Runner.run_sync(agent, state).final_output == "a is done"
    assert ran == ["ls"]


def test_a_computers_actions_are_checked(lead):
    done = []

    def action(name):
        return lambda _, *args: done.append((name, *args)) or "AAAA"

    computer = type("Desktop", (agents.Computer,), {name: action(name) for name in agents.Computer.__abstractmethods__})
    provider = agents.ComputerProvider(lambda run_context: computer(), lambda **_: done.append("disposed"))  # noqa: F811

    def call(name, **action):
        fields = {"id": name, "call_id": name, "status": "completed", "pending_safety_checks": []}
        return responses.ResponseComputerToolCall(type="computer_call", action={"type": name, **action}, **fields)

    limits = {
        "host/computer_use_preview": {"args": {"action": {"one_of": ["click", "screenshot"]}}, "other_args": "allow"}
    }
    with pytest.raises(mandat.Refused, match='argument "action"'):
        run(
            lead,
            [agents.ComputerTool(provider)],
            limits,
            call("click", x=1, y=2, button="left"),
            call("type", text="x"),
        )
    assert done == [("click", 1, 2, "left"), ("screenshot",), "disposed"]


def test_a_hosted_tool_must_be_accepted(lead):
    hosted, accepted = [agents.WebSearchTool()], {"web_search": {"hosted": True}}
    for tools in (hosted, [agents.ShellTool(environment={"type": "container_auto"})]):
        with pytest.raises(mandat.Refused, match="provider"):
            run(lead, tools, ["host/*"])
    assert run(lead, hosted, ["host/*"], terms=accepted).shown == [{"web_search"}]
    assert run(lead, hosted, ["host/other"], terms=accepted).shown == [set()]
