import asyncio
import json
from datetime import date
from typing import Annotated

import pytest
import script
from pydantic import AfterValidator, BaseModel, Field, TypeAdapter
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    ExternalToolset,
    FunctionToolset,
    ModelMessagesTypeAdapter,
    ModelResponse,
    RunContext,
    TextPart,
    Tool,
    ToolCallPart,
    ToolDefinition,
    WebSearchTool,
)
from pydantic_ai.capabilities import AbstractCapability, NativeTool, Toolset
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.toolsets import CombinedToolset
from restart import provider, resumes_in_a_new_process  # noqa: F401
from scenario import PAYER, Scenario
from script import PAUSED, Consult, Desk, Role, Use

import mandat
from mandat.pydantic_ai import protect, spawn_tool

REQUESTS = TypeAdapter(DeferredToolRequests)


def model(role):
    def turn(messages, info):
        shown = [tool.name for tool in info.function_tools]
        shown += [tool.kind for tool in info.model_request_parameters.native_tools]
        heard = "\n".join(str(part.content) for m in messages for part in m.parts if hasattr(part, "content"))
        steps = role.turn(shown, heard)
        return steps if isinstance(steps, str) else [Use(s.name) if isinstance(s, Consult) else s for s in steps]

    async def respond(messages, info):
        if isinstance(steps := turn(messages, info), str):
            return ModelResponse([TextPart(steps)])
        return ModelResponse([ToolCallPart(use.tool, use.arguments, use.id) for use in steps])

    async def stream(messages, info):
        if isinstance(steps := turn(messages, info), str):
            yield steps
        else:
            yield {i: DeltaToolCall(u.tool, json.dumps(u.arguments), tool_call_id=u.id) for i, u in enumerate(steps)}

    return FunctionModel(respond, stream_function=stream)


class Driver(script.Driver):
    hands_off = False

    def build(self, role):
        tools = [*role.tools, *map(self.helper, role.helpers)]
        if role.spawns:
            lead, worker = role.spawns
            tools.append(spawn_tool(lead, self.worker(worker)))
        outputs = [str, DeferredToolRequests]
        return Agent(model(role), name=role.name, tools=tools, output_type=outputs, capabilities=[protect()])

    def worker(self, role):
        return self.build(role)

    def helper(self, role):
        agent = self.build(role)

        async def consult() -> str:
            return (await agent.run("help")).output

        return Tool(consult, name=role.name)

    async def run(self, agent):
        return self.outcome(*await self.invoke(agent, user_prompt="go"))

    async def resume(self, agent):
        history = ModelMessagesTypeAdapter.validate_json((self.folder / "messages").read_bytes())
        results = REQUESTS.validate_json((self.folder / "requests").read_bytes()).build_results(approve_all=True)
        return self.outcome(*await self.invoke(agent, message_history=history, deferred_tool_results=results))

    async def invoke(self, agent, **given):
        result = await agent.run(**given)
        return result.output, result.all_messages_json()

    def outcome(self, output, messages):
        if isinstance(output, str):
            return output
        (self.folder / "messages").write_bytes(messages)
        (self.folder / "requests").write_bytes(REQUESTS.dump_json(output))
        return PAUSED


class StreamDriver(Driver):
    def worker(self, role):
        """`spawn_tool` protects one that is not."""
        return Agent(model(role), name=role.name, tools=role.tools)

    async def invoke(self, agent, **given):
        async with agent.run_stream(**given) as result:
            return await result.get_output(), result.all_messages_json()


class TestPydanticAI(Scenario):
    Driver = Driver


class TestPydanticAIStreamed(Scenario):
    Driver = StreamDriver


def test_resumes_in_a_new_process(provider, tmp_path):  # noqa: F811
    resumes_in_a_new_process(__name__, provider, tmp_path)


def run(lead, limits, *turns, terms=None, capabilities=(), **options):
    role, team = Role("a", list(turns)), mandat.Team(lead, {"a": {"tools": limits}}, tools=terms)
    role.output = (
        Agent(model(role), name="a", capabilities=[protect(team), *capabilities]).run_sync("go", **options).output
    )
    return role


