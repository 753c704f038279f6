"""The adapter for CrewAI's crews and agents.

protect(Crew(agents=agents, tasks=tasks)).kickoff()

CrewAI's tool hooks see arguments before validation, cannot word a denial, and let a call through if they fail.
So a protected crew or agent becomes an instance of a subclass, which hands its executor guarded tools.
"""

import asyncio
import functools
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from crewai import Agent as CrewAgent
from crewai import Crew
from crewai.agents.agent_builder.base_agent import BaseAgent
from crewai.hooks import HookAborted, InterceptionPoint, LLMCallHookContext
from crewai.hooks.dispatch import get_scoped_hooks, register_scoped, scoped_hooks
from crewai.tools import BaseTool
from crewai.tools.agent_tools.base_agent_tools import BaseAgentTool
from crewai.tools.base_tool import Tool
from crewai.tools.tool_failure import ToolFailure
from crewai.utilities.pydantic_schema_utils import create_model_from_schema
from crewai.utilities.string_utils import sanitize_tool_name

from . import _spawn
from ._agent import Agent
from ._arguments import defaults_of
from ._binding import Named
from ._errors import Refused
from ._member import Denied, Member
from ._team import Team

__all__ = ["protect", "spawn_tool"]

_Target = TypeVar("_Target", bound=Crew | BaseAgent)


def protect(target: _Target, team: Team | None = None) -> _Target:
    """Make an agent, or each of a crew's, act as the team's member that its role names.

    The role counts as written, before inputs are filled in. An agent's crew and coworkers are protected with it.
    """
    if not isinstance(target, Crew | CrewAgent):
        raise TypeError(f"only CrewAI's own Crew or Agent can be protected, not a {type(target).__name__}")
    if not isinstance(target, _Protected):
        kind: type = type(target)
        target.__class__ = _subclass(_Crew if isinstance(target, Crew) else _Agent, kind)
        for agent in target.agents if isinstance(target, Crew) else ():
            protect(agent)
    if team:
        cast(Any, target)._mandat_team = team
    return cast(_Target, target)


@functools.cache
def _subclass(guards: type, kind: type) -> Any:
    if gone := [name for name, step in vars(guards).items() if inspect.isfunction(step) and not hasattr(kind, name)]:
        raise TypeError(f"this release of CrewAI has no {gone[0]}, so it cannot be protected")
    return type(kind.__name__, (guards, kind), {"__module__": __name__})


def _team(target: object) -> Team | None:
    return getattr(target, "_mandat_team", None)


def _role(agent: CrewAgent) -> str:
    return (agent._original_role or agent.role).strip()


def _member(agent: CrewAgent) -> Member:
    return Member(_role(agent), _team(agent) or _team(agent.crew))


class _Protected:
    """CrewAI runs copies in `kickoff_for_each`, and new objects when it resumes from a checkpoint."""

    def copy(self, *args: Any, **kwargs: Any) -> Any:
        return protect(cast(Any, super()).copy(*args, **kwargs), _team(self))

    @classmethod
    def from_checkpoint(cls, *args: Any, **kwargs: Any) -> Any:
        plain: Any = cls.__bases__[-1]  # which is what a checkpoint holds
        return protect(plain.from_checkpoint(*args, **kwargs))


class _Crew(_Protected, Crew):
    def _get_agent_to_use(self, *args: Any) -> Any:
        agent = super()._get_agent_to_use(*args)
        return agent and protect(agent)


