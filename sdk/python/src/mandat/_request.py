"""What a delegation asks for."""

import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypedDict

Tier = Literal["read", "write", "critical"]
Label = Literal["untrusted_input", "sensitive_data", "external_effect"]

_SPAN = re.compile(r"(\d+(?:\.\d+)?)([dhms]?)")
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "": 1}


class Request(TypedDict, total=False):
    """A delegation's terms. What is left out or None is inherited, and an empty list grants none."""

    intent: str | None
    audience: Sequence[str] | None
    scope: Sequence[str] | None
    tools: Sequence[str] | Mapping[str, Mapping[str, Any]] | None
    """Ids such as "files/read_*", or ids with their limits, as in a grant."""
    tier: Tier | None
    ttl: int | str | timedelta | None
    """Seconds, or a duration such as "10m"."""
    depth: int | None
    budget: Mapping[str, float] | None


def details_of(name: str, request: Request) -> dict[str, Any]:
    """Write a request for the authority, which refuses a field that is unknown or of the wrong type."""
    # A misspelt field must still be refused.
    details = {k: v for k, v in request.items() if v is not None or k not in Request.__annotations__}
    tools, ttl = details.get("tools"), details.get("ttl", 0)
    if isinstance(tools, list | tuple):
        details["tools"] = {tool: {} for tool in tools}
    if isinstance(ttl, timedelta):
        details["ttl"] = int(ttl.total_seconds())
    elif not isinstance(ttl, int | str):
        raise TypeError('ttl must be whole seconds, a timedelta or a duration such as "10m"')
    return {**details, "type": "mandat", "name": name}


def check_resume(resume: object) -> None:
    if not isinstance(resume, str) or not resume:
        raise TypeError("resume must be a string that is not empty")


def seconds_of(ttl: int | str | None) -> float | None:
    """Read a ttl only to choose a root that lasts. The authority reads it strictly."""
    return sum(float(count) * _UNITS[unit] for count, unit in _SPAN.findall(ttl)) if isinstance(ttl, str) else ttl
