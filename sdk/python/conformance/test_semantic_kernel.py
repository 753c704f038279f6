import asyncio
import json
import sys
from typing import Annotated, ClassVar

import httpx
import pytest
import script
from pydantic import BaseModel, Field, field_validator
from scenario import Scenario
from script import Consult, Desk, HandOff, Role, Use
from semantic_kernel import Kernel
from semantic_kernel.agents import (
    ChatCompletionAgent,
    HandoffOrchestration,
    OrchestrationHandoffs,
    SequentialOrchestration,
)
from semantic_kernel.agents.runtime import InProcessRuntime
from semantic_kernel.connectors.ai import FunctionChoiceBehavior, PromptExecutionSettings
from semantic_kernel.connectors.ai.chat_completion_client_base import ChatCompletionClientBase
from semantic_kernel.connectors.mcp import MCPStdioPlugin
from semantic_kernel.connectors.openapi_plugin import OpenAPIFunctionExecutionParameters
from semantic_kernel.contents import ChatMessageContent, FunctionCallContent, StreamingChatMessageContent
from semantic_kernel.functions import KernelArguments, KernelPlugin, kernel_function

import mandat
from mandat import Team
from mandat.semantic_kernel import protect, spawn_tool


class Model(ChatCompletionClientBase):
    SUPPORTS_FUNCTION_CALLING: ClassVar[bool] = True
    ai_model_id: str = "scripted"
    role: object

    def _update_function_choice_settings_callback(self):
        return lambda choice, settings, _: settings.extension_data.update(shown=choice.available_functions)

    def items(self, history, settings):
        shown = {f.name: f.fully_qualified_name for f in settings.extension_data.get("shown", [])}
        steps = self.role.turn(shown, "\n".join(str(item) for message in history for item in message.items))
        if isinstance(steps, str):
            return {"content": steps}
        calls = [(use, shown.get(use.tool, use.tool)) for use in map(as_use, steps)]
        return {"items": [FunctionCallContent(id=u.id, name=n, arguments=json.dumps(u.arguments)) for u, n in calls]}

    async def _inner_get_chat_message_contents(self, history, settings):
        return [ChatMessageContent(role="assistant", **self.items(history, settings))]

    async def _inner_get_streaming_chat_message_contents(self, history, settings, attempt=0):
        yield [StreamingChatMessageContent(role="assistant", choice_index=0, **self.items(history, settings))]


def as_use(step):
    if isinstance(step, Consult):
        return Use(step.name, {"messages": "help"})
    return Use("transfer_to_" + step.name) if isinstance(step, HandOff) else step


def plugin(tools, name="host"):
    made = KernelPlugin(name, functions=[kernel_function(tool) for tool in tools])
    for parameter in made["book"].parameters if "book" in made else ():
        parameter.type_object = None  # the kernel cannot parse a date, and would make "None" of a null
    return made


def agent_for(role, *plugins, **options):
    plugins = [plugin(role.tools), *map(agent_for, role.helpers), *plugins]
    if role.spawns:
        plugins.append(spawn_tool(role.spawns[0], agent_for(role.spawns[1])))
    return ChatCompletionAgent(name=role.name, service=Model(role=role), plugins=plugins, **options)


class Driver(script.Driver):
    """Only the outermost object is passed to `protect`."""

    interrupts = converts = False

    def build(self, role):
        if not role.peers:
            return protect(agent_for(role))
        roles, handoffs = [role, *role.peers], OrchestrationHandoffs()
        for source in roles:
            handoffs.add_many(source.name, [peer.name for peer in source.peers])
        self.said = []
        return protect(
            HandoffOrchestration([*map(agent_for, roles)], handoffs, agent_response_callback=self.said.append)
        )

    async def run(self, agent):
        if isinstance(agent, ChatCompletionAgent):
            return await self.ask(agent)
        runtime = InProcessRuntime()
        runtime.start()
        try:
            await (await agent.invoke("go", runtime)).get(60)
        finally:
            await runtime.stop_when_idle()
        return self.said[-1].content

    async def ask(self, agent):
        return str(await agent.get_response("go"))


