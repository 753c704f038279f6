import asyncio
import json
import re
import sys

import pytest
import script
from crewai import Agent, BaseLLM, CheckpointConfig, Crew, Process, Task
from crewai.events import crewai_event_bus
from crewai.mcp import MCPServerStdio
from crewai.tools import BaseTool, tool
from crewai.utilities.string_utils import sanitize_tool_name
from pydantic import BaseModel, Field, field_validator
from scenario import Scenario
from script import Consult, Desk, Role, Use

import mandat
from mandat import Team
from mandat.crewai import protect, spawn_tool

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:crewai")

ROLES = {}


class Model(BaseLLM):
    """It knows its role by a key, since CrewAI copies and serialises models."""

    native: bool = True

    def supports_function_calling(self):
        return self.native

    def call(self, messages, tools=None, *_, from_agent=None, **__):
        self._invoke_before_llm_call_hooks(messages, from_agent)  # as each provider does
        heard = "\n".join(str(message["content"]) for message in messages)
        described = re.findall(r"^Tool Name: (\w+)", str(messages[0]["content"]), re.MULTILINE)
        steps = ROLES[self.model].turn([t["function"]["name"] for t in tools] if tools else described, heard)
        if isinstance(steps, str):
            return steps if tools else f"Thought: done\nFinal Answer: {steps}"
        uses = [as_use(step) for step in steps]
        if tools:
            return [{"id": u.id, "function": {"name": u.tool, "arguments": json.dumps(u.arguments)}} for u in uses]
        [use] = uses
        return f"Thought: next\nAction: {use.tool}\nAction Input: {json.dumps(use.arguments)}"


def as_use(step):
    if isinstance(step, Consult):
        return Use("delegate_work_to_coworker", {"task": "help", "context": "", "coworker": step.name})
    return step


def model_for(role, native=True):
    ROLES[str(id(role))] = role
    if not native:  # the text format has one step in a turn
        role.turns = [step for turn in role.turns for step in (turn if isinstance(turn, list) else [turn])]
    return Model(model=str(id(role)), native=native)


def agent_for(role, native=True, **options):
    tools = [t if isinstance(t, BaseTool) else tool(t) for t in role.tools]
    if role.spawns:
        tools.append(spawn_tool(role.spawns[0], agent_for(role.spawns[1], native)))
    options.update(llm=model_for(role, native), tools=tools, allow_delegation=bool(role.helpers))
    return Agent(role=role.name, goal="work", backstory="none", **options)


def task_for(agent=None, **options):
    return Task(description="go", expected_output="an answer", agent=agent, **options)


def crew_for(role, native=True, **options):
    agents = [agent_for(each, native) for each in (role, *role.helpers)]
    return Crew(agents=agents, tasks=[task_for(agents[0])], **options)


class Driver(script.Driver):
    interrupts = hands_off = False
    native = True

    def build(self, role):
        return protect(crew_for(role, self.native, cache=True))

    async def run(self, crew):
        return str(await crew.akickoff())


class TextDriver(Driver):
    native = False

    async def run(self, crew):
        return str(await asyncio.to_thread(crew.kickoff))


class TestCrewAI(Scenario):
    Driver = Driver


class TestCrewAITextFormat(Scenario):
    Driver = TextDriver


def write(path):
    return Use("write_note", {"path": path})


UNDER_A = {"tools": {"host/write_note": {"args": {"path": {"path_under": ["/a"]}}}}}


def streamed(role):
    output = protect(crew_for(role, stream=True)).kickoff()
    return list(output), output.result


def by_task(role):
    agent = agent_for(role)
    task, agent.tools = task_for(agent, tools=agent.tools), []
    return protect(Crew(agents=[agent], tasks=[task])).kickoff()


def alone(role, **options):
    agent = protect(agent_for(role, **options))
    return Crew(agents=[agent], tasks=[task_for(agent)]).kickoff()


