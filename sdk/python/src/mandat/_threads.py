"""Threads for the async forms' requests to the authority."""

import asyncio
import contextvars
import functools
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_THREADS = 32
# One for each loop, since a forked process would inherit a shared pool without its threads.
_pools = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, ThreadPoolExecutor]()


async def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `asyncio.to_thread`, whose few threads frameworks fill with tools. A stop must not wait for those."""
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        _pools[loop] = ThreadPoolExecutor(_THREADS, "mandat")
    call = functools.partial(function, *args, **kwargs)
    return await loop.run_in_executor(_pools[loop], contextvars.copy_context().run, call)


async def to_its_end(close: Callable[[], None]) -> None:
    """Run a close in a thread. A cancelled task must still end its delegations."""
    await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, close))