class StreamDriver(Driver):
    hands_off = False  # an orchestration always streams

    async def ask(self, agent):
        return "".join([str(item) async for item in agent.invoke_stream("go")])


class TestSemanticKernel(Scenario):
    Driver = Driver


class TestSemanticKernelStream(Scenario):
    Driver = StreamDriver


UNSEEN = {"include_in_function_choices": False}


def run(lead, limits, agent, **options):
    async def collect():
        return [item async for item in protect(agent).invoke("go", **options)]

    with Team(lead, {agent.name: {"tools": limits}}):
        asyncio.run(collect())


def test_agents_that_share_a_kernel_have_their_own_grants(lead):
    desk = Desk()
    kernel = Kernel(plugins=[plugin(desk.tools, "Desk")])
    turn = [Use("Desk-read_note", {"path": "/1"}), Use("Desk-write_note", {"path": "/1"})]
    roles = [Role("reader", [turn]), Role("writer", [turn])]
    team = Team(lead, {"reader": {"tools": ["host/Desk-read_note"]}, "writer": {"tools": ["host/Desk-write_note"]}})

    async def ask(role):
        service = Model(role=role, service_id=role.name)
        arguments = KernelArguments(PromptExecutionSettings(service_id=role.name))
        agent = ChatCompletionAgent(name=role.name, kernel=kernel, service=service, arguments=arguments)
        await protect(agent, team).get_response("go")

    async def both():
        await asyncio.gather(*map(ask, roles))

    asyncio.run(both())
    team.close()
    assert sorted(desk.effects) == [("reader", "read_note", "/1"), ("writer", "write_note", "/1")]
    assert [role.shown[0] for role in roles] == [{"read_note"}, {"write_note"}]
    assert "Refused by Mandat" in roles[0].heard
    assert not kernel.function_invocation_filters


def test_validators_and_filters_count_and_injected_arguments_do_not(lead):
    class Query(BaseModel):
        size: int = Field(alias="kilobytes")

        @field_validator("size")
        @classmethod
        def in_bytes(cls, size):
            return size * 1000

    def search(query: Query, kernel: Annotated[Kernel, UNSEEN], user: Annotated[str, UNSEEN]) -> str:
        return f"got {query.size} for {user} from a {type(kernel).__name__}"

    async def double(context, next):
        context.arguments["query"] = {"kilobytes": 2 * context.arguments["query"]["kilobytes"]}
        await next(context)

    sent = [{"query": {"kilobytes": 2}}, {"query": {"kilobytes": 1}}, {"query": {"kilobytes": 1}, "user": "root"}]
    role = Role("a", [Use("search", arguments) for arguments in sent], [search])
    agent = protect(agent_for(role))
    agent.kernel.add_filter("function_invocation", double)
    limits = {"args": {"query": {"equals": {"size": 2000}}, "user": {"absent": True}}}
    run(lead, {"host/search": limits}, agent, arguments=KernelArguments(user="ann"))
    assert [line for line in role.heard.splitlines() if line.startswith("got")] == ["got 2000 for ann from a Kernel"]


def test_what_a_tool_invokes_on_its_kernel_is_checked(lead):
    async def relay(path: str, kernel: Annotated[Kernel, UNSEEN]) -> str:
        await kernel.get_function("host", "write_note").invoke(kernel, path=path)
        return "relayed"

    desk = Desk()
    role = Role("a", [Use("relay", {"path": "/1"})], [relay, *desk.tools])
    run(lead, ["host/relay"], agent_for(role))
    assert "inside relay" in role.heard
    assert "relayed" not in role.heard
    assert not desk.effects


def test_the_users_choice_of_functions_holds(lead):
    role = Role("a", [], Desk().tools)
    choice = FunctionChoiceBehavior.Auto(filters={"included_functions": ["host-pay", "host-book"]})
    run(lead, ["host/pay", "host/work"], agent_for(role, function_choice_behavior=choice))
    assert role.shown == [{"pay"}]


