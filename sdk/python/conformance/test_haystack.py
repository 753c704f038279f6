import pytest
import script
from haystack import Pipeline, component
from haystack.components.agents import Agent, State
from haystack.dataclasses import ChatMessage, StreamingChunk, ToolCall
from haystack.hooks import hook
from haystack.hooks.human_in_the_loop import (
    AlwaysAskPolicy,
    BlockingConfirmationStrategy,
    ConfirmationHook,
    ConfirmationUIResult,
)
from haystack.tools import AgentTool, ComponentTool, PipelineTool, SearchableToolset, Tool, create_tool_from_function
from haystack.tools.errors import ToolInvocationError
from pydantic import BaseModel, Field, field_validator
from scenario import Scenario, read, write
from script import Consult, Desk, Role, Use

import mandat
from mandat import Team
from mandat.haystack import protect, spawn_tool

GO = [ChatMessage.from_user("go")]


@component
class Model:
    def __init__(self, role=None, tools=None):
        self.role, self.tools = role, tools

    @component.output_types(replies=list[ChatMessage])
    def run(self, messages, tools=None, streaming_callback=None):
        heard = "\n".join(str(m.tool_call_result.result if m.tool_call_result else m.text or "") for m in messages)
        steps = self.role.turn([tool.name for tool in tools or ()], heard)
        if isinstance(steps, str):
            return {"replies": [ChatMessage.from_assistant(steps)]}
        calls = [ToolCall(use.tool, use.arguments, use.id) for use in map(as_use, steps)]
        return {"replies": [ChatMessage.from_assistant(tool_calls=calls)]}


def as_use(step):
    return Use(step.name, {"messages": [{"role": "user", "content": "help"}]}) if isinstance(step, Consult) else step


def as_tools(functions):
    return [create_tool_from_function(function) for function in functions]


class Driver(script.Driver):
    interrupts = hands_off = converts = False

    def build(self, role):
        helpers = [AgentTool(self.build(helper), name=helper.name, description="Helps.") for helper in role.helpers]
        spawns = [spawn_tool(role.spawns[0], self.build(role.spawns[1]))] if role.spawns else []
        return protect(Agent(chat_generator=Model(role), tools=[*as_tools(role.tools), *helpers, *spawns]), role.name)

    async def run(self, agent):
        return (await agent.run_async(GO))["last_message"].text


class SyncDriver(Driver):
    """It streams, too."""

    cancels = False

    async def run(self, agent):
        def show(chunk: StreamingChunk) -> None:
            pass

        return agent.run(GO, streaming_callback=show)["last_message"].text


class TestHaystack(Scenario):
    Driver = Driver


class TestHaystackSync(Scenario):
    Driver = SyncDriver


def run(lead, tools, limits, *turns, inputs=None, **options):
    role = Role("a", list(turns))
    agent = protect(Agent(chat_generator=Model(role), **options), "a", Team(lead, {"a": {"tools": limits}}))
    agent.run(GO, tools=tools, **inputs or {})
    return role


def test_a_components_aliases_and_validators_count(lead):
    class Query(BaseModel):
        size: int = Field(alias="kilobytes")

        @field_validator("size")
        @classmethod
        def in_bytes(cls, size):
            return size * 1000

    @component
    class Search:
        @component.output_types(found=str)
        def run(self, query: Query, pages: int = 5):
            return {"found": f"got {query.size} in {pages!r}"}

    limits = {"host/search": {"args": {"query": {"one_of": [{"size": 2000}]}, "pages": {"max": 2}}}}
    asked = [(3, {"pages": 1}), ("many", {}), (2, {}), (2, {"pages": "1"})]
    turns = [Use("search", {"query": {"kilobytes": size}, **more}) for size, more in asked]
    heard = run(lead, [ComponentTool(Search())], limits, *turns).heard
    assert "got 2000 in 1" in heard
    assert (heard.count("Refused by Mandat"), heard.count("do not fit")) == (2, 1)


def test_injected_arguments_are_not_checked_and_not_the_models_to_set(lead):
    def search(text: str, user: str, state: State) -> str:
        return f"{user} got {text} in step {state.get('step_count')}"

    tools = [create_tool_from_function(search, inputs_from_state={"user": "user"})]
    turns = [Use("search", {"text": "x"}), Use("search", {"text": "y", "user": "mallory"})]
    limits, schema = {"host/search": {"args": {"text": {}}}}, {"user": {"type": str}}
    heard = run(lead, tools, limits, *turns, inputs={"user": "alice"}, state_schema=schema).heard
    assert "alice got x in step 0\n\nalice got y in step 1" in heard


