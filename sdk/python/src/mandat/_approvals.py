"""Asking people in advance, and waiting for their answer."""

import asyncio
import math
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from ._arguments import plain
from ._authority import TIMEOUT
from ._errors import ApprovalRequired, Refused, Unavailable
from ._holder import Holder

_AWAIT = "/v1/approvals/await"
_PAUSE = 0.5


def request_plan(holder: Holder, calls: Iterable[tuple[str, Mapping[str, Any]]]) -> str:
    planned = [{"tool": tool, "arguments": plain(dict(arguments))} for tool, arguments in calls]
    reply = holder.authority.post(holder.key, "/v1/approvals/request", {"token": holder.hold().token, "calls": planned})
    with suppress(LookupError, TypeError):
        return str(reply["approvals"][0]["plan"])
    raise Unavailable("unavailable", "the authority opened no request")


def wait_for_approval(holder: Holder, approval: str, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        with suppress(Unavailable):
            if _approved(holder.authority.post(holder.key, _AWAIT, {"id": approval}, timeout=min(left, TIMEOUT))):
                return
        time.sleep(max(0, min(_PAUSE, deadline - time.monotonic())))
    raise _unanswered(approval)


async def await_approval(holder: Holder, approval: str, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(None if seconds == math.inf else seconds):
            while True:
                with suppress(Unavailable):
                    if _approved(await holder.authority.apost(holder.key, _AWAIT, {"id": approval})):
                        return
                await asyncio.sleep(_PAUSE)
    raise _unanswered(approval)


def _approved(status: dict[str, Any]) -> bool:
    state = str(status.get("state"))
    if state not in ("pending", "approved", "used"):
        raise Refused("policy", f"the request for approval is {state}", status.get("note", ""))
    return state != "pending"


def _unanswered(approval: str) -> ApprovalRequired:
    return ApprovalRequired("approval_required", "no answer came in time", "wait again, then repeat the call", approval)
