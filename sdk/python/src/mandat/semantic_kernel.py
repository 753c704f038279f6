"""The adapter for Semantic Kernel's `ChatCompletionAgent` and its orchestrations.

protect(ChatCompletionAgent(name="researcher", service=service, plugins=[Notes()]))

A tool's name is the one that the model sees, such as "Notes-read". Those of a plugin named "host" have no prefix.
"""

import copy
import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar, cast

from semantic_kernel import Kernel
from semantic_kernel.agents import Agent as KernelAgent
from semantic_kernel.agents import ChatCompletionAgent
from semantic_kernel.agents.orchestration.handoffs import HandoffAgentActor
from semantic_kernel.agents.orchestration.orchestration_base import OrchestrationBase
from semantic_kernel.contents import FunctionCallContent
from semantic_kernel.filters import FunctionInvocationContext
from semantic_kernel.functions import (
    FunctionResult,
    KernelFunction,
    KernelFunctionFromMethod,
    KernelFunctionMetadata,
    KernelParameterMetadata,
    KernelPlugin,
    kernel_function,
)

from . import _spawn
from ._agent import Agent
from ._binding import Named
from ._errors import Stopped
from ._member import Denied, Member
from ._team import Team

__all__ = ["protect", "spawn_tool"]

_Target = TypeVar("_Target", bound=KernelAgent | OrchestrationBase[Any, Any])
_Next = Callable[[FunctionInvocationContext], Awaitable[None]]

_INJECTED = ("kernel", "service", "execution_settings", "arguments")
_FILTER_ID = 0  # the kernel's own ids are addresses

# The model's call, until its function runs. What that function then invokes is not the model's.
_asked: ContextVar[FunctionCallContent | None] = ContextVar("mandat.semantic_kernel.asked", default=None)


def protect(target: _Target, team: Team | None = None) -> _Target:
    """Make an agent, or each of an orchestration's, act as the team's member of its name. So do agents as plugins."""
    for agent in target._members if isinstance(target, OrchestrationBase) else [target]:
        if not isinstance(agent, ChatCompletionAgent):
            raise TypeError(f"only a ChatCompletionAgent can be protected, not a {type(agent).__name__}")
        if not isinstance(agent, _Protected):
            agent.__class__ = _protected(type(agent))
        if team:
            cast(Any, agent)._mandat_team = team
    if isinstance(target, OrchestrationBase):
        vars(target)["invoke"] = functools.partial(_orchestrate, target)
    return target


async def _orchestrate(orchestration: Any, *args: Any, **kwargs: Any) -> Any:
    """Run copies that look for their team here. The runtime's task is in the block of whoever started it."""
    orchestration._set_types()  # the copy's transforms read them from the original
    run = copy.copy(protect(orchestration))
    run._members = [agent.model_copy() for agent in run._members]
    for agent in run._members:
        vars(agent)["_member"] = functools.partial(copy_context().run, agent._member)
    return await type(run).invoke(run, *args, **kwargs)


@functools.cache
def _protected(kind: type) -> Any:
    return type(kind.__name__, (_Protected, kind), {"__module__": __name__})


class _Protected(ChatCompletionAgent):
    """Runs with a guarded view of the kernel. A filter on the kernel itself could not tell which agent runs."""

    def _member(self) -> Member:
        return Member(self.name, getattr(self, "_mandat_team", None))

    async def _view(self, kernel: Kernel | None) -> Kernel:
        return await _guarded(kernel or self.kernel, self._member())

    async def get_response(self, *args: Any, kernel: Kernel | None = None, **kwargs: Any) -> Any:
        return await super().get_response(*args, kernel=await self._view(kernel), **kwargs)

    async def invoke(self, *args: Any, kernel: Kernel | None = None, **kwargs: Any) -> AsyncIterator[Any]:
        async for item in super().invoke(*args, kernel=await self._view(kernel), **kwargs):
            yield item

    async def invoke_stream(self, *args: Any, kernel: Kernel | None = None, **kwargs: Any) -> AsyncIterator[Any]:
        async for item in super().invoke_stream(*args, kernel=await self._view(kernel), **kwargs):
            yield item


