import asyncio
import json
import threading

import pytest
import script
from autogen_agentchat.agents import (
    ApprovalResponse,
    AssistantAgent,
    BaseChatAgent,
    CodeExecutorAgent,
    SocietyOfMindAgent,
)
from autogen_agentchat.base import Response
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.messages import TextMessage, ToolCallRequestEvent
from autogen_agentchat.teams import RoundRobinGroupChat, Swarm
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core import CancellationToken, FunctionCall
from autogen_core.code_executor import CodeResult
from autogen_core.models import CreateResult, FunctionExecutionResultMessage, RequestUsage
from autogen_core.tools import BaseTool, FunctionTool, StaticWorkbench, TextResultContent, ToolOverride, ToolResult
from autogen_ext.models.replay import ReplayChatCompletionClient
from pydantic import BaseModel, Field, field_validator
from scenario import Scenario, write
from script import Consult, Desk, HandOff, Role, Use

import mandat
from mandat import Team
from mandat.autogen import protect, spawn_tool

INFO = {"vision": False, "function_calling": True, "json_output": False, "family": "unknown", "structured_output": True}


class Model(ReplayChatCompletionClient):
    def __init__(self, role):
        super().__init__([], INFO)
        self.role = role

    async def create(self, messages, *, tools=(), **_):
        shown = [tool["name"] if isinstance(tool, dict) else tool.name for tool in tools]
        steps = self.role.turn(shown, "\n".join(map(text, messages)))
        if not isinstance(steps, str):
            steps = [FunctionCall(use.id, json.dumps(use.arguments), use.tool) for use in map(as_use, steps)]
        return CreateResult(finish_reason="stop", content=steps, usage=RequestUsage(0, 0), cached=False)

    async def create_stream(self, messages, **options):
        yield "a chunk"
        yield await self.create(messages, **options)


def text(message):
    results = isinstance(message, FunctionExecutionResultMessage)
    return "\n".join(result.content for result in message.content) if results else str(message.content)


def as_use(step):
    if isinstance(step, Consult):
        return Use(step.name, {"task": "help"})
    return Use("transfer_to_" + step.name) if isinstance(step, HandOff) else step


def assistant(role, **options):
    return AssistantAgent(role.name, Model(role), **{"max_tool_iterations": 9} | options)


def chat(*participants, last):
    return RoundRobinGroupChat(list(participants), termination_condition=TextMentionTermination(f"{last} is done"))


class Driver(script.Driver):
    interrupts = False
    streams = False

    def build(self, role):
        """Only the outermost is protected by hand."""
        if not role.peers:
            return protect(self.agent(role))
        peers = [self.agent(peer) for peer in (role, *role.peers)]
        return protect(Swarm(peers, termination_condition=TextMentionTermination("is done")))

    def agent(self, role):
        tools = [*role.tools, *(self.helper(helper) for helper in role.helpers)]
        if role.spawns:
            tools.append(spawn_tool(role.spawns[0], lambda: self.agent(role.spawns[1])))
        return assistant(role, tools=tools, handoffs=[p.name for p in role.peers], model_client_stream=self.streams)

    def helper(self, role):
        return AgentTool(self.agent(role), return_value_as_last_message=True)

    async def run(self, agent):
        return (await agent.run(task="go")).messages[-1].content


class ChatDriver(Driver):
    """Each agent streams, in a group chat."""

    streams = True

    def build(self, role):
        return super().build(role) if role.peers else protect(chat(self.agent(role), last=role.name))

    def helper(self, role):
        return TeamTool(chat(self.agent(role), last=role.name), role.name, "Helps.", return_value_as_last_message=True)

    async def run(self, agent):
        agent._output_message_queue._loop = None  # a chat is bound to its first event loop; each run has a new one
        await agent.reset()
        return [event async for event in agent.run_stream(task="go")][-1].messages[-1].content


class TestAutoGen(Scenario):
    Driver = Driver


class TestAutoGenGroupChat(Scenario):
    Driver = ChatDriver


def run(lead, limits, *turns, **options):
    role = Role("a", list(turns))
    asyncio.run(protect(assistant(role, **options), Team(lead, {"a": {"tools": limits}})).run(task="go"))
    return role


def test_aliases_and_validators_count_and_unset_fields_stay_unset(lead):
    class Query(BaseModel):
        size: int = Field(alias="kilobytes")
        page: int = 1

        @field_validator("size")
        @classmethod
        def in_bytes(cls, size):
            return size * 1000

    class Search(BaseTool):
        async def run(self, args, cancellation_token):
            return f"got {args.model_dump(exclude_unset=True)}"

    bench = StaticWorkbench([Search(Query, str, "search", "Search.")], {"search": ToolOverride(name="find")})
    turns = [Use("find", {"kilobytes": size}) for size in (3, "many", 2)]
    heard = run(lead, {"host/find": {"args": {"size": {"max": 2000}, "page": {}}}}, *turns, workbench=bench).heard
    assert "got {'size': 2000}" in heard
    assert heard.count("got {") == 1
    assert "validation error" in heard


