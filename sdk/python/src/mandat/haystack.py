"""The adapter for Haystack's agents.

researcher = protect(Agent(chat_generator=generator, tools=tools), "researcher")
"""

import copy
import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar

from haystack import SuperComponent, default_from_dict, default_to_dict
from haystack.components.agents import Agent as HaystackAgent
from haystack.components.agents import State
from haystack.dataclasses import ChatMessage
from haystack.tools import ComponentTool
from haystack.tools.agent_tool import agent_result_to_string
from haystack.tools.errors import ToolInvocationError
from haystack.tools.tool import Tool

from . import _spawn
from ._agent import Agent
from ._binding import Named
from ._errors import Refused
from ._member import Denied, Member
from ._team import Team

__all__ = ["protect", "spawn_tool"]

_A = TypeVar("_A", bound=HaystackAgent)


def protect(agent: _A, name: str, team: Team | None = None) -> _A:
    """Add the hook with which an agent acts as the team's member of that name, and return the agent."""
    if hook := _hook_of(agent):
        raise ValueError(f"the agent is already protected, as {hook.name!r}")
    generator: Any = agent.chat_generator
    own = [getattr(generator, "tools", None), (getattr(generator, "generation_kwargs", None) or {}).get("tools")]
    specs = [spec for specs in own if isinstance(specs, list) for spec in specs if isinstance(spec, dict)]
    hosted = [str(spec.get("name") or spec.get("type") or min(spec)) for spec in specs]
    # It comes first, since another hook could put another list of tools in the state than the one that runs.
    agent.hooks = {**agent.hooks, "before_llm": [Hook(name, hosted, team), *agent.hooks.get("before_llm", [])]}
    return agent


class Hook:
    """Swaps each step's tools for checked copies of the usable ones. Saved pipelines name this class."""

    allowed_hook_points = ("before_llm",)

    def __init__(self, name: str, hosted: Sequence[str] = (), team: Team | None = None) -> None:
        self.name, self._hosted, self._team = name, list(hosted), team

    def run(self, state: State) -> None:
        member = Member(self.name, self._team)
        self._swap(member, state, member.turn(self._names(state)))

    async def run_async(self, state: State) -> None:
        member = Member(self.name, self._team)
        self._swap(member, state, await member.aturn(self._names(state)))

    def _names(self, state: State) -> list[str]:
        return [*self._hosted, *(tool.name for tool in state.data["tools"])]

    def _swap(self, member: Member, state: State, usable: set[str]) -> None:
        for name in self._hosted:
            member.accept_hosted(name)
            if name not in usable:
                raise Refused("tool", f"{self.name} may not use {name}", "remove it from the chat generator")
        # The step shows and runs this very list.
        tools = state.data["tools"]
        tools[:] = [_checked(member, tool, state) for tool in tools if tool.name in usable]

    def to_dict(self) -> dict[str, Any]:
        """A team holds keys, and is left out: a loaded agent runs in a team's block."""
        return default_to_dict(self, name=self.name, hosted=self._hosted)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return default_from_dict(cls, data)


def _hook_of(agent: HaystackAgent) -> Hook | None:
    return next((hook for hook in agent.hooks.get("before_llm", []) if isinstance(hook, Hook)), None)


def _require_protected(component: Any, tool: str) -> None:
    if isinstance(component, HaystackAgent) and not _hook_of(component):
        raise Refused("no_agent", f"an agent in the tool {tool} is not protected", "call protect on it, with its name")
    if isinstance(component, SuperComponent):
        for _, inner in component.pipeline.walk():
            _require_protected(inner, tool)


def _checked(member: Member, tool: Tool, state: State) -> Tool:
    _require_protected(getattr(tool, "_component", None), tool.name)

    def invoke(**kwargs: Any) -> Any:
        with _as_result(tool):
            call = _Call(tool, kwargs, state)
            return member.call(tool.name, call.bind, call.run)

    async def invoke_async(**kwargs: Any) -> Any:
        with _as_result(tool):
            call = _Call(tool, kwargs, state)
            return await member.acall(tool.name, call.bind, call.arun)

    checked = copy.copy(tool)
    vars(checked).update(invoke=invoke, invoke_async=invoke_async)
    return checked


