"""The adapter for AutoGen's agents and group chats. AutoGen has no hooks, so it wraps private parts of each agent.

chat = protect(Swarm([desk, clerk]))
"""

import asyncio
import copy
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractContextManager, aclosing, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, TypeVar, cast

from autogen_agentchat import agents, messages
from autogen_agentchat.base import Response
from autogen_agentchat.teams import BaseGroupChat
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core import CancellationToken, tools
from autogen_core.code_executor import CodeResult
from pydantic import BaseModel

from . import _spawn
from ._agent import Agent
from ._arguments import defaults_of, fields_of, misfit, same
from ._binding import Call, Named
from ._errors import Refused
from ._member import Denied, Member
from ._team import Team, teams

__all__ = ["protect", "spawn_tool"]

_Runner = TypeVar("_Runner", bound=agents.BaseChatAgent | BaseGroupChat)
_Events = AsyncGenerator[Any, None]

_WRAPPERS = (BaseGroupChat, agents.MessageFilterAgent, agents.SocietyOfMindAgent)
_CHECKABLE = (agents.AssistantAgent, agents.CodeExecutorAgent, *_WRAPPERS)
# What ended agents' turns in the enclosing group chat, which itself passes on only an error's text.
_refusals: ContextVar[list[Refused]] = ContextVar("mandat.autogen.refusals")


def protect(runner: _Runner, team: Team | None = None) -> _Runner:
    """Make an agent or group chat, and each agent in it or among its tools, act as the member of its own name.

    It changes `runner` and returns it. In an agent of a class of your own, only `guard` checks what the code does.
    """
    own = vars(runner)
    if team and own.get("_mandat_team") not in (None, team):
        raise ValueError(f"{runner.name} already has another team: to share it, run it in each team's block")
    if "_mandat_team" not in own:
        for part in _parts(runner):
            _follow(part)
        own.update(_replacements(runner))
    own["_mandat_team"] = team or own.get("_mandat_team")
    return runner


def _parts(runner: Any) -> list[Any]:
    if isinstance(runner, BaseGroupChat):
        return runner._participants
    if isinstance(runner, agents.MessageFilterAgent):
        return [runner._wrapped_agent]
    if isinstance(runner, agents.SocietyOfMindAgent):
        return [runner._team]
    benches = runner._workbench if isinstance(runner, agents.AssistantAgent) else []
    return [part for bench in benches for part in _used_as_tools(bench)]


def _used_as_tools(bench: tools.Workbench) -> list[Any]:
    held = bench._tools if isinstance(bench, tools.StaticWorkbench) else []
    return [tool._task_runner for tool in held if isinstance(tool, AgentTool | TeamTool)]


def _follow(part: Any) -> None:
    if isinstance(part, _CHECKABLE):
        protect(part)
    elif not (isinstance(part, agents.UserProxyAgent) or "_mandat_team" in vars(part)):
        hint = "if `guard` is enough for it, call protect on it first"
        raise TypeError(f"{part.name} is a {type(part).__name__}, whose actions cannot be checked: {hint}")


def _replacements(runner: Any) -> dict[str, Any]:
    if isinstance(runner, BaseGroupChat):
        return {"run_stream": partial(_chat, runner, runner.run_stream)}
    new: dict[str, Any] = {
        "on_messages": partial(_reply, runner, runner.on_messages),
        "on_messages_stream": partial(_reply_stream, runner, runner.on_messages_stream),
    }
    if isinstance(runner, _CHECKABLE) and getattr(runner, "_model_client", None):
        new["_model_client"] = _Model(runner.name, vars(runner)["_model_client"])
    if isinstance(runner, agents.AssistantAgent):
        new["_workbench"] = [_Workbench(runner.name, bench) for bench in runner._workbench]
    if isinstance(runner, agents.CodeExecutorAgent):
        new["execute_code_block"] = partial(_execute, runner.name, runner.execute_code_block)
    return new


async def _within(block: Callable[[], AbstractContextManager[Any]], events: _Events) -> _Events:
    """Run each step of a stream in the block, which must not hold for whoever reads the stream."""
    async with aclosing(events):
        while True:
            with block():
                if (event := await anext(events, None)) is None:
                    return
            yield event


@contextmanager
def _noting() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        _refusals.get([]).append(refusal)
        raise


