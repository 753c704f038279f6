"""Guarded copies of the OpenAI Agents SDK's tools. The user's own are left as they are, since agents share them."""

import copy
import functools
import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, cast

import agents
from agents import AgentsException, FunctionTool, ModelBehaviorError, RunContextWrapper, Tool
from agents import tool as sdk
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval, evaluate_needs_approval_setting
from pydantic.fields import FieldInfo

from ._arguments import defaults_of, fields_of, stated
from ._binding import Binding, Call, Named
from ._errors import Refused
from ._member import Denied, Member, raised_as

_Find = Callable[[], Member]
_LOCAL = (FunctionTool, agents.CustomTool, agents.ApplyPatchTool, agents.LocalShellTool, agents.ComputerTool)


class FunctionGuard:
    """For functions, MCP servers' tools, agents as tools, and a `FunctionTool` made by hand."""

    def __init__(self, tool: FunctionTool, member: _Find) -> None:
        self._tool, self._member = tool, member

    def guarded(self, pauses: bool) -> FunctionTool:
        tool = copy.copy(self._tool)
        tool.on_invoke_tool = self._invoke
        if pauses or callable(tool.needs_approval):  # with any callback, the SDK pauses for a call that is not JSON
            tool.needs_approval = self._needs_approval
        return tool

    async def pending(self, sent: str) -> bool:
        try:
            with raised_as(AgentsException):
                return bool(await self._member().apending(self._tool.qualified_name, lambda: self._bind(sent)))
        except ModelBehaviorError:  # the call will meet it too
            return False

    async def _needs_approval(self, context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        sent = json.dumps(arguments)
        own = await evaluate_function_tool_approval(self._tool, context, sent, call_id)
        return await self.pending(sent) or own.outcome != "invoke"

    def _bind(self, sent: str) -> Call[Any]:
        if hasattr(self._tool, "__wrapped__"):
            return _FunctionCall(self._tool, sent)
        arguments = sdk._parse_function_tool_json_input(tool_name=self._tool.name, input_json=sent)
        return Named.of_schema(self._tool.params_json_schema, arguments)

    async def _invoke(self, context: ToolContext[Any], sent: str) -> Any:
        invoke = sdk.set_function_tool_failure_error_function(copy.copy(self._tool), self._fail).on_invoke_tool
        began = False

        async def run(allowed: Any) -> Any:
            nonlocal began
            began = True
            if isinstance(allowed, dict):
                return await invoke(context, json.dumps(allowed))
            context._function_tool_arguments = allowed  # so they are not validated again
            return await invoke(context, sent)

        try:
            with raised_as(AgentsException):
                return await self._member().acall(self._tool.qualified_name, lambda: self._bind(sent), run)
        except Denied as denied:
            setattr(context, sdk._DEFAULT_FAILURE_HANDLED_ATTR, True)  # the text need not fit an output schema
            return str(denied)
        except Exception as error:
            if began or (text := await self._fail(context, error)) is None:
                raise
            return text

    async def _fail(self, context: RunContextWrapper[Any], error: Exception) -> Any:
        """Word a failure as the tool would, but do not lose a refusal, such as a sub-agent's stop."""
        if isinstance(error, Refused):
            raise error
        word = sdk.maybe_invoke_function_tool_failure_error_function
        return await word(function_tool=self._tool, context=context, error=error)


class _FunctionCall:
    """A call of a `function_tool`, validated by the tool's own parser."""

    def __init__(self, tool: FunctionTool, sent: str) -> None:
        parse = cast(Any, tool.on_invoke_tool).prepare_arguments(sent, tool.name).owner
        self._parsed = parse(sent, tool.name)
        schema = inspect.getclosurevars(parse).nonlocals["schema"]
        defaults = defaults_of(schema.params_pydantic_model)
        parameters = [
            p.replace(default=defaults.get(p.name, p.default)) if isinstance(p.default, FieldInfo) else p
            for p in list(schema.signature.parameters.values())[schema.takes_context :]
        ]
        self._binding = Binding(inspect.Signature(parameters).bind(*self._parsed.args, **self._parsed.kwargs))
        self.arguments = self._binding.arguments

    def apply(self, allowed: Mapping[str, Any]) -> Any:
        bound = self._binding.apply(allowed)
        return replace(self._parsed, args=list(bound.args), kwargs=bound.kwargs)


def is_hosted(tool: Tool) -> bool:
    if isinstance(tool, agents.ShellTool):
        return tool.executor is None
    return not isinstance(tool, (*_LOCAL, agents.ToolSearchTool))


def guard_builtin(tool: Any, member: _Find) -> Tool:
    """Guard a tool whose form the provider defines. The SDK gives the model the text of what its handler raises."""

    async def call(arguments: Mapping[str, Any], handler: Callable[[dict[str, Any]], Any]) -> Any:
        async def run(allowed: dict[str, Any]) -> Any:
            return await result if inspect.isawaitable(result := handler(allowed)) else result

        return await member().acall(tool.name, lambda: Named(arguments, {}), run)

    async def needs_approval(context: RunContextWrapper[Any], action: Any, call_id: str) -> bool:
        own = await evaluate_needs_approval_setting(tool.needs_approval, context, action, call_id)
        return bool(await member().apending(tool.name, lambda: Named(_arguments(action), {}))) or own

    async def shell(request: Any) -> Any:
        def run(allowed: dict[str, Any]) -> Any:
            data = replace(request.data, action=agents.ShellActionRequest(**allowed))
            return tool.executor(replace(request, data=data))

        return await call(_arguments(request.data.action), run)

    async def local_shell(request: Any) -> Any:
        def run(allowed: dict[str, Any]) -> Any:
            data = request.data.model_copy(update={"action": type(request.data.action)(**allowed)})
            return tool.executor(replace(request, data=data))

        try:
            return await call(_arguments(request.data.action), run)
        except Denied as denied:
            return str(denied)

    async def edit(operation: Any) -> Any:
        def run(allowed: dict[str, Any]) -> Any:
            changed = replace(operation, **{"diff": None, "move_to": None, **allowed})
            return getattr(tool.editor, changed.type)(changed)

        return await call(_arguments(operation), run)

    async def custom(context: ToolContext[Any], text: str) -> Any:
        return await call(_arguments(text), lambda allowed: tool.on_invoke_tool(context, allowed["input"]))

    async def computer(*, run_context: RunContextWrapper[Any]) -> Any:
        real = await agents.resolve_computer(tool=tool, run_context=run_context)

        def action(name: str) -> Any:
            @functools.wraps(method := getattr(real, name))
            async def act(*args: Any, **kwargs: Any) -> Any:
                names = list(inspect.signature(getattr(agents.AsyncComputer, name)).parameters)[1:]

                def run(allowed: dict[str, Any]) -> Any:
                    return method(*[allowed[key] for key in names], **{key: allowed[key] for key in kwargs})

                try:
                    return await call({"action": name, **dict(zip(names, args, strict=True)), **kwargs}, run)
                except Denied as denied:  # the model can be sent only a screenshot
                    raise denied.refusal from None

            return staticmethod(act)

        actions = {name: action(name) for name in agents.AsyncComputer.__abstractmethods__}
        screen = {"environment": real.environment, "dimensions": real.dimensions}
        return type("Computer", (agents.AsyncComputer,), actions | screen)()

    match tool:
        case agents.ShellTool() if tool.executor:
            return replace(tool, executor=shell, needs_approval=needs_approval)
        case agents.LocalShellTool():
            return replace(tool, executor=local_shell)
        case agents.ApplyPatchTool():
            editor = SimpleNamespace(create_file=edit, update_file=edit, delete_file=edit)
            return replace(tool, editor=editor, needs_approval=needs_approval)
        case agents.CustomTool():
            return replace(tool, on_invoke_tool=custom, needs_approval=needs_approval)
        case agents.ComputerTool():
            return replace(tool, computer=computer)
    return cast(Tool, tool)


def _arguments(action: Any) -> dict[str, Any]:
    fields = {"input": action} if isinstance(action, str) else fields_of(action)
    own = {name: value for name, value in fields.items() if name not in ("ctx_wrapper", "call_id")}
    return stated(own, dict.fromkeys(own))