@contextmanager
def _as_result(tool: Tool) -> Iterator[None]:
    """Haystack gives the model this error's text. Any other, such as `Stopped`, ends the run."""
    try:
        yield
    except Denied as denied:
        raise ToolInvocationError(str(denied), tool.name) from denied.refusal


@contextmanager
def _unwrapping() -> Iterator[None]:
    """Let out a refusal, such as a sub-agent's stop, that a tool or a pipeline has wrapped."""
    try:
        yield
    except ToolInvocationError as error:
        cause = error.__cause__
        while cause and not isinstance(cause, Refused):
            cause = cause.__cause__
        if cause:
            raise cause from None
        raise


class _Call:
    """Tells the model's arguments from those that Haystack injects."""

    def __init__(self, tool: Tool, kwargs: dict[str, Any], state: State) -> None:
        self._tool, self._declared = tool, tool.parameters.get("properties", {})
        self._injected = {name: v for name, v in kwargs.items() if isinstance(v, State) or callable(v)}
        # Haystack would let the model overwrite even a parameter that it is not shown.
        for key, name in (tool.inputs_from_state or {}).items():
            if name not in self._declared and state.has(key):
                self._injected[name] = state.get(key)
        self._sent = {name: value for name, value in kwargs.items() if name not in self._injected}
        self._function = tool.function or tool.async_function
        if isinstance(tool, ComponentTool) and not isinstance(tool._component, HaystackAgent):
            self._convert(tool)

    def _convert(self, tool: ComponentTool) -> None:
        """Give a component's arguments their types before the check, and not again after it."""
        component: Any = tool._component
        sockets = component.__haystack_input__._sockets_dict
        try:
            for values in (self._sent, self._injected):
                values.update({name: tool._convert_param(value, sockets[name].type) for name, value in values.items()})
        except Exception as error:
            raise ToolInvocationError(f"The arguments do not fit {tool.name}: {error!r}", tool.name) from error
        self._tool, self._function = copy.copy(tool), component.run
        self._tool.function = component.run
        self._tool.async_function = tool.async_function and component.run_async

    def bind(self) -> Named:
        properties = dict(self._declared)
        with suppress(TypeError, ValueError):  # a built-in may have no signature
            for name, parameter in inspect.signature(self._function).parameters.items():  # type: ignore[arg-type]
                if parameter.default is not parameter.empty and (name in properties or name in self._sent):
                    properties[name] = {"default": parameter.default}
        return Named.of_schema({"properties": properties}, self._sent)

    def run(self, allowed: dict[str, Any]) -> Any:
        with _unwrapping():
            return self._tool.invoke(**allowed | self._injected)

    async def arun(self, allowed: dict[str, Any]) -> Any:
        with _unwrapping():
            return await self._tool.invoke_async(**allowed | self._injected)


def spawn_tool(lead: Agent, worker: HaystackAgent) -> Tool:
    """Return the tool with which a model makes a sub-agent. `worker`, which is protected, runs as that."""
    if (hook := _hook_of(worker)) is None:
        raise ValueError("the worker is not protected: call protect on it, with any name")

    def spawn(**arguments: Any) -> str:
        with _spawn.spawned(hook.name, arguments) as task:
            return agent_result_to_string(worker.run([ChatMessage.from_user(task)]))

    async def aspawn(**arguments: Any) -> str:
        async with _spawn.aspawned(hook.name, arguments) as task:
            return agent_result_to_string(await worker.run_async([ChatMessage.from_user(task)]))

    return Tool(_spawn.NAME, _spawn.DESCRIPTION, _spawn.schema(lead), function=spawn, async_function=aspawn)