async def _chat(chat: Any, run_stream: Callable[..., _Events], **options: Any) -> _Events:
    team, refusals = teams.innermost() or chat._mandat_team, list[Refused]()

    @contextmanager
    def block() -> Iterator[None]:
        mark = _refusals.set(refusals)
        try:
            with team.acting() if team else nullcontext():
                yield
        finally:
            _refusals.reset(mark)

    with _noting():
        try:
            async with aclosing(_within(block, run_stream(**options))) as events:
                async for event in events:
                    yield event
        except RuntimeError as error:
            raise next((refusal for refusal in refusals if str(refusal) in str(error)), error) from None


async def _reply_stream(agent: Any, respond: Callable[..., _Events], *args: Any, **kwargs: Any) -> _Events:
    with _noting():
        member = Member(agent.name, agent._mandat_team)
        await member.aturn()
        actor = member.agent()

        @contextmanager
        def block() -> Iterator[None]:
            with member.team.acting(), actor.acting():
                yield

        async with aclosing(_within(block, respond(*args, **kwargs))) as events:
            async for event in events:
                if isinstance(event, Response):  # a stop in a tool has so far been only that tool's result
                    await member.aturn()
                yield event


async def _reply(agent: Any, respond: Callable[..., Awaitable[Response]], *args: Any, **kwargs: Any) -> Any:
    async def stream() -> _Events:
        yield await respond(*args, **kwargs)

    [response] = [event async for event in _reply_stream(agent, stream)]
    return response


class _Model:
    """A model's client that takes no turn after a stop, and is shown only the usable tools."""

    def __init__(self, name: str, client: Any) -> None:
        self._name, self._client = name, client

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_client"), name)

    async def _shown(self, options: dict[str, Any]) -> dict[str, Any]:
        # A workbench's tools are schemas. The rest are handoffs, which give the peer nothing of this agent's.
        given = options.get("tools", ())
        usable = await Member(self._name).aturn(tool["name"] for tool in given if isinstance(tool, dict))
        shown = [tool for tool in given if not isinstance(tool, dict) or tool["name"] in usable]
        return options | {"tools": shown} if given else options

    async def create(self, *args: Any, **options: Any) -> Any:
        return await self._client.create(*args, **await self._shown(options))

    async def create_stream(self, *args: Any, **options: Any) -> _Events:
        async for chunk in self._client.create_stream(*args, **await self._shown(options)):
            yield chunk


class _Workbench(tools.StaticStreamWorkbench):
    """An agent streams only from this class. An exception from here would hang it, so each refusal is a result."""

    def __init__(self, name: str, bench: tools.Workbench) -> None:
        self._name, self._bench = name, bench

    def dump_component(self) -> Any:
        return self._bench.dump_component()

    async def list_tools(self) -> list[tools.ToolSchema]:
        return await self._bench.list_tools()

    async def call_tool_stream(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        cancellation_token: CancellationToken | None = None,
        call_id: str | None = None,
    ) -> _Events:
        events = asyncio.Queue[Any]()
        token = cancellation_token or CancellationToken()
        call = asyncio.create_task(self._call(name, arguments or {}, token, call_id, events.put_nowait))
        call.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while (event := await events.get()) is not None:
                yield event
            yield call.result()
        except Exception as error:
            text = tools.TextResultContent(content=self._format_errors(error))
            yield tools.ToolResult(name=name, result=[text], is_error=True)
        finally:
            call.cancel()

    async def _call(
        self, name: str, sent: Any, token: CancellationToken, call_id: str | None, emit: Callable[[Any], None]
    ) -> Any:
        bench, check = self._bench, partial(_check, self._name, name)
        for part in _used_as_tools(bench):  # it may have been added after `protect`
            _follow(part)
        streams = isinstance(bench, tools.StaticStreamWorkbench)
        # A subclass may do anything with its tools, so it is checked from outside, like any other workbench.
        if type(bench) in (tools.StaticWorkbench, tools.StaticStreamWorkbench):
            static = cast(tools.StaticWorkbench, bench)
            original = static._override_name_to_original.get(name, name)
            tool = next(tool for tool in static._tools if tool.name == original)
            checked = _checked(tool, check, emit if streams else lambda _: None)
            return await tools.StaticWorkbench([checked]).call_tool(original, sent, token, call_id)

        async def run(allowed: dict[str, Any], token: CancellationToken) -> Any:
            if isinstance(bench, tools.StaticStreamWorkbench):
                return await _last(bench.call_tool_stream(name, allowed, token, call_id), emit)
            return await bench.call_tool(name, allowed, token, call_id)

        schema = next(tool for tool in await bench.list_tools() if tool["name"] == name)
        return await check(lambda: Named.of_schema(schema.get("parameters", {}), sent), run, token)