def test_validators_aliases_and_hooks_count_and_the_context_does_not(lead):
    def search(
        context: RunContext,
        size: Annotated[int, AfterValidator(lambda size: size * 1000), Field(alias="kilobytes")] = 9000,
        since: date = date(2027, 1, 1),
    ):
        return f"got {size} since {since:%Y}"

    class Doubling(AbstractCapability):
        async def before_tool_execute(self, ctx, *, args, **_):
            return {**args, "size": args["size"] * 2}

    limits = {"host/search": {"args": {"size": {"max": 2000}, "since": {}}}}
    turns = [Use("search"), *(Use("search", {"kilobytes": size}) for size in (2, 1))]
    heard = run(lead, limits, *turns, toolsets=[FunctionToolset([search])], capabilities=[Doubling()]).heard
    assert "got 2000 since 2027" in heard
    assert heard.count('argument "size"') == 2


def test_a_tools_lone_model_is_checked_under_its_parameters_name(lead):
    class Order(BaseModel):
        count: int = 9

    def place(order: Order):
        return f"placed {order.count}"

    limits = {"host/place": {"args": {"order": {"fields": {"count": {"max": 2}}}}}}
    heard = run(lead, limits, Use("place"), Use("place", {"count": 2}), toolsets=[FunctionToolset([place])]).heard
    assert "placed 2" in heard
    assert "placed 9" not in heard


def test_the_defaults_of_a_schema_that_nothing_validates_count(lead):
    schema = {"type": "object", "properties": {"count": {"type": "integer", "default": 9}}}
    place = Tool.from_schema(lambda count=9: f"placed {count}", "place", "Order.", schema)
    limits = {"host/place": {"args": {"count": {"max": 2, "optional": True}}}}
    heard = run(lead, limits, Use("place"), Use("place", {"count": 2}), toolsets=[FunctionToolset([place])]).heard
    assert "placed 2" in heard
    assert "placed 9" not in heard


def test_tools_from_anywhere_are_checked(lead):
    desk = Desk()
    notes = FunctionToolset(desk.tools)

    class Adding(AbstractCapability):
        def get_wrapper_toolset(self, toolset):
            return CombinedToolset([toolset, notes.prefixed("added")])

    names = ["run_read_note", "added_read_note", "brought_read_note"]
    limits = {f"host/{name}": {"args": {"path": {"prefix": "/good"}}} for name in names}
    turns = [[Use(name, {"path": path}) for name in names] for path in ("/bad", "/good")]
    hidden = [Use("run_pay", {"amount": 5}) for _ in range(3)]
    more = [Adding(), Toolset(lambda _: notes.prefixed("brought"))]
    role = run(lead, limits, *turns, *hidden, toolsets=[notes.prefixed("run")], capabilities=more)
    assert role.shown[0] == set(names)
    assert desk.effects == [("a", "read_note", "/good")] * 3


def test_a_search_finds_only_usable_tools(lead):
    desk = Desk()
    turns = [Use("search_tools", {"queries": ["note"]}), Use("read_note", {"path": "/1"})]
    role = run(lead, ["host/read_note"], *turns, toolsets=[FunctionToolset(desk.tools).defer_loading()])
    assert "write_note" not in role.heard
    assert desk.effects == [("a", "read_note", "/1")]


def test_tools_behind_a_gate_are_checked_under_their_own_names(lead):
    desk, limits = Desk(), {"host/read_note": {"args": {"path": {"prefix": "/good"}}}}
    gated = [Toolset(FunctionToolset(desk.tools), id="notes").with_authority("none")]
    first = run(lead, limits, capabilities=gated)
    [gate] = first.shown[0]
    assert ("read_note" in first.heard, "write_note" in first.heard) == (True, False)
    turns = [Use(gate, {"tool_name": "read_note", "args_json": json.dumps({"path": p})}) for p in ("/bad", "/good")]
    assert "Refused by Mandat" in run(lead, limits, *turns, capabilities=gated).heard
    assert desk.effects == [("a", "read_note", "/good")]


