"""What every adapter does for one of a framework's agents: before a model's turn, and around a tool's call."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from ._admission import aadmit, admit, running
from ._agent import Agent
from ._binding import Call
from ._errors import ApprovalRequired, Refused, Stopped
from ._question import Tool
from ._team import PendingCall, Team, teams
from ._threads import in_thread

A = TypeVar("A")
T = TypeVar("T")

# Most calls end sooner, and so cost no request to watch for a stop.
_WATCH_AFTER = 0.05


class Denied(Exception):
    """A refusal after which the run goes on. The model reads its text."""

    def __init__(self, refusal: Refused, approval: str = "") -> None:
        hint = f" Hint: {refusal.hint}" if refusal.hint else ""
        super().__init__(f"Refused by Mandat ({refusal.reason}): {refusal.message}.{hint}")
        self.refusal = refusal
        self.approval = approval
        """Set if the call has not begun and waits for people: the framework should interrupt the run."""


class Member:
    """Its methods raise `Stopped` when the run must end. Making one asks nobody."""

    def __init__(self, name: str | None, team: Team | None = None) -> None:
        """Find the entry in the team of the enclosing block or, outside any, in the one given."""
        team = teams.innermost() or team
        if team is None:
            hint = "run it in a Team's block (a new thread is in none), or give the adapter a team"
            raise Refused("no_agent", f"the agent {name!r} runs with no team", hint)
        self.name, self.team = name or "", team
        team._entry(self.name)

    def agent(self) -> Agent:
        # A lead would take another root, but its run is over.
        if stop := self.team._stops.get(self.name):
            raise Stopped(stop.reason, stop.message, stop.hint)
        return self.team.agent(self.name)

    def turn(self, tools: Iterable[str] = ()) -> set[str]:
        """Refuse a model's turn after a stop, and return those of the tools that the model may be shown."""
        names, known = set(tools), self.team._usable
        with self._heeding():
            agent = self.agent()
            agent.watch(0)
            if new := [self._tool(name) for name in names if (self.name, name) not in known]:
                usable = agent._asker.usable(new)
                known.update({(self.name, tool.name): tool.name in usable for tool in new})
        return {name for name in names if known[self.name, name]}

    async def aturn(self, tools: Iterable[str] = ()) -> set[str]:
        return await in_thread(self.turn, list(tools))

    def accept_hosted(self, tool: str) -> None:
        """Refuse to show a tool that runs at the model's provider, unless the team accepts that it goes unchecked."""
        if not self.team._terms.get(tool, {}).get("hosted"):
            hint = f"remove it, or accept that with the team's tools={{{tool!r}: {{'hosted': True}}}}"
            raise Refused("tool", f"{tool} runs at the model's provider, so its calls cannot be checked", hint)

    async def apending(self, tool: str, bind: Callable[[], Call[Any]]) -> str:
        """Return the request for approval that a call would wait for, if any. It charges nothing.

        Any other refusal is left for the call itself to meet.
        """
        try:
            await in_thread(self._ask, tool, bind)
        except ApprovalRequired as asked:
            self._note(tool, asked)
            return asked.approval
        except Stopped:
            raise
        except Refused:
            pass
        return ""

    def _ask(self, tool: str, bind: Callable[[], Call[Any]]) -> None:
        with self._heeding():
            if self.may_pause():
                self.agent()._asker.ask(self._tool(tool), bind().arguments)

    def may_pause(self) -> bool:
        """Only a supervised token's calls can need approval, and a team that waits asks in the call."""
        return not self.team._wait and bool(self.agent()._holder.hold().claims.get("supervised"))

    def call(self, tool: str, bind: Callable[[], Call[A]], run: Callable[[A], T]) -> T:
        """Run a tool as the agent, with the arguments that the authority allows, or raise `Denied`."""
        with self._admitting(tool):
            agent, call = self.agent(), _Noted(bind())
            allowed = admit(agent, self._tool(tool), call, self.team._wait)
        try:
            with self.team.acting(), running(agent, self._tool(tool), call.allowed):
                return run(allowed)
        except Refused as inner:
            self.turn()
            raise Denied(_from_inside(tool, inner)) from None

    async def acall(self, tool: str, bind: Callable[[], Call[A]], run: Callable[[A], Awaitable[T]]) -> T:
        """Like `call`, and a stop cancels the tool."""
        with self._admitting(tool):
            agent, call = await in_thread(self.agent), _Noted(bind())
            allowed = await aadmit(agent, self._tool(tool), call, self.team._wait)
        try:
            with self.team.acting(), running(agent, self._tool(tool), call.allowed):
                return await self._until_stop(agent, run(allowed))
        except Refused as inner:
            await self.aturn()
            raise Denied(_from_inside(tool, inner)) from None

    async def _until_stop(self, agent: Agent, work: Awaitable[T]) -> T:
        """Await the work in this task, whose context and cancel scopes the framework may rely on."""
        refusals: list[Refused] = []

        async def cancel_at_stop(scope: asyncio.Timeout) -> None:
            await asyncio.sleep(_WATCH_AFTER)
            try:
                with self._heeding():
                    await agent.awatch()
            except Refused as refusal:
                refusals.append(refusal)
                scope.reschedule(0)

        try:
            async with asyncio.timeout(None) as scope:
                watcher = asyncio.create_task(cancel_at_stop(scope))
                try:
                    return await work
                finally:
                    watcher.cancel()
        except TimeoutError:
            if not refusals:  # the tool's own
                raise
        raise refusals[0]

    def _note(self, tool: str, asked: ApprovalRequired) -> None:
        self.team._awaiting.add((self.name, tool))
        self.team._asked[asked.approval] = PendingCall(self.name, tool, asked.approval, asked.url)

    def _tool(self, name: str) -> Tool:
        terms = self.team._terms.get(name, {})
        return Tool(name, terms.get("tier") or "critical", terms.get("labels") or ())

    @contextmanager
    def _heeding(self) -> Iterator[None]:
        try:
            yield
        except Stopped as stop:
            self.team._stops[self.name] = stop
            raise

    @contextmanager
    def _admitting(self, tool: str) -> Iterator[None]:
        self.team._awaiting.discard((self.name, tool))
        try:
            with self._heeding():
                yield
        except Stopped:
            raise
        except ApprovalRequired as asked:
            self._note(tool, asked)
            raise Denied(asked, asked.approval) from None
        except Refused as refusal:
            raise Denied(refusal) from None