async def _check(
    name: str, tool: str, bind: Callable[[], Call[Any]], run: Callable[..., Awaitable[Any]], token: CancellationToken
) -> Any:
    """Give the call a token of its own, through which a stop reaches work in other tasks and threads."""
    own = CancellationToken()
    token.add_callback(own.cancel)
    try:
        return await Member(name).acall(tool, bind, lambda allowed: run(allowed, own))
    except (Refused, asyncio.CancelledError):
        own.cancel()
        raise


def _checked(tool: Any, check: Callable[..., Awaitable[Any]], emit: Callable[[Any], None]) -> Any:
    """Copy the tool, so that it asks in `run`: only there have its defaults and validators been applied."""

    async def run(record: BaseModel, token: CancellationToken) -> Any:
        if isinstance(tool, tools.BaseStreamTool):
            return await _last(tool.run_stream(record, token), emit)
        if isinstance(tool, tools.FunctionTool) and not asyncio.iscoroutinefunction(tool._func):
            threaded = copy.copy(tool)  # its thread would not know who acts
            threaded._func = partial(copy_context().run, tool._func)
            return await threaded.run(record, token)
        return await tool.run(record, token)

    # A tool's own `run_json` might never reach `run`, so the copy has the standard one.
    checked = copy.copy(tool)
    checked.run_json = partial(tools.BaseTool.run_json, checked)
    checked.run = lambda record, token: check(partial(_Record, record), run, token)
    return checked


async def _last(stream: _Events, emit: Callable[[Any], None]) -> Any:
    """Pass on a tool's messages as they come, and return its last item, which is its result."""
    item = None
    async with aclosing(stream):
        async for item in stream:
            if isinstance(item, messages.BaseAgentEvent | messages.BaseChatMessage):
                emit(item)
    return item


class _Record:
    """A call whose arguments AutoGen has validated."""

    def __init__(self, record: BaseModel) -> None:
        self._record, self._fields = record, fields_of(record)
        self._named = Named(self._fields, defaults_of(type(record)))
        self.arguments = self._named.arguments

    def apply(self, allowed: Mapping[str, Any]) -> BaseModel:
        values = self._named.apply(allowed)
        if strays := values.keys() ^ self._fields.keys():
            raise misfit(min(strays))
        # An MCP tool sends each field that has been set, so the rest stay unset.
        return self._record.model_copy(update={k: v for k, v in values.items() if not same(v, self._fields[k])})


async def _execute(
    name: str, execute: Callable[..., Awaitable[Any]], code_blocks: Any, cancellation_token: CancellationToken
) -> Any:
    """Check a CodeExecutorAgent's run of code as the tool `execute_code`."""
    bind, token = partial(Named, {"blocks": code_blocks}, {}), cancellation_token
    try:
        return await _check(name, "execute_code", bind, lambda allowed, own: execute(allowed["blocks"], own), token)
    except Denied as denied:
        return CodeResult(exit_code=1, output=str(denied))


def spawn_tool(lead: Agent, worker: Callable[[], agents.BaseChatAgent]) -> tools.BaseTool[Any, Any]:
    """Return the tool with which a model makes a sub-agent. Agents remember, so `worker` builds one for each task."""
    return _SpawnTool(lead, worker)


class _SpawnArguments(BaseModel, extra="allow"):
    pass


class _SpawnTool(tools.BaseTool[_SpawnArguments, Any]):
    def __init__(self, lead: Agent, worker: Callable[[], agents.BaseChatAgent]) -> None:
        super().__init__(_SpawnArguments, str, _spawn.NAME, _spawn.DESCRIPTION)
        self._parameters, self._worker = cast(tools.ParametersSchema, _spawn.schema(lead)), worker

    @property
    def schema(self) -> tools.ToolSchema:
        return {"name": self.name, "description": self.description, "parameters": self._parameters}

    async def run(self, args: _SpawnArguments, cancellation_token: CancellationToken) -> Any:
        _follow(worker := self._worker())
        async with _spawn.aspawned(worker.name, fields_of(args)) as task:
            return (await worker.run(task=task, cancellation_token=cancellation_token)).messages[-1].to_text()