def test_an_external_call_is_checked_once_before_it_is_handed_out(lead, policed):
    schema = {"type": "object", "properties": {"seats": {"type": "integer"}}}
    role = Role("a", [Use("book", {"seats": seats}) for seats in (5, 3, 2)])
    toolsets, outputs = (
        [ExternalToolset([ToolDefinition(name="book", parameters_json_schema=schema)])],
        [str, DeferredToolRequests],
    )
    agent = Agent(model(role), name="a", toolsets=toolsets, output_type=outputs, capabilities=[protect()])
    with mandat.Team(policed, {"a": {"tools": {"host/book": {"args": {"seats": {"max": 4}}}}, "budget": {"calls": 2}}}):
        result = agent.run_sync("go")
        [call] = result.output.calls
        assert call.args == {"seats": 2}
        results = result.output.build_results(calls={call.tool_call_id: "booked"})
        agent.run_sync(message_history=result.all_messages(), deferred_tool_results=results)
    assert "policy changes the arguments" in role.heard
    assert role.heard.endswith("booked")


def test_an_output_function_is_checked_and_a_plain_output_is_not(lead):
    sent = []

    def send(to: str, text: str) -> str:
        sent.append(to)
        return "sent"

    limits = {"host/send": {"args": {"to": {"prefix": "good"}, "text": {}}}}
    turns = [Use("final_result", {"to": to, "text": "hello"}) for to in ("bad", "good")]
    role = run(lead, limits, *turns, output_type=send)
    assert (role.output, sent) == ("sent", ["good"])
    assert 'argument "to"' in role.heard
    assert run(lead, limits, Use("final_result", {"response": 7}), output_type=int).output == 7

    async def streamed():
        agent = Agent(model(Role("a", turns[1:])), name="a", output_type=send, capabilities=[protect()])
        async with agent.run_stream("go") as result:
            return [output async for output in result.stream_output()]

    with mandat.Team(lead, {"a": {"tools": limits, "budget": {"calls": 1}}}):
        assert asyncio.run(streamed()) == ["sent"]
    assert sent == ["good"] * 2


def test_the_users_approval_comes_first_and_is_not_an_approvers(authority, lead):
    desk = Desk()
    tools = [Tool(tool, requires_approval=True) for tool in desk.tools]
    agent = Agent(model(Role("a", [Use("pay", {"amount": 5})])), name="a", tools=tools, capabilities=[protect()])

    def go(last=None):
        given = {"user_prompt": "go"}
        if last:
            given = {"message_history": last.all_messages()}
            given["deferred_tool_results"] = last.output.build_results(approve_all=True)
        return agent.run_sync(**given, output_type=[str, DeferredToolRequests])

    with mandat.Team(lead, {"a": PAYER}):
        first = go()
        assert not authority.approvals()
        second = go(first)
        [told] = second.output.metadata.values()
        assert (told["agent"], told["tool"], desk.effects) == ("a", "pay", [])
        assert told["url"].endswith("/console/approvals/" + told["approval"])
        authority.approve(told["approval"])
        assert go(second).output == "a is done"
    assert desk.effects == [("a", "pay", 5)]


def test_a_run_that_cannot_pause_reads_of_the_approval(authority, lead):
    role = Role("a", [Use("pay", {"amount": 5})])
    with mandat.Team(lead, {"a": PAYER}):
        Agent(model(role), name="a", tools=Desk().tools, capabilities=[protect()]).run_sync("go")
        assert authority.approvals()[0]["id"] in role.heard


def test_a_hosted_tool_must_be_accepted(lead):
    hosted, accepted = [NativeTool(WebSearchTool())], {"web_search": {"hosted": True}}
    with pytest.raises(mandat.Refused, match="provider"):
        run(lead, ["host/*"], capabilities=hosted)
    assert run(lead, ["host/*"], terms=accepted, capabilities=hosted).shown == [{"web_search"}]
    assert run(lead, ["host/other"], terms=accepted, capabilities=hosted).shown == [set()]
