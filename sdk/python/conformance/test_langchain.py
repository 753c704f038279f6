import asyncio
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import pytest
import script
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, Tool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolRuntime, tools_condition
from langgraph.types import Command
from pydantic import BaseModel, Field, field_validator
from restart import provider, resumes_in_a_new_process  # noqa: F401
from scenario import PAYER, Scenario
from script import PAUSED, Consult, Desk, HandOff, Role, Use

import mandat
from mandat.langchain import protect, spawn_tool

GO = {"messages": [("user", "go")]}


class Model(BaseChatModel):
    role: object
    shown: list = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return Model(role=self.role, shown=[t["type"] if isinstance(t, dict) else t.name for t in tools])

    def _generate(self, messages, *_, **__):
        steps = self.role.turn(self.shown, "\n".join(message.text for message in messages))
        if isinstance(steps, str):
            return ChatResult(generations=[ChatGeneration(message=AIMessage(steps))])
        calls = [{"name": use.tool, "args": use.arguments, "id": use.id} for use in map(as_use, steps)]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


def as_use(step):
    if isinstance(step, Consult):
        return Use(step.name, {"task": "help"})
    return Use("transfer_to_" + step.name) if isinstance(step, HandOff) else step


def transfer_to(name):
    @tool("transfer_to_" + name)
    def transfer(runtime: ToolRuntime) -> Command:
        """Pass the conversation on."""
        messages = [*runtime.state["messages"], ToolMessage("passed", tool_call_id=runtime.tool_call_id)]
        return Command(goto=name, graph=Command.PARENT, update={"messages": messages})

    return transfer


class Driver(script.Driver):
    def build(self, role):
        if not role.peers:
            return self.agent(role)
        graph = StateGraph(MessagesState).add_edge(START, role.name)
        for peer in (role, *role.peers):
            graph.add_node(peer.name, self.agent(peer))
        return graph.compile()

    def tools(self, role):
        tools = [*map(tool, role.tools), *map(self.helper, role.helpers), *(transfer_to(p.name) for p in role.peers)]
        return tools + ([spawn_tool(role.spawns[0], self.agent(role.spawns[1]))] if role.spawns else [])

    def agent(self, role):
        return create_agent(Model(role=role), self.tools(role), middleware=[protect(role.name)])

    def helper(self, role):
        agent = self.agent(role)

        def consult(task: str) -> str:
            return agent.invoke(GO)["messages"][-1].text

        async def aconsult(task: str) -> str:
            return (await agent.ainvoke(GO))["messages"][-1].text

        return StructuredTool.from_function(consult, aconsult, role.name, "Ask for help.")

    async def run(self, agent):
        self.runs = getattr(self, "runs", 0) + 1
        return await self.invoke(agent, GO)

    async def resume(self, agent):
        return await self.invoke(agent, Command(resume=True))

    async def invoke(self, agent, given):
        async with AsyncSqliteSaver.from_conn_string(str(self.folder / "checkpoints")) as agent.checkpointer:
            return outcome(await agent.ainvoke(given, self.thread()))

    def thread(self):
        return {"configurable": {"thread_id": str(getattr(self, "runs", 1))}}


def outcome(state):
    return PAUSED if "__interrupt__" in state else state["messages"][-1].text


class SyncDriver(Driver):
    cancels = False

    async def invoke(self, agent, given):
        agent.checkpointer = agent.checkpointer or InMemorySaver()
        return outcome(agent.invoke(given, self.thread()))


class GraphDriver(Driver):
    """A graph of one's own."""

    def agent(self, role):
        tools, guard = self.tools(role), protect(role.name)

        async def think(state):
            model = Model(role=role).bind_tools(await guard.ausable(tools))
            return {"messages": [await model.ainvoke(state["messages"])]}

        graph = StateGraph(MessagesState).add_node(think).add_node("tools", guard.tool_node(tools))
        graph.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
        return graph.compile()


class TestLangChain(Scenario):
    Driver = Driver


class TestLangChainSync(Scenario):
    Driver = SyncDriver


class TestLangGraph(Scenario):
    Driver = GraphDriver


def test_resumes_in_a_new_process(provider, tmp_path):  # noqa: F811
    resumes_in_a_new_process(__name__, provider, tmp_path)


@pytest.mark.parametrize("spawned", [False, True])
def test_a_sub_agents_approval_interrupts_its_lead(authority, tmp_path, spawned):
    lead = authority.lead(f"nested-{spawned:d}", {"tools": {"host/*": {}, **PAYER["tools"]}})
    desk, driver = Desk(), Driver(tmp_path)
    payer = Role("worker", [Use("pay", {"amount": 5})], desk.tools)
    spawn = Use("spawn_agent", {"name": "worker", "task": "pay", "tools": ["host/pay"]})
    agent = driver.build(Role("planner", [spawn if spawned else Consult("worker")], [], [payer], spawns=(lead, payer)))

    def step(go):
        with mandat.Team(lead, {"planner": lead, "worker": PAYER}, resume="thread-1"):
            return asyncio.run(go(agent))

    assert step(driver.run) == PAUSED
    [request] = authority.approvals()
    authority.approve(request["id"])
    assert step(driver.resume) == "planner is done"
    assert desk.effects == [("worker", "pay", 5)]


