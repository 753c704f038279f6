"""The decorator that asks before a function runs."""

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import aclosing
from typing import Any, TypeVar, overload

from ._admission import aadmit, admit
from ._agent import Agent, acting
from ._annotations import check_parameters
from ._binding import Binding
from ._errors import Refused
from ._question import Tool
from ._request import Label, Tier

F = TypeVar("F", bound=Callable[..., Any])


@overload
def guard(function: F, /) -> F: ...
@overload
def guard(
    *,
    name: str | None = None,
    tier: Tier = "critical",
    labels: Sequence[Label] = (),
    agent: Agent | None = None,
    wait: float = 0,
    unchecked: Collection[str] = (),
) -> Callable[[F], F]: ...
def guard(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    tier: Tier = "critical",
    labels: Sequence[Label] = (),
    agent: Agent | None = None,
    wait: float = 0,
    unchecked: Collection[str] = (),
) -> Any:
    """Make a function ask the authority before each call, and raise `Refused` unless it says yes.

    Args:
        name: what grants write after "host/"; by default the function's name.
        tier: how risky the tool is.
        labels: what the Rule of Two counts.
        agent: who acts; by default the agent of the enclosing block.
        wait: how many seconds to wait for an approval.
        unchecked: parameters that a framework fills in, which the authority does not see.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        if not inspect.isroutine(function):
            raise TypeError("guard wraps a function: put it below a framework's decorator, not above")
        tool, signature = name or function.__name__, inspect.signature(function)
        if isinstance(unchecked, str) or not signature.parameters.keys() >= set(unchecked):
            raise TypeError(f"unchecked must list parameters of {tool}")
        hidden = {*unchecked, *_receiver(function, signature)}
        check_parameters(function, tool, hidden)

        def begin(args: Any, kwargs: Any) -> tuple[Agent, Tool, Binding]:
            actor = agent or acting.innermost()
            if actor is None:
                hint = "call it in an agent's block (a new thread is in none), or give guard an agent"
                raise Refused("no_agent", f"no agent is acting, so {tool} cannot be checked", hint)
            return actor, Tool(tool, tier, labels), Binding(signature.bind(*args, **kwargs), hidden)

        def plain(*args: Any, **kwargs: Any) -> Any:
            call = admit(*begin(args, kwargs), wait)
            return function(*call.args, **call.kwargs)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            call = await aadmit(*begin(args, kwargs), wait)
            return await function(*call.args, **call.kwargs)

        async def stream(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            call = await aadmit(*begin(args, kwargs), wait)
            async with aclosing(function(*call.args, **call.kwargs)) as items:
                async for item in items:
                    yield item

        if inspect.isasyncgenfunction(function):
            return functools.wraps(function)(stream)
        return functools.wraps(function)(coroutine if inspect.iscoroutinefunction(function) else plain)

    return decorate if function is None else decorate(function)


def _receiver(function: Callable[..., Any], signature: inspect.Signature) -> list[str]:
    """Name the `self` of a method. Elsewhere that is an argument like any other."""
    owner = function.__qualname__.rpartition(".")[0]
    in_class = owner and not owner.endswith("<locals>")
    return ["self"] if in_class and list(signature.parameters)[:1] == ["self"] else []
