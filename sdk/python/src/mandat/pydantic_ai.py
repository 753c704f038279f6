"""The adapter for Pydantic AI.

Agent(model, name="researcher", tools=tools, capabilities=[protect()])
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import ApprovalRequired, ModelRetry, RunContext, Tool, ToolCallPart, ToolDefinition, ToolFailed
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
from pydantic_ai.toolsets._definition_gate import DefinitionGate
from pydantic_ai.toolsets.function import FunctionToolsetTool

from . import _spawn
from ._agent import Agent
from ._arguments import same
from ._binding import Named
from ._errors import Refused
from ._member import Denied, Member
from ._team import Team

__all__ = ["Capability", "protect", "spawn_tool"]

_Arguments = dict[str, Any]
_Run = Callable[[Any], Awaitable[Any]]
# In a definition's metadata: the name under which `_Guarded` checks the tool.
_CHECKED_AS = "mandat_tool"


def protect(team: Team | None = None) -> "Capability":
    """Return the capability with which an agent acts as the team's member of its name."""
    return Capability(team, id="mandat")


@dataclass
class Capability(AbstractCapability[Any]):
    team: Team | None = None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        """Check in a toolset, since hooks may still change the arguments after `wrap_tool_execute`."""
        return _Guarded(toolset, self)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Hide tools from the request only. Two calls of a tool that the run does not know would end it."""
        member, asked = self._member(ctx), request_context.model_request_parameters
        names = {tool.name: _checked_as(tool) or tool.name for tool in asked.function_tools if not _leads_on(ctx, tool)}
        hosted = [tool.unique_id for tool in asked.native_tools if tool.kind != "tool_search"]
        for name in hosted:
            member.accept_hosted(name)
        hidden = {*names.values(), *hosted} - await member.aturn([*names.values(), *hosted])
        request_context.model_request_parameters = replace(
            asked,
            function_tools=[tool for tool in asked.function_tools if names.get(tool.name) not in hidden],
            native_tools=[tool for tool in asked.native_tools if tool.unique_id not in hidden],
        )
        return request_context

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: _Arguments, handler: _Run
    ) -> Any:
        """Check the tools that other capabilities add outside our toolset."""
        if _checked_as(tool_def) or _leads_on(ctx, tool_def):
            return await handler(args)
        return await self._call(ctx, tool_def.name, _tools(ctx)[tool_def.name], args, handler)

    async def after_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: _Arguments
    ) -> _Arguments:
        """Check an external tool's call before the run hands it out, which it does as the model wrote it."""

        if tool_def.kind != "external":
            return args
        tool = _tools(ctx)[tool_def.name]

        async def hand_out(allowed: _Arguments) -> None:
            if not same(allowed, (sent := _bind(tool, args)).apply(sent.arguments)):
                raise Refused("argument", "policy changes the arguments, which an external tool would not get")

        await self._call(ctx, _checked_as(tool_def) or tool_def.name, tool, args, hand_out)
        return args

    async def wrap_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any, handler: _Run
    ) -> Any:
        """Check an output function as a tool. A lone parameter is named "output": the hook is not told its name."""
        if not output_context.has_function:
            return await handler(output)
        if ctx.partial_output:
            raise ModelRetry("an output function runs only for the whole output")  # a stream skips this part
        named = isinstance(output, dict)
        try:
            return await self._member(ctx).acall(
                output_context.function_name or "output",
                lambda: Named(output if named else {"output": output}, {}),
                lambda allowed: handler(allowed if named else allowed["output"]),
            )
        except Denied as denied:
            raise ModelRetry(str(denied)) from None

    def _member(self, ctx: RunContext[Any]) -> Member:
        return Member(ctx.agent.name if ctx.agent else None, self.team)

    async def _call(self, ctx: RunContext[Any], name: str, tool: ToolsetTool[Any], args: _Arguments, run: _Run) -> Any:
        member = self._member(ctx)
        try:
            return await member.acall(name, lambda: _bind(tool, args), run)
        except Denied as denied:
            if denied.approval and tool.tool_def.kind != "external" and _can_pause(ctx):
                told = {"approval": denied.approval, "url": denied.refusal.url, "agent": member.name, "tool": name}
                raise ApprovalRequired({**told, "message": denied.refusal.message}) from None
            raise ToolFailed(str(denied)) from None


@dataclass
class _Guarded(WrapperToolset[Any]):
    capability: Capability

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        # The model learns of these from a search or a catalog, and not from the request.
        definitions = [tool.tool_def for tool in tools.values()]
        listed = {tool.name for tool in definitions if tool.defer_loading or tool.description_authority != "operator"}
        hidden = listed - await self.capability._member(ctx).aturn(listed) if listed else set()
        return {name: _marked(tool, name) for name, tool in tools.items() if name not in hidden}

    async def call_tool(self, name: str, tool_args: _Arguments, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        return await self.capability._call(
            ctx, name, tool, tool_args, lambda allowed: self.wrapped.call_tool(name, allowed, ctx, tool)
        )


def _bind(tool: ToolsetTool[Any], args: _Arguments) -> Named:
    schema = tool.tool_def.parameters_json_schema
    while source := getattr(tool, "source_tool", None):
        tool = source
    if (
        isinstance(tool, FunctionToolsetTool) and getattr(tool.args_validator, "title", None) != "any"
    ):  # not `from_schema`
        # Its validator has filled in the defaults, under names that the schema may spell otherwise.
        schema = {"properties": {name: schema.get("properties", {}).get(name, {"default": None}) for name in args}}
    return Named.of_schema(schema, args)


def _marked(tool: ToolsetTool[Any], name: str) -> ToolsetTool[Any]:
    metadata = {**(tool.tool_def.metadata or {}), _CHECKED_AS: name}
    return replace(tool, tool_def=replace(tool.tool_def, metadata=metadata))


def _checked_as(tool: ToolDefinition) -> str | None:
    return (tool.metadata or {}).get(_CHECKED_AS)


def _leads_on(ctx: RunContext[Any], tool: ToolDefinition) -> bool:
    """Tell the framework's own tools that only find, load or call others, which are checked."""
    gate = (known := _tools(ctx).get(tool.name)) is not None and isinstance(known.toolset, DefinitionGate)
    return gate or (tool.tool_kind in ("tool-search", "capability-load") and not _checked_as(tool))


def _tools(ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
    return (ctx.tool_manager.tools if ctx.tool_manager else None) or {}


def _can_pause(ctx: Any) -> bool:
    """Tell whether `DeferredToolRequests` is among this run's output types. Nothing public does."""
    return bool(ctx._output_submitter.deps().output_schema.allows_deferred_tools)


def spawn_tool(lead: Agent, worker: AbstractAgent[Any, Any]) -> Tool[Any]:
    """Return the tool with which a model makes a sub-agent. `worker` runs as that, with the lead's `deps`."""
    if not (name := worker.name):
        raise TypeError("the worker needs a name")

    async def spawn(ctx: RunContext[Any], /, **arguments: Any) -> Any:
        async with _spawn.aspawned(name, arguments, ctx.tool_call_id or "") as task:
            return (await worker.run(task, deps=ctx.deps, usage=ctx.usage, capabilities=[protect()])).output

    return Tool.from_schema(spawn, _spawn.NAME, _spawn.DESCRIPTION, _spawn.schema(lead), takes_ctx=True)