def run(lead, tools, limits, *turns, terms=None):
    role = Role("a", list(turns))
    agent = create_agent(Model(role=role), tools, middleware=[protect("a")])
    with mandat.Team(lead, {"a": {"tools": limits}}, tools=terms):
        agent.invoke(GO)
    return role


def test_aliases_and_validators_count_and_injected_arguments_do_not(lead):
    class Search(BaseModel):
        size: int = Field(alias="kilobytes")
        state: Annotated[dict, InjectedState]

        @field_validator("size")
        @classmethod
        def in_bytes(cls, size):
            return size * 1000

    @tool(args_schema=Search)
    def search(size, state, config: RunnableConfig) -> str:
        """Search."""
        return f"got {size} with {len(state['messages'])} messages and {type(config).__name__}"

    turns = [Use("search", {"kilobytes": size}) for size in (3, 2)]
    heard = run(lead, [search], {"host/search": {"args": {"size": {"max": 2000}}}}, *turns).heard
    assert "got 2000 with 4 messages and dict" in heard
    assert "got 3000" not in heard


def test_every_kind_of_tool_is_checked(lead):
    class Own(BaseTool):
        name: str = "own"
        description: str = "A subclass."

        def _run(self, text: str = "default"):
            return "ran " + text

        def invoke(self, call, *_, **__):
            return ToolMessage("ran " + call["args"]["text"], tool_call_id=call["id"])

    schema = {"type": "object", "properties": {"text": {"type": "string", "default": "default"}}}
    tools = [
        Own(),
        Tool("simple", lambda text: "ran " + text, "One string."),
        StructuredTool(name="raw", description="JSON.", args_schema=schema, func=lambda text="default": "ran " + text),
    ]
    names = {"own": "text", "simple": "tool_input", "raw": "text"}
    limits = {f"host/{name}": {"args": {key: {"prefix": "good"}}} for name, key in names.items()}
    turns = [Use(name, {key: f"{text} {name}"}) for name, key in names.items() for text in ("good", "bad")]
    heard = run(lead, tools, limits, [*turns, Use("raw")]).heard
    assert sorted(line for line in heard.splitlines() if line.startswith("ran")) == sorted(
        f"ran good {n}" for n in names
    )


def test_a_hosted_tool_must_be_accepted(lead):
    hosted, accepted = [{"type": "web_search"}], {"web_search": {"hosted": True}}
    with pytest.raises(mandat.Refused, match="provider"):
        run(lead, hosted, ["host/*"])
    assert run(lead, hosted, ["host/*"], terms=accepted).shown == [{"web_search"}]
    assert run(lead, hosted, ["host/other"], terms=accepted).shown == [set()]


def test_a_graph_may_have_plain_functions_as_tools(lead):
    tools = Desk().tools
    with mandat.Team(lead, {"a": {"tools": ["host/read_note"]}}):
        assert protect("a").usable(tools) == tools[:1]


@pytest.mark.parametrize("invoke", [lambda agent: agent.invoke(GO), lambda agent: asyncio.run(agent.ainvoke(GO))])
def test_middleware_that_retries_a_model_does_not_swallow_a_stop(authority, lead, invoke):
    desk, middleware = Desk(), [ModelRetryMiddleware(), protect("a")]
    desk.meanwhile = lambda: authority.revoke(lead)
    agent = create_agent(Model(role=Role("a", [Use("write_note", {"path": "/1"})])), desk.tools, middleware=middleware)
    with mandat.Team(lead, {"a": {}}), pytest.raises(mandat.Stopped) as stop:
        invoke(agent)
    assert pickle.loads(pickle.dumps(stop.value)).reason == "revoked"  # noqa: S301


def test_a_stop_is_heard_while_tools_fill_the_loops_threads(authority, lead):
    began, over = [], threading.Event()

    def work() -> str:
        """Hold a thread."""
        began.append(True)
        authority.revoke(lead)
        return str(over.wait(20))

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        with pytest.raises(mandat.Stopped):
            await agent.ainvoke(GO)
        over.set()

    agent = create_agent(Model(role=Role("a", [[Use("work"), Use("work")]])), [work], middleware=[protect("a")])
    with mandat.Team(lead, {"a": {}}):
        asyncio.run(main())
    assert began == [True]


def test_the_example(authority):
    folder = Path(__file__).parents[3] / "examples" / "langchain"
    env = {
        "PATH": str(Path(os.environ["MANDAT_BINARY"]).parent),
        "PYTHONPATH": str(Path(mandat.__file__).parents[1]),
        "MANDAT_DATA": str(authority.folder / "data"),
    }
    credential = authority.add_lead("example", (folder / "grant.yaml").read_text())
    output = subprocess.check_output([sys.executable, folder / "main.py", credential], env=env, text=True)
    assert f"$ python main.py lead.json\n{output}```" in (folder.parents[1] / "docs" / "frameworks.md").read_text()
