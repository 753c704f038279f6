"""The tool with which a model makes a sub-agent. Each adapter's `spawn_tool` dresses it for a framework.

It is checked as "host/spawn_agent", like any other tool, so a grant can limit it and the record shows it.
"""

import secrets
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, cast, get_args

from ._agent import Agent
from ._arguments import to_json
from ._errors import Refused, Stopped
from ._key import digest
from ._request import Request, Tier
from ._team import Team, teams
from ._threads import in_thread

NAME = "spawn_agent"
DESCRIPTION = "Hand a task to a new sub-agent, and return its answer. Give it only the tools that the task needs."

_TERMS = ("tools", "tier", "ttl", "budget")
# A lead that acts only for users has no grant to show, and each user's differs.
_ANY_USERS: dict[str, Any] = {"tools": {"host/*": {}}, "tier": "critical"}


def schema(lead: Agent) -> dict[str, Any]:
    """Describe what the lead could hand on. The schema only guides the model: the authority judges its request."""
    try:
        grant = lead.delegation().grant
    except Refused as refusal:
        if refusal.reason != "unauthorized_client":
            raise
        grant = _ANY_USERS
    ids = sorted(tool for tool, entry in grant.get("tools", {}).items() if entry.get("cases") != [])
    if not any(f"host/{NAME}" == tool or (tool[-1] == "*" and f"host/{NAME}".startswith(tool[:-1])) for tool in ids):
        raise Refused("tool", f"the lead's grant lacks host/{NAME}", "add it to the grant's tools")
    ids = [tool for tool in ids if tool != f"host/{NAME}"]
    choices: dict[str, Any] = {"enum": ids}
    if grant is _ANY_USERS:
        choices = {"description": "An id, such as host/NAME for the tool NAME"}
    elif not ids or any(tool.endswith("*") for tool in ids):
        choices = {"description": "One of these, with any * kept or filled in: " + ", ".join(ids)}
    tiers = get_args(Tier)
    properties: dict[str, Any] = {
        "name": {"type": "string", "description": "A short name, which operators see."},
        "task": {"type": "string", "description": "All that the sub-agent is told."},
        "tools": {"type": "array", "items": {"type": "string", **choices}},
        "tier": {"type": "string", "enum": list(tiers[: tiers.index(grant["tier"]) + 1])},
        "ttl": {"type": "integer", "minimum": 1, "description": "Its lifetime in seconds."},
    }
    if "ttl" in grant:
        properties["ttl"]["maximum"] = grant["ttl"]
    if budget := grant.get("budget"):
        limits = {name: {"type": "number", "minimum": 0, "maximum": most} for name, most in budget.items()}
        properties["budget"] = {"type": "object", "properties": limits, "additionalProperties": False}
    required = ["name", "task", "tools"]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


class _Spawned:
    def __init__(self, arguments: Mapping[str, Any], call_id: str) -> None:
        self._parent, self._team = Agent.current(), teams.innermost() or Team(Agent.current(), {})
        name, task, tools = (arguments.get(key) for key in ("name", "task", "tools"))
        if not (isinstance(name, str) and isinstance(task, str) and isinstance(tools, list)):
            raise Refused("argument", "a sub-agent needs a name, a task and a list of tools")
        if not all(isinstance(tool, str) for tool in tools) or not isinstance(arguments.get("ttl") or 0, int | str):
            raise Refused("argument", "tools must be ids, and ttl whole seconds")
        self.task, self._name = task, name
        self._request = cast(Request, {key: arguments.get(key) for key in _TERMS})
        # A run that resumes repeats the call, and must find the same sub-agent.
        self._key = digest(to_json([self._parent.did, call_id or secrets.token_hex(16), name, self._request]).encode())

    def team(self, worker: str) -> Team:
        child = self._team._delegate(self._key, self._parent, self._name, self._request)
        return Team(child, {worker: child}, tools=self._team._terms, wait=self._team._wait)

    def dismiss(self) -> None:
        with suppress(Stopped):
            self._team._dismiss(self._key)


@contextmanager
def spawned(worker: str, arguments: Mapping[str, Any], call_id: str = "") -> Iterator[str]:
    """Delegate as the model asks, and give the task. In the block, only the agent named `worker` has an entry.

    After an exception, which may be the framework's interrupt, the sub-agent lasts as long as the team.
    """
    spawn = _Spawned(arguments, call_id)
    with spawn.team(worker).acting():
        yield spawn.task
    spawn.dismiss()


@asynccontextmanager
async def aspawned(worker: str, arguments: Mapping[str, Any], call_id: str = "") -> AsyncIterator[str]:
    spawn = _Spawned(arguments, call_id)
    with (await in_thread(spawn.team, worker)).acting():
        yield spawn.task
    await in_thread(spawn.dismiss)