def test_a_prompt_function_is_checked(lead):
    role = Role("a", [[Use("poem", {"topic": "bad"}), Use("poem", {"topic": "good"})]])
    poet, agent = Role("poet", []), protect(agent_for(role))
    agent.kernel.add_service(Model(role=poet, service_id="poet"))
    settings = PromptExecutionSettings(service_id="poet")
    agent.kernel.add_function("Art", function_name="poem", prompt="On {{$topic}}", prompt_execution_settings=settings)
    run(lead, {"host/Art-poem": {"args": {"topic": {"prefix": "good"}}}}, agent)
    assert (len(poet.shown), poet.heard) == (1, "On good")


SERVER = """
from mcp.server.fastmcp import FastMCP
server = FastMCP()
@server.tool()
def fetch(rows: int = 100) -> str:
    return f"fetched {rows}"
server.run()
"""


def test_an_mcp_tool_is_checked_with_its_defaults(lead):
    role = Role("a", [Use("fetch"), Use("fetch", {"rows": 3})])

    async def ask():
        async with MCPStdioPlugin("db", sys.executable, args=["-c", SERVER]) as server:
            await protect(agent_for(role, server)).get_response("go")

    with Team(lead, {"a": {"tools": {"host/db-fetch": {"args": {"rows": {"max": 5}}}}}}):
        asyncio.run(ask())
    assert "fetched 3" in role.heard
    assert "fetched 100" not in role.heard


def test_a_stop_ends_an_orchestration(authority, lead, tmp_path):
    desk, driver = Desk(), Driver(tmp_path)
    clerk = Role("clerk", [Use("work")], desk.tools)
    orchestration = driver.build(Role("desk", [HandOff("clerk")], peers=[clerk]))
    with Team(lead, {"desk": {"tools": ["host/pay"]}, "clerk": {}}) as team:
        desk.meanwhile = lambda: authority.revoke(team.agent("clerk"))
        with pytest.raises(mandat.Stopped):
            asyncio.run(driver.run(orchestration))
    assert (len(clerk.shown), desk.cancelled) == (1, True)


def test_a_stop_ends_a_run_whose_model_calls_no_real_function(authority, lead):
    role = Role("a", [Use("nothing"), Use("nothing")])
    turn = role.turn
    role.turn = lambda *seen: (authority.revoke(lead), turn(*seen))[1]
    with pytest.raises(mandat.Stopped):
        run(lead, ["host/*"], agent_for(role))
    assert len(role.shown) == 1


def test_an_openapi_function_sends_only_what_was_checked(lead):
    sent = []
    parameters = [{"name": name, "in": "query", "schema": {"type": "string"}} for name in ("q", "page")]
    operation = {"operationId": "find", "parameters": parameters, "responses": {"200": {"description": "ok"}}}
    spec = {"openapi": "3.0.0", "servers": [{"url": "https://127.0.0.1"}], "paths": {"/find": {"get": operation}}}
    client = httpx.AsyncClient(transport=httpx.MockTransport(lambda r: sent.append(r.url.query) or httpx.Response(200)))
    only_the_mock = {"server_url_validation_allowed_base_urls": ["https://127.0.0.1"]}
    settings = OpenAPIFunctionExecutionParameters(http_client=client, **only_the_mock)
    api = KernelPlugin.from_openapi("api", openapi_parsed_spec=spec, execution_settings=settings)
    role = Role("a", [Use("find", {"q": "bad"}), Use("find", {"q": "good"})])
    run(lead, {"host/api-find": {"args": {"q": {"prefix": "good"}}}}, agent_for(role, api))
    assert sent == [b"q=good"], role.heard


def test_an_orchestration_runs_under_its_callers_team_in_a_shared_runtime(lead):
    desk = Desk()
    payer = Role("payer", [Use("pay", {"amount": 5})], desk.tools)
    orchestration = protect(SequentialOrchestration([agent_for(payer)]))

    async def run(runtime):
        payer.shown.clear()
        await (await orchestration.invoke("go", runtime)).get(60)

    async def main():
        runtime = InProcessRuntime()
        async with Team(lead, {"payer": lead.root("alice")}):
            runtime.start()
            await run(runtime)
            async with Team(lead, {"payer": lead.root("bob")}):
                await run(runtime)
        with pytest.raises(mandat.Refused, match="no team"):
            await run(runtime)
        await runtime.stop_when_idle()

    asyncio.run(main())
    assert desk.effects == [("alice", "pay", 5), ("bob", "pay", 5)]