WAYS = {
    "an agent's kickoff": lambda role: protect(agent_for(role)).kickoff("go"),
    "an agent's akickoff": lambda role: asyncio.run(protect(agent_for(role)).akickoff("go")),
    "kickoff_for_each": lambda role: protect(crew_for(role)).kickoff_for_each([{}]),
    "a stream": streamed,
    "a task's tools": by_task,
    "a time limit": lambda role: alone(role, max_execution_time=60),
    "the last turn": lambda role: alone(role, max_iter=2),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_run_is_checked_and_stopped(authority, lead, way):
    desk = Desk()
    desk.meanwhile = lambda: authority.revoke(lead)
    role = Role("a", [write("/b/1"), write("/a/1"), write("/a/2")], desk.tools)
    with Team(lead, {"a": UNDER_A}), pytest.raises(mandat.Stopped):
        WAYS[way](role)
    assert (desk.effects, len(role.shown)) == ([("a", "write_note", "/a/1")], 2)


def test_the_manager_is_a_member_also_in_a_copy(lead):
    desk = Desk()
    writer, manager = Role("writer", [write("/b/1"), write("/a/1")], desk.tools), Role("", [Consult("writer")])
    team = Team(lead, {"Crew Manager": {"tools": ["host/delegate_work_to_coworker"]}, "writer": UNDER_A})
    crew = Crew(
        agents=[agent_for(writer)], tasks=[task_for()], process=Process.hierarchical, manager_llm=model_for(manager)
    )
    protect(crew, team).kickoff_for_each([{}])
    team.close()
    assert manager.shown[0] == {"delegate_work_to_coworker"}
    assert desk.effects == [("writer", "write_note", "/a/1")]


def test_a_forgotten_peer_is_protected_with_its_crew(lead):
    desk = Desk()
    agents = [agent_for(Role("forgotten", [write("/1")], desk.tools)), protect(agent_for(Role("a", [])))]
    with Team(lead, {"a": {}}), pytest.raises(mandat.Refused, match="no entry"):
        Crew(agents=agents, tasks=[task_for(agent) for agent in agents]).kickoff()
    assert not desk.effects


def test_a_forgotten_agent_inside_a_tool_is_refused(lead):
    forgotten = Role("forgotten", [write("/1")], Desk().tools)

    def consult() -> str:
        """Ask for help."""
        return str(agent_for(forgotten).kickoff("go"))

    role = Role("a", [Use("consult")], [consult])
    with Team(lead, {"a": {}}):
        alone(role)
    assert "is not protected" in role.heard
    assert not forgotten.shown


def test_inputs_do_not_choose_the_member(lead):
    desk = Desk()
    role = Role("{topic} writer\n", [write("/b/1"), write("/a/1")], desk.tools)
    with Team(lead, {"{topic} writer": UNDER_A, "chief writer": lead}):
        protect(crew_for(role)).kickoff({"topic": "chief"})
    assert desk.effects == [("{topic} writer", "write_note", "/a/1")]


def test_the_cache_does_not_answer_for_another_agent(lead):
    tools, turn = Desk().tools, Use("read_note", {"path": "/b/1"})
    roles = [Role("a", [turn], tools), Role("b", [turn], tools)]
    agents = [agent_for(role) for role in roles]
    with Team(lead, {"a": {}, "b": {"tools": {"host/read_note": {"args": {"path": {"path_under": ["/a"]}}}}}}):
        protect(Crew(agents=agents, tasks=[task_for(agent) for agent in agents], cache=True)).kickoff()
    assert ["ship on Friday" in role.heard for role in roles] == [True, False]


@pytest.mark.parametrize("native", [True, False])
def test_aliases_and_validators_count_and_a_denial_is_no_final_answer(lead, native):
    class Query(BaseModel):
        size: int = Field(alias="kilobytes")

        @field_validator("size")
        @classmethod
        def in_bytes(cls, size):
            return size * 1000

    class Search(BaseTool):
        name: str = "Search the Web"
        description: str = "Search."
        args_schema: type[BaseModel] = Query

        def _run(self, size):
            return f"got {size}"

    role = Role("a", [Use("search_the_web", {"kilobytes": size}) for size in (3, 2)], [Search(result_as_answer=True)])
    with Team(lead, {"a": {"tools": {"host/search_the_web": {"args": {"size": {"max": 2000}}}}}}):
        assert str(protect(crew_for(role, native)).kickoff()) == "got 2000"


SERVER = """
from mcp.server.fastmcp import FastMCP
server = FastMCP()
@server.tool()
def fetch(rows: int = 100) -> str:
    return f"fetched {rows}"
server.run()
"""


def test_an_mcp_tool_is_checked(lead, tmp_path):
    (tmp_path / "db.py").write_text(SERVER)
    server = MCPServerStdio(command=sys.executable, args=[str(tmp_path / "db.py")])
    [name] = [sanitize_tool_name(found.name) for found in agent_for(Role("a", [])).get_mcp_tools([server])]
    role = Role("a", [Use(name), Use(name, {"rows": 50}), Use(name, {"rows": 3})])
    with Team(lead, {"a": {"tools": {f"host/{name}": {"args": {"rows": {"max": 5}}}}}}):
        alone(role, mcps=[server])
    assert re.findall(r"fetched \d+", role.heard) == ["fetched 3"]


def test_a_hosted_tool_must_be_accepted_and_granted(lead):
    class Searching(Model):
        builtin_tools: list[str] = Field(default=["web_search"])

    def run(tools, terms=None):
        agent = agent_for(Role("a", []))
        agent.llm = Searching(model=agent.llm.model)
        with Team(lead, {"a": {"tools": tools}}, tools=terms):
            return str(protect(agent).kickoff("go"))

    accepted = {"web_search": {"hosted": True}}
    with pytest.raises(mandat.Refused, match="provider"):
        run(["host/*"])
    with pytest.raises(mandat.Refused, match="lacks host/web_search"):
        run(["host/other"], accepted)
    assert run(["host/*"], accepted) == "a is done"


def test_a_spawned_agent_keeps_to_part_of_a_budget(authority):
    desk, budget = Desk(), {"calls": 9, "cents": 100}
    tools = {"host/write_note": {}, "host/spawn_agent": {}, "host/pay": {"cost": {"cents": "amount"}}}
    lead = authority.lead("thrifty", {"tools": tools, "budget": budget})
    spawn = Use(
        "spawn_agent", {"name": "scribe", "task": "write", "tools": ["host/write_note"], "budget": {"calls": 1}}
    )
    planner = Role("planner", [spawn], spawns=(lead, Role("worker", [write("/1"), write("/2")], desk.tools)))
    protect(crew_for(planner), Team(lead, {"planner": lead})).kickoff()
    assert desk.effects == [("scribe", "write_note", "/1")]


class Note(BaseTool):
    name: str = "write_note"
    description: str = "A tool that a checkpoint can hold."

    def _run(self, path: str):
        return "saved " + path


def test_a_crew_that_resumes_from_a_checkpoint_is_protected(lead, tmp_path, monkeypatch):
    first, second = Role("first", []), Role("second", [write("/b/1"), write("/a/1")], [Note()])
    agents = [agent_for(first), agent_for(second)]
    crew = protect(Crew(agents=agents, tasks=[task_for(agent) for agent in agents]))
    with Team(lead, {"first": {}}), pytest.raises(mandat.Refused, match="no entry"):
        crew.kickoff(from_checkpoint=CheckpointConfig(location=str(tmp_path)))
    crewai_event_bus.flush()
    [saved] = tmp_path.rglob("*.json")
    # A checkpoint brings back only CrewAI's own kinds of model.
    monkeypatch.setattr("crewai.agent.core.create_llm", lambda _: model_for(second))
    with Team(lead, {"second": UNDER_A}):
        crew.kickoff(from_checkpoint=CheckpointConfig(restore_from=saved, location=str(tmp_path)))
    assert re.findall(r"saved \S+", second.heard) == ["saved /a/1"]
