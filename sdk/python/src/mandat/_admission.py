"""The one way to a tool's run, for `guard` and for the adapters."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

from ._agent import Agent
from ._arguments import same
from ._binding import Call
from ._errors import ApprovalRequired
from ._question import Tool
from ._threads import in_thread

T = TypeVar("T")

# The call that an adapter has admitted and is about to run. The tool's own guard takes it, once.
_admitted: ContextVar[list[tuple[Agent, Tool, dict[str, Any]]]] = ContextVar("mandat.admitted")


def admit(agent: Agent, tool: Tool, call: Call[T], wait: float) -> T:
    """Return what to run the tool with, having waited up to `wait` seconds for an approval."""
    if _was_admitted(agent, tool, call):
        return call.apply(call.arguments)
    try:
        return agent._asker.check(tool, call)
    except ApprovalRequired as asked:
        if not wait:
            raise
        agent.wait_for_approval(asked.approval, wait)
    return agent._asker.check(tool, call)


async def aadmit(agent: Agent, tool: Tool, call: Call[T], wait: float) -> T:
    try:
        return await in_thread(admit, agent, tool, call, 0)
    except ApprovalRequired as asked:
        if not wait:
            raise
        await agent.await_approval(asked.approval, wait)
    return await in_thread(admit, agent, tool, call, 0)


@contextmanager
def running(agent: Agent, tool: Tool, arguments: dict[str, Any]) -> Iterator[None]:
    """Run an admitted call as its agent. If the tool has `guard` too, it is not charged or approved twice."""
    mark = _admitted.set([(agent, tool, arguments)])
    try:
        with agent.acting():
            yield
    finally:
        _admitted.get().clear()
        _admitted.reset(mark)


def _was_admitted(agent: Agent, tool: Tool, call: Call[Any]) -> bool:
    with suppress(LookupError):
        admitted = _admitted.get()
        actor, checked, arguments = admitted[0]
        as_strictly = checked.tier in (tool.tier, "critical") and set(checked.labels) >= set(tool.labels)
        if actor is agent and checked.id == tool.id and as_strictly and same(arguments, call.arguments):
            return bool(admitted.pop())
    return False
