"""The adapter for the OpenAI Agents SDK.

Runner.run(protect(agent), task, run_config=RunConfig(tool_not_found_behavior="return_error_to_model"))

Without that setting, the SDK ends a run whose model calls a tool that it was not shown.
"""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, ClassVar, TypeVar

import agents
from agents import FunctionTool, Handoff, RunContextWrapper, RunState, Tool, ToolSearchTool
from agents.run_internal.guardrails import _input_guardrail_tool_gate as current_run
from agents.tool import default_tool_error_function, prune_orphaned_tool_search_tools
from agents.tool_context import ToolContext

from . import _spawn
from ._agent import Agent
from ._errors import Refused
from ._member import Member
from ._openai_tools import FunctionGuard, guard_builtin, is_hosted
from ._team import Team
from ._threads import in_thread

__all__ = ["protect", "spawn_tool"]

_Agent = TypeVar("_Agent", bound=agents.Agent[Any])


def protect(agent: _Agent, team: Team | None = None) -> _Agent:
    """Make the agent act as the team's member of its name, and return it.

    So do its clones, and all agents that it reaches by handoffs and `as_tool`, now or later.
    """
    if isinstance(agent, _Protected):
        if team in (None, agent._team):
            return agent
        if agent._team:
            raise ValueError(f"the agent {agent.name!r} has another team; to share it, run it in each team's block")
    # The SDK has no hook that sees every tool, and a clone keeps only its class.
    bases = (type(agent),) if isinstance(agent, _Protected) else (_Protected, type(agent))
    agent.__class__ = type(type(agent).__name__, bases, {"_team": team})
    _ = agent.handoffs, agent.tools
    return agent


class _Protected(agents.Agent[Any]):
    _team: ClassVar[Team | None]

    def __getattribute__(self, name: str) -> Any:
        """Protect other agents as they are looked up: a run that is loaded may begin with one that was added late."""
        value = super().__getattribute__(name)
        for item in value if name in ("handoffs", "tools") else ():
            if isinstance(item, Handoff):
                if not isinstance(item.on_invoke_handoff, _Transfer):
                    item.on_invoke_handoff = _Transfer(item.on_invoke_handoff, self._team)
                item = item._agent_ref and item._agent_ref()
            elif isinstance(item, FunctionTool):
                item = item._agent_instance
            if isinstance(item, agents.Agent):
                protect(item, self._team)
        return value

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        """The SDK asks before each turn, and when it loads or resumes a run."""
        tools = await super().get_all_tools(run_context)
        if (run := current_run.get()) is None:  # a state is being loaded, perhaps outside the team's block
            return [self._guarded(tool, pauses=True) for tool in tools]
        member = self._member()
        for tool in filter(is_hosted, tools):
            member.accept_hosted(tool.name)
        usable = await member.aturn(map(_name, tools))
        pauses = await in_thread(member.may_pause)
        if run.run_state:
            await self._withhold_approvals(run.run_state, run_context, tools)
        # A search only finds the other tools.
        shown = [tool for tool in tools if _name(tool) in usable or isinstance(tool, ToolSearchTool)]
        return [self._guarded(tool, pauses) for tool in prune_orphaned_tool_search_tools(shown)]

    def _member(self) -> Member:
        return Member(self.name, self._team)

    def _guarded(self, tool: Tool, pauses: bool) -> Tool:
        if isinstance(tool, FunctionTool):
            return FunctionGuard(tool, self._member).guarded(pauses)
        # The SDK resumes a built-in tool's call only with the very object that paused it.
        configured = {id(tool) for tool in (*self.tools, tool)}
        kept = {key: pair for key, pair in vars(self).get("_builtins", {}).items() if key in configured}
        if id(tool) not in kept:
            kept[id(tool)] = tool, guard_builtin(tool, self._member)
        self._builtins: dict[int, tuple[Tool, Tool]] = kept
        return self._builtins[id(tool)][1]

    async def _withhold_approvals(
        self, state: RunState[Any], context: RunContextWrapper[Any], tools: list[Tool]
    ) -> None:
        """Take back `RunState.approve` while approvers have not answered, so that the run pauses again."""
        functions = {tool.qualified_name: tool for tool in tools if isinstance(tool, FunctionTool)}
        for item in state.get_interruptions():
            tool = functions.get(item.qualified_name or "") if item.agent.name == self.name else None
            records = [record for record in context._approvals.values() if item.call_id in record.approved]
            if tool and records and await FunctionGuard(tool, self._member).pending(item.arguments or ""):
                for record in records:
                    record.approved.remove(item.call_id or "")


def _name(tool: Tool) -> str:
    return tool.qualified_name if isinstance(tool, FunctionTool) else tool.name


class _Transfer:
    """A handoff's callback may choose any agent."""

    def __init__(self, invoke: Callable[[RunContextWrapper[Any], str], Awaitable[Any]], team: Team | None) -> None:
        self._invoke, self._team = invoke, team

    async def __call__(self, context: RunContextWrapper[Any], arguments: str) -> Any:
        return protect(await self._invoke(context, arguments), self._team)


class _Paused(Exception):
    """The worker waits for an approval, so its delegation must not end."""


def spawn_tool(lead: Agent, worker: agents.Agent[Any]) -> FunctionTool:
    """Return the tool with which a model makes a sub-agent. `worker` runs as that."""

    def fail(context: RunContextWrapper[Any], error: Exception) -> str:
        if isinstance(error, Refused):
            raise error
        return default_tool_error_function(context, error)

    tool = protect(worker).as_tool(_spawn.NAME, _spawn.DESCRIPTION, failure_error_function=fail)
    consult = tool.on_invoke_tool

    async def spawn(context: ToolContext[Any], arguments: str) -> Any:
        with suppress(_Paused):
            async with _spawn.aspawned(worker.name, json.loads(arguments), context.tool_call_id) as task:
                if (answer := await consult(context, json.dumps({"input": task}))) is None:
                    raise _Paused
        return answer

    tool.on_invoke_tool, tool.params_json_schema, tool.strict_json_schema = spawn, _spawn.schema(lead), False
    return tool
