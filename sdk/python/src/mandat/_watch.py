"""The stop signal: a request that the authority holds until the delegation is over."""

import asyncio
import math
import time
from contextlib import suppress
from typing import Any

from ._authority import TIMEOUT
from ._errors import Stopped, Unavailable
from ._holder import Holder, Holding
from ._threads import in_thread

_WATCH = "/v1/delegations/watch"
_PAUSE = 0.1
_LEAST_PATIENCE = 2.0


class Watch:
    """Believes the last answer for one lease, as a verifier does."""

    def __init__(self, holder: Holder) -> None:
        self._holder = holder
        self._sure_until = 0.0

    def watch(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        wait, left = False, math.inf
        while left > 0:
            if not (wait := self._ask(wait, left)):
                time.sleep(max(0, min(_PAUSE, deadline - time.monotonic())))
            left = deadline - time.monotonic()

    async def awatch(self, seconds: float) -> None:
        await in_thread(self.watch, 0)
        holder = self._holder
        with suppress(TimeoutError):
            async with asyncio.timeout(None if seconds == math.inf else seconds):
                while seconds > 0:
                    try:
                        held = await holder.ahold()
                        message, asked = {"delegation": held.id, "wait": True}, time.time()
                        reply = await holder.authority.apost(holder.key, _WATCH, message, self._patience(True))
                        self._read(held, asked, reply)
                    except Unavailable:
                        # A tool may have kept this loop from reading the answer, so a thread asks again.
                        await in_thread(self._ask, False, _LEAST_PATIENCE)
                        await asyncio.sleep(_PAUSE)

    def _ask(self, wait: bool, at_most: float) -> bool:
        holder = self._holder
        try:
            held, asked = holder.hold(), time.time()
            message, patience = {"delegation": held.id, "wait": wait}, min(at_most, self._patience(wait))
            reply = holder.authority.post(holder.key, _WATCH, message, timeout=patience, repeatable=not wait)
        except Unavailable:
            if time.time() >= self._sure_until:
                raise
            return False
        return self._read(held, asked, reply)

    def _patience(self, wait: bool) -> float:
        left = self._sure_until - time.time()
        if left <= 0:
            return TIMEOUT
        # A question may be asked just before the lease ends, and a sound authority needs time to answer.
        return left if wait else max(left, _LEAST_PATIENCE)

    def _read(self, held: Holding, asked: float, reply: dict[str, Any]) -> bool:
        """Raise unless the agent goes on, and tell whether the next request may be held."""
        state, lease = reply.get("state"), reply.get("lease_ms")
        if state == "live" and isinstance(lease, int):
            self._sure_until = asked + lease / 1000
            return True
        self._holder.discard(held)
        if state != "ended":
            raise Stopped("revoked", "the delegation, or one above it, was revoked", "stop working")
        if not self._holder.is_lead:  # which takes another root
            raise Stopped("expired", "the delegation has ended", "ask the parent to delegate again")
        return False