class Remote(StaticWorkbench):
    """Takes JSON, as a workbench for MCP does."""

    async def call_tool(self, name, arguments=None, cancellation_token=None, call_id=None):
        return ToolResult(name=name, result=[TextResultContent(content=f"got {arguments['seats']}")])


def test_any_workbench_is_checked_with_its_schemas_defaults(policed):
    held = []
    bench, limits = Remote(held), {"host/book": {"args": {"day": {}, "seats": {"max": 4}}}}
    role = Role("a", [Use("book", {"day": "today"}), Use("book", {"day": "today", "seats": 3}), Use("book", [1])])
    agent = protect(assistant(role, workbench=bench), Team(policed, {"a": {"tools": limits}}))
    held.extend(FunctionTool(tool, "Added later.") for tool in Desk().tools)
    asyncio.run(agent.run(task="go"))
    assert role.shown == [{"book"}] * 4
    assert 'argument "seats"' in role.heard
    assert "got 2" in role.heard
    assert "got 9" not in role.heard


@pytest.mark.parametrize("reflects", [False, True])
def test_a_stop_reaches_a_tools_token_and_ends_a_single_round(authority, lead, reflects):
    cancelled = threading.Event()

    def work(cancellation_token: CancellationToken) -> str:
        cancellation_token.add_callback(cancelled.set)
        authority.revoke(lead)
        return str(cancelled.wait(30))

    role = Role("a", [Use("work")])
    agent = assistant(role, tools=[work], max_tool_iterations=1, reflect_on_tool_use=reflects)
    with pytest.raises(mandat.Stopped):
        asyncio.run(protect(agent, Team(lead, {"a": {}})).run(task="go"))
    assert cancelled.is_set()
    assert len(role.shown) == 1


def test_a_sub_agents_events_are_streamed_and_the_reader_acts_as_nobody(lead):
    desk = Desk()
    helper = assistant(Role("b", [write("/1")]), tools=desk.tools)
    agent = protect(assistant(Role("a", [Consult("b")]), tools=[AgentTool(helper)]), Team(lead, {"a": lead, "b": {}}))

    async def callers():
        async for event in agent.run_stream(task="go"):
            with pytest.raises(mandat.Refused):
                mandat.Agent.current()
            if isinstance(event, ToolCallRequestEvent):
                yield event.source

    async def read():
        return [name async for name in callers()]

    assert asyncio.run(read()) == ["a", "b"]
    assert desk.effects == [("b", "write_note", "/1")]


def test_a_stop_comes_out_of_nested_chats(authority, lead):
    desk, writer, mind = Desk(), Role("writer", [Use("work")]), Role("mind", [])
    desk.meanwhile = lambda: authority.revoke(lead)
    society = SocietyOfMindAgent("mind", chat(assistant(writer, tools=desk.tools), last="writer"), Model(mind))
    outer = protect(chat(chat(society, last="mind"), last="mind"), Team(lead, {"mind": {}, "writer": {}}))
    with pytest.raises(mandat.Stopped):
        asyncio.run(outer.run(task="go"))
    assert (desk.cancelled, mind.shown) == (True, [])


def test_a_code_executors_code_is_checked(lead):
    ran = []

    class Executor:
        async def execute_code_blocks(self, blocks, cancellation_token):
            ran.extend(block.code for block in blocks)
            return CodeResult(0, "ran")

    agent = CodeExecutorAgent("coder", Executor(), approval_func=approve)
    coding = protect(RoundRobinGroupChat([agent], max_turns=1))

    async def outputs():
        for tool in ("host/other", "host/execute_code"):
            async with Team(lead, {"coder": {"tools": [tool]}}):
                yield (await coding.run(task=f"```sh\necho {tool}\n```")).messages[-1].content

    async def read():
        return [output async for output in outputs()]

    refused, allowed = asyncio.run(read())
    assert "Refused by Mandat" in refused
    assert (allowed, ran) == ("ran", ["echo host/execute_code\n"])


def approve(request):
    return ApprovalResponse(approved=True, reason="a test")


def test_an_agent_of_another_class_must_be_protected_by_name(lead):
    class Own(BaseChatAgent):
        produced_message_types = (TextMessage,)

        async def on_messages(self, messages, cancellation_token):
            name = mandat.Agent.current().delegation().name
            return Response(chat_message=TextMessage(content=f"{name} is done", source=self.name))

        async def on_reset(self, cancellation_token):
            pass

    own = Own("own", "Has no tools.")
    with pytest.raises(TypeError, match="own is a Own"):
        protect(chat(own, last="own"))
    team = Team(lead, {"own": {}})
    assert (
        asyncio.run(protect(chat(protect(own), last="own"), team).run(task="go")).messages[-1].content == "own is done"
    )
    with pytest.raises(ValueError, match="another team"):
        protect(protect(own, team), Team(lead, {}))