class _Agent(_Protected, CrewAgent):
    def create_agent_executor(self, tools: list[BaseTool] | None = None, task: Any = None) -> None:
        if isinstance(self.crew, Crew):
            protect(self.crew, _team(self.crew) or _team(self))
        # A crew first prepares every agent with no task, also those that will never run.
        if task is not None:
            super().create_agent_executor(tools, task)

    def _add_skill_loader_tool(self, *args: Any, **kwargs: Any) -> list[BaseTool]:
        """This is the last step in which CrewAI gathers tools, for a task and for `kickoff`."""
        member, tools = _member(self), super()._add_skill_loader_tool(*args, **kwargs)
        hosted = getattr(self.llm, "builtin_tools", None) or []
        for name in hosted:
            member.accept_hosted(name)
        usable = member.turn([*hosted, *map(_name, tools)])
        if lacking := set(hosted) - usable:
            raise Refused("tool", f"the grant lacks host/{min(lacking)}", "take it out of the LLM's builtin_tools")
        if self.tools_handler:
            self.tools_handler.cache = None  # it would answer without a check
        return [_guarded(self, tool) for tool in tools if _name(tool) in usable]

    def _execute_task(self, *args: Any, **kwargs: Any) -> Any:
        with _stoppable(_member(self)):
            return super()._execute_task(*args, **kwargs)

    async def _aexecute_task(self, *args: Any, **kwargs: Any) -> Any:
        with _stoppable(_member(self)):
            return await super()._aexecute_task(*args, **kwargs)

    def _execute_and_build_output(self, *args: Any, **kwargs: Any) -> Any:
        with _stoppable(_member(self)):
            return super()._execute_and_build_output(*args, **kwargs)

    async def _execute_and_build_output_async(self, *args: Any, **kwargs: Any) -> Any:
        with _stoppable(_member(self)):
            return await super()._execute_and_build_output_async(*args, **kwargs)


@contextmanager
def _stoppable(member: Member) -> Iterator[None]:
    """Ask before each model's turn. A refusal travels as `HookAborted`, which CrewAI neither swallows nor retries."""

    def before_turn(context: LLMCallHookContext) -> None:
        try:
            member.turn()
            if getattr(context.executor or context.agent, "tools", None) and not isinstance(context.agent, _Agent):
                raise Refused("no_agent", f"the agent {context.agent.role!r} is not protected", "pass it to protect")
        except Exception as error:
            raise HookAborted(str(error), member) from error

    with member.team.acting(), scoped_hooks({point: get_scoped_hooks(point) for point in InterceptionPoint}):
        register_scoped(InterceptionPoint.PRE_MODEL_CALL, before_turn)
        try:
            yield
        except HookAborted as aborted:
            if isinstance(aborted.source, Member) and aborted.__cause__:
                raise aborted.__cause__ from None
            raise
        finally:
            member.agent()  # raises a stop that a tool met, if the run ended before another turn


def _name(tool: BaseTool) -> str:
    return sanitize_tool_name(tool.name)


def _guarded(agent: _Agent, tool: BaseTool) -> BaseTool:
    """Return a copy that asks in `_run`: only there have the tool's defaults and validators been applied."""
    for coworker in tool.agents if isinstance(tool, BaseAgentTool) else ():
        protect(coworker)

    def finish(allowed: dict[str, Any]) -> Any:
        result = tool._run(**allowed)
        return asyncio.run(result) if asyncio.iscoroutine(result) else result

    def run(**arguments: Any) -> Any:
        member, bind = _member(agent), lambda: Named(arguments, defaults_of(tool.args_schema))
        try:
            if inspect.iscoroutinefunction(tool.func if isinstance(tool, Tool) else tool._run):
                return asyncio.run(member.acall(_name(tool), bind, lambda allowed: tool._run(**allowed)))
            return member.call(_name(tool), bind, finish)
        except (Denied, Refused) as refusal:  # CrewAI would retry an exception. A stop ends the next turn.
            return ToolFailure(message=str(refusal))

    # A tool's own `run` might never reach `_run`, so the copy has the standard one.
    copy = tool.model_copy()
    vars(copy).update(_run=run, run=BaseTool.run.__get__(copy))
    return copy


def spawn_tool(lead: Agent, worker: CrewAgent) -> BaseTool:
    """Return the tool with which a model makes a sub-agent. `worker` runs as that."""
    protect(worker)

    def spawn(**arguments: Any) -> str:
        limits = {name: most for name, most in (arguments.get("budget") or {}).items() if most is not None}
        with _spawn.spawned(_role(worker), {**arguments, "budget": limits or None}) as task:
            return str(worker.kickoff(task))

    described = _spawn.schema(lead)
    # The text format drops an argument that the schema lacks, and the sub-agent would have no budget.
    calls = {"type": "object", "properties": {"calls": {"type": "integer"}}, "additionalProperties": False}
    described["properties"].setdefault("budget", calls)
    schema = create_model_from_schema(described, model_name="SpawnAgent")
    return Tool(name=_spawn.NAME, description=_spawn.DESCRIPTION, args_schema=schema, func=spawn)