async def _guarded(kernel: Kernel, member: Member) -> Kernel:
    functions = [function for plugin in kernel.plugins.values() for function in plugin]
    names = {_name(function.metadata) for function in functions if not _hands_off(function)}
    hidden = names - await member.aturn(names)

    async def check(context: FunctionInvocationContext, next: _Next) -> None:
        await (next(context) if _hands_off(context.function) else _call(member, context, next))

    # The first filter is the innermost. A kernel that a tool passes on to a sub-agent has its caller's check.
    others = [entry for entry in kernel.function_invocation_filters if entry[0] != _FILTER_ID]
    view = kernel.model_copy(update={"function_invocation_filters": [(_FILTER_ID, check), *others]})

    def shown(method: str, *args: Any) -> list[KernelFunctionMetadata]:
        return [function for function in getattr(kernel, method)(*args) if _name(function) not in hidden]

    async def invoke_function_call(function_call: FunctionCallContent, *args: Any, **kwargs: Any) -> Any:
        mark = _asked.set(function_call)
        try:
            outcome = await type(kernel).invoke_function_call(view, function_call, *args, **kwargs)
        finally:
            _asked.reset(mark)
        await member.aturn()  # the kernel makes text of whatever a function raises, so a stop is raised here
        return outcome

    lists = ("get_full_list_of_function_metadata", "get_list_of_function_metadata")
    vars(view).update(
        {name: functools.partial(shown, name) for name in lists}, invoke_function_call=invoke_function_call
    )
    return view


def _name(function: KernelFunctionMetadata) -> str:
    return function.name if function.plugin_name in ("host", "mandat") else function.fully_qualified_name


def _hands_off(function: KernelFunction) -> bool:
    """Tell an orchestration's own functions, which only choose who speaks next."""
    method = getattr(function, "method", None)
    return isinstance(getattr(getattr(method, "func", method), "__self__", None), HandoffAgentActor)


async def _call(member: Member, context: FunctionInvocationContext, next: _Next) -> None:
    function, asked = context.function, _asked.get()
    sent = asked.to_kernel_arguments() if asked else {}
    # The model can send a parameter that it is not shown.
    own = [
        p for p in function.parameters if p.name not in _INJECTED and (p.include_in_function_choices or p.name in sent)
    ]
    defaults = {str(p.name): p.default_value for p in own if not p.is_required}
    if "operation" in (function.metadata.additional_properties or {}):  # from OpenAPI, where "" stands for no default
        defaults = {name: value for name, value in defaults.items() if value != ""}
    parsed = function.gather_function_parameters(context) if isinstance(function, KernelFunctionFromMethod) else None
    given = context.arguments if parsed is None else parsed
    values = {p.name: given[p.name] for p in own if p.name and p.name in given}

    async def run(allowed: dict[str, Any]) -> None:
        for arguments in (context.arguments, given):
            for name in values:
                arguments.pop(name, None)
            arguments.update(allowed)
        mark = _asked.set(None)
        try:
            with member.team.acting():
                await (next(context) if parsed is None else _run_method(context, parsed))
        finally:
            _asked.reset(mark)

    try:
        await member.acall(_name(function.metadata), lambda: Named(values, defaults), run)
    except (Denied, Stopped) as refusal:
        if not asked:
            raise refusal.refusal if isinstance(refusal, Denied) else refusal from None
        context.result = FunctionResult(function=function.metadata, value=str(refusal))


async def _run_method(context: FunctionInvocationContext, arguments: dict[str, Any]) -> None:
    """Run the function without parsing its arguments again, which could change them."""
    function: Any = context.function.model_copy()
    if getattr(function.method, "__name__", "") == "_as_kernel_function":  # an agent as a plugin
        protect(inspect.getclosurevars(function.method).nonlocals["self"])
    vars(function).update(gather_function_parameters=lambda _: arguments)
    await (function._invoke_internal_stream if context.is_streaming else function._invoke_internal)(context)


def spawn_tool(lead: Agent, worker: ChatCompletionAgent) -> KernelPlugin:
    """Return the plugin with which a model makes a sub-agent. `worker` runs as that."""
    protect(worker)

    @kernel_function(name=_spawn.NAME, description=_spawn.DESCRIPTION)
    async def spawn(**arguments: Any) -> str:
        async with _spawn.aspawned(worker.name, arguments) as task:
            return str(await worker.get_response(task))

    schema = _spawn.schema(lead)
    parameters = [
        KernelParameterMetadata(name=name, schema_data=described, is_required=name in schema["required"])
        for name, described in schema["properties"].items()
    ]
    return KernelPlugin("mandat", functions=KernelFunctionFromMethod(spawn, parameters=parameters))