@contextmanager
def raised_as(fatal: type[Exception]) -> Iterator[None]:
    """Make a refusal also the one kind of exception that a framework neither wraps nor retries."""
    try:
        yield
    except fatal:
        raise
    except Refused as refusal:
        kind, fields = type(refusal), (refusal.reason, refusal.message, refusal.hint, refusal.approval, refusal.url)
        both = type(kind.__name__, (kind, fatal), {"__reduce__": lambda _: (kind, fields)})  # so that it pickles
        raise both(*fields) from None


def _from_inside(tool: str, refusal: Refused) -> Refused:
    """Word what a tool met, such as a sub-agent's stop, so that the model does not take it for its own."""
    if isinstance(refusal, Stopped):
        return Refused(refusal.reason, f"an agent inside {tool} was stopped, and you were not", "go on without it")
    return Refused(refusal.reason, f"inside {tool}: {refusal.message}", refusal.hint, refusal.approval, refusal.url)


class _Noted(Generic[A]):
    """A call that remembers which arguments were allowed."""

    def __init__(self, call: Call[A]) -> None:
        self._call = call
        self.arguments = self.allowed = call.arguments

    def apply(self, allowed: Mapping[str, Any]) -> A:
        self.allowed = dict(allowed)
        return self._call.apply(allowed)