def test_a_tool_with_only_a_schema_is_checked_with_its_defaults(lead):
    schema = {"type": "object", "properties": {"text": {"type": "string", "default": "default"}}}
    tools = [Tool("raw", "JSON.", schema, lambda **arguments: f"ran {arguments}")]
    limits = {"host/raw": {"args": {"text": {"prefix": "good"}}}}
    heard = run(lead, tools, limits, Use("raw"), Use("raw", {"text": "good"})).heard
    assert [line for line in heard.splitlines() if line.startswith("ran")] == ["ran {'text': 'good'}"]


def test_tools_that_a_toolset_finds_later_are_checked(lead):
    desk = Desk(cancels=False)
    toolset = SearchableToolset(as_tools(desk.tools), search_threshold=2)
    limits = {"host/search_tools": {}, "host/read_note": {"args": {"path": {"path_under": ["/notes"]}}}}
    turns = [Use("search_tools", {"tool_keywords": "note"}), [read("/private"), read("/notes/1"), write("/2")]]
    assert run(lead, toolset, limits, *turns).shown[1] == {"search_tools", "read_note"}
    assert desk.effects == [("a", "read_note", "/notes/1")]


def test_the_users_hooks_run_and_what_they_leave_is_checked(lead):
    class Person:
        def get_user_confirmation(self, tool_name, tool_description, tool_params):
            answers = {"/notes/no": ("reject", None), "/notes/edit": ("modify", {"path": "/private"})}
            action, edited = answers.get(tool_params["path"], ("confirm", None))
            return ConfirmationUIResult(action=action, new_tool_params=edited)

    @hook
    def relist(state: State) -> None:
        state.set("tools", list(state.data["tools"]))

    desk, limits = Desk(cancels=False), {"host/read_note": {"args": {"path": {"path_under": ["/notes"]}}}}
    strategy = BlockingConfirmationStrategy(confirmation_policy=AlwaysAskPolicy(), confirmation_ui=Person())
    hooks = {"before_llm": [relist], "before_tool": [ConfirmationHook({"read_note": strategy})]}
    turns = [read(path) for path in ("/notes/no", "/notes/edit", "/private", "/notes/yes")]
    run(lead, as_tools(desk.tools), limits, *turns, hooks=hooks)
    assert desk.effects == [("a", "read_note", "/notes/yes")]


def test_a_denial_is_a_failed_call(lead):
    tools, limits = as_tools(Desk(cancels=False).tools), {"host/read_note": {"args": {"path": {"prefix": "/notes"}}}}
    assert len(run(lead, tools, limits, read("/private"), exit_conditions=["read_note", "text"]).shown) == 2
    with pytest.raises(ToolInvocationError, match="Refused by Mandat"):
        run(lead, tools, limits, read("/private"), raise_on_tool_invocation_failure=True)


def test_an_agent_in_a_pipeline_tool_must_be_protected_and_acts_as_itself(lead):
    desk, planner = Desk(cancels=False), Role("planner", [Consult("writer")])
    writer = Agent(chat_generator=Model(Role("writer", [write("/1")])), tools=as_tools(desk.tools))
    pipeline = Pipeline()
    pipeline.add_component("writer", writer)
    tool = PipelineTool(pipeline, name="writer", description="Writes.", input_mapping={"messages": ["writer.messages"]})
    team = Team(lead, {"planner": lead, "writer": {}})
    agent = protect(Agent(chat_generator=Model(planner), tools=[tool]), "planner", team)
    with pytest.raises(mandat.Refused, match="not protected"):
        agent.run(GO)
    assert not planner.shown
    protect(writer, "writer")
    agent.run(GO)
    assert desk.effects == [("writer", "write_note", "/1")]


def test_a_copied_or_loaded_agent_is_still_protected(lead):
    agent = protect(Agent(chat_generator=Model()), "a")
    pipeline = Pipeline()
    pipeline.add_component("agent", agent)
    loaded = Pipeline.loads(pipeline.dumps(), allowed_modules=["mandat.haystack", __name__]).get_component("agent")
    for other in (agent.clone(), loaded):
        with Team(lead, {}), pytest.raises(mandat.Refused, match="'a' has no entry"):
            other.run(GO)


def test_a_hosted_tool_must_be_accepted_and_granted(lead):
    role, accepted = Role("a", []), {"web_search": {"hosted": True}}
    agent = protect(Agent(chat_generator=Model(role, tools=[{"type": "web_search"}])), "a")
    with Team(lead, {"a": {}}), pytest.raises(mandat.Refused, match="provider"):
        agent.run(GO)
    with Team(lead, {"a": {"tools": ["host/other"]}}, tools=accepted), pytest.raises(mandat.Refused, match="may not"):
        agent.run(GO)
    with Team(lead, {"a": {}}, tools=accepted):
        agent.run(GO)
    assert len(role.shown) == 1
