"""Asking people in advance, and waiting for their answer."""

import asyncio
import math
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ._arguments import plain
from ._authority import TIMEOUT
from ._errors import ApprovalRequired, Refused, Unavailable
from ._holder import Holder

_AWAIT = "/v1/approvals/await"
_PAUSE = 0.5


@dataclass(frozen=True)
class Answer:
    """How one call of a plan was answered."""

    id: str
    tool: str
    state: str
    """One of approved, used (already made), denied, expired and cancelled."""
    note: str
    """What the person who denied the call wrote."""

    @property
    def approved(self) -> bool:
        """Whether the call is approved and not yet made."""
        return self.state == "approved"


def request_plan(holder: Holder, calls: Iterable[tuple[str, Mapping[str, Any]]]) -> str:
    planned = [{"tool": tool, "arguments": plain(dict(arguments))} for tool, arguments in calls]
    held = holder.hold()
    reply = holder.authority.post(holder.key, "/v1/approvals/request", {"token": held.token, "calls": planned})
    if not held.claims.get("supervised"):  # the next token will be, so that a denial holds
        holder.discard(held)
    with suppress(LookupError, TypeError):
        return str(reply["approvals"][0]["plan"])
    raise Unavailable("unavailable", "the authority opened no request")


def wait_for_status(holder: Holder, approval: str, seconds: float) -> dict[str, Any]:
    """Return how a request or a plan stands, once every call has its answer."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        with suppress(Unavailable):
            status = holder.authority.post(holder.key, _AWAIT, {"id": approval}, timeout=min(left, TIMEOUT))
            if status.get("state") != "pending":
                return status
        time.sleep(max(0, min(_PAUSE, deadline - time.monotonic())))
    raise _unanswered(holder, approval)


async def await_status(holder: Holder, approval: str, seconds: float) -> dict[str, Any]:
    with suppress(TimeoutError):
        async with asyncio.timeout(None if seconds == math.inf else seconds):
            while True:
                with suppress(Unavailable):
                    status = await holder.authority.apost(holder.key, _AWAIT, {"id": approval})
                    if status.get("state") != "pending":
                        return status
                await asyncio.sleep(_PAUSE)
    raise _unanswered(holder, approval)


def require_approved(status: dict[str, Any]) -> None:
    state = str(status.get("state"))
    if state in ("approved", "used"):
        return
    partly = any(call["state"] in ("approved", "used") for call in status.get("calls", ()))
    message = "the plan is only partly approved" if partly else f"the request for approval is {state}"
    raise Refused("policy", message, status.get("note", ""))


def answers(status: dict[str, Any]) -> list[Answer]:
    if not status.get("calls"):
        raise Unavailable("unavailable", "the authority is too old to give an answer for each call")
    return [Answer(call["id"], call["tool"], call["state"], call.get("note", "")) for call in status["calls"]]


def _unanswered(holder: Holder, approval: str) -> ApprovalRequired:
    url = f"{holder.authority.issuer}/console/approvals/{approval}"
    hint = f"an approver can answer at {url} while you wait again; then repeat the call"
    return ApprovalRequired("approval_required", "no answer came in time", hint, approval, url)
