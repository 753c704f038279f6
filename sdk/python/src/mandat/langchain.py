"""The adapter for LangChain's agents and LangGraph's graphs.

create_agent(model, tools, middleware=[protect("researcher")])
"""

import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.exceptions import ModelError
from langchain_core.messages import ToolMessage
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.config import get_config
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command, interrupt

from . import _spawn
from ._agent import Agent
from ._arguments import defaults_of, is_record
from ._binding import Named
from ._member import Denied, Member, raised_as
from ._team import Team

__all__ = ["Middleware", "protect", "spawn_tool"]

_Result = ToolMessage | Command[Any]
_Tool = TypeVar("_Tool", bound=BaseTool | Callable[..., Any] | dict[str, Any])


def protect(name: str, team: Team | None = None) -> "Middleware":
    """Return the middleware with which an agent acts as the team's member of that name.

    The name is not read from the run, where an unnamed sub-agent inherits its caller's.
    """
    return Middleware(name, team)


class Middleware(AgentMiddleware[Any, Any]):
    """List it last, so that it sees the tools and calls as other middleware leaves them."""

    def __init__(self, name: str, team: Team | None = None) -> None:
        self._member = functools.partial(Member, name, team)

    def tool_node(self, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
        """Return a guarded `ToolNode`, for a graph of your own."""
        return ToolNode(tools, wrap_tool_call=self.wrap_tool_call, awrap_tool_call=self.awrap_tool_call, **options)

    def usable(self, tools: Sequence[_Tool]) -> list[_Tool]:
        """Return the tools to show the model, or raise `Stopped`. In a graph of your own, call it before each turn."""
        member = self._member()
        return _among(tools, member.turn(_names(member, tools)))

    async def ausable(self, tools: Sequence[_Tool]) -> list[_Tool]:
        member = self._member()
        return _among(tools, await member.aturn(_names(member, tools)))

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        with raised_as(ModelError):  # `ModelRetryMiddleware` would make any other error the agent's answer
            tools = self.usable(request.tools)
        return handler(request.override(tools=tools))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        with raised_as(ModelError):
            tools = await self.ausable(request.tools)
        return await handler(request.override(tools=tools))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Result]) -> _Result:
        try:
            return handler(_checked(self._member(), request))
        except Denied as denied:
            return _denial(request, denied)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
    ) -> _Result:
        try:
            return await handler(_checked(self._member(), request))
        except Denied as denied:
            return _denial(request, denied)


def _name(tool: BaseTool | Callable[..., Any] | dict[str, Any]) -> str:
    if isinstance(tool, dict):
        return str(tool.get("name") or tool.get("type") or min(tool))
    return tool.name if isinstance(tool, BaseTool) else tool.__name__


def _names(member: Member, tools: Sequence[_Tool]) -> list[str]:
    for tool in tools:
        if isinstance(tool, dict):
            member.accept_hosted(_name(tool))
    return [_name(tool) for tool in tools]


def _among(tools: Sequence[_Tool], names: set[str]) -> list[_Tool]:
    return [tool for tool in tools if _name(tool) in names]


def _denial(request: ToolCallRequest, denied: Denied) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(str(denied), name=call["name"], tool_call_id=call["id"], status="error")


def _checked(member: Member, request: ToolCallRequest) -> ToolCallRequest:
    """Swap the tool for a copy that asks in `_run`: only there have its defaults and validators been applied."""
    if (tool := request.tool) is None:  # the node answers that there is no such tool
        return request

    @functools.wraps(tool._run)
    def run(*args: Any, **kwargs: Any) -> Any:
        call = _Call(tool, request, args, kwargs)
        while True:
            try:
                return member.call(tool.name, call.bind, lambda allowed: call.to(tool._run, allowed))
            except Denied as denied:
                _pause(member, tool, denied)

    @functools.wraps(tool._arun)
    async def arun(*args: Any, **kwargs: Any) -> Any:
        call = _Call(tool, request, args, kwargs)
        while True:
            try:
                return await member.acall(tool.name, call.bind, lambda allowed: call.to(tool._arun, allowed))
            except Denied as denied:
                _pause(member, tool, denied)

    # A tool's own `invoke` or `run` might never reach `_run`, so the copy has the standard ones.
    copy = tool.model_copy()
    standard = {way: getattr(BaseTool, way).__get__(copy) for way in ("invoke", "ainvoke", "run", "arun")}
    vars(copy).update(standard, _run=run, _arun=arun)
    return request.override(tool=copy)


def _pause(member: Member, tool: BaseTool, denied: Denied) -> None:
    """Interrupt the graph for an approval. What it is resumed with does not count: the authority is asked again."""
    if not denied.approval or "thread_id" not in get_config().get("configurable", {}):
        raise denied
    told = {"approval": denied.approval, "url": denied.refusal.url, "agent": member.name, "tool": tool.name}
    interrupt({**told, "message": denied.refusal.message})


class _Call:
    """Tells the model's arguments from those that the framework injects."""

    def __init__(self, tool: BaseTool, request: ToolCallRequest, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._tool, self._sent, self._kwargs = tool, request.tool_call["args"], kwargs
        self._positional = dict(zip(tool.args, args, strict=False)) if args else {}
        self._injected: dict[str, Any] = {}

    def bind(self) -> Named:
        schema: Any = self._tool.tool_call_schema
        typed = isinstance(schema, type) and is_record(schema)
        # Only a declared schema can rename or add to what the model sent.
        declared = (schema.model_fields if typed else self._tool.args) if self._tool.args_schema else ()
        own = {*self._sent, *declared}
        self._injected = {name: value for name, value in self._kwargs.items() if name not in own}
        values = self._positional | {name: value for name, value in self._kwargs.items() if name in own}
        return Named(values, defaults_of(schema)) if typed else Named.of_schema({"properties": self._tool.args}, values)

    def to(self, function: Callable[..., Any], allowed: dict[str, Any]) -> Any:
        return function(*[allowed.pop(name) for name in self._positional], **allowed, **self._injected)


def spawn_tool(lead: Agent, worker: Runnable[Any, Any], name: str = "worker") -> BaseTool:
    """Return the tool with which a model makes a sub-agent. `worker`, which has `protect(name)`, runs as that."""

    def spawn(runtime: ToolRuntime, **arguments: Any) -> str:
        with _spawn.spawned(name, arguments, runtime.tool_call_id or "") as task:
            return str(worker.invoke({"messages": [("user", task)]})["messages"][-1].text)

    async def aspawn(runtime: ToolRuntime, **arguments: Any) -> str:
        async with _spawn.aspawned(name, arguments, runtime.tool_call_id or "") as task:
            return str((await worker.ainvoke({"messages": [("user", task)]}))["messages"][-1].text)

    schema = _spawn.schema(lead)
    return StructuredTool(
        name=_spawn.NAME, description=_spawn.DESCRIPTION, args_schema=schema, func=spawn, coroutine=aspawn
    )
