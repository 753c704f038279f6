"""Which of a framework's agents acts with which key and grant."""

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self, TypedDict

from ._agent import Agent
from ._blocks import Blocks
from ._errors import Refused, Stopped
from ._request import Label, Request, Tier, check_resume
from ._threads import to_its_end

teams = Blocks["Team"]("mandat.teams")

_CLOSES_AT_ONCE = 16


class ToolTerms(TypedDict, total=False):
    """How risky a tool is, and what the Rule of Two counts."""

    tier: Tier
    labels: Sequence[Label]
    hosted: bool
    """Accepts that the model's provider runs the tool: the grant decides who is shown it, and no call is checked."""


@dataclass(frozen=True)
class PendingCall:
    """A request for approval that a member's call has met."""

    agent: str
    tool: str
    approval: str
    """The id for `Agent.wait_for_approval`."""
    url: str
    """The page at which a person answers."""


class Team:
    """The keys and grants of one run of a framework's agents. Adapters use the team of the enclosing block.

    Args:
        parent: who delegates to the members, each once and when it first acts. So peers are siblings.
        members: for each agent's name, the terms of its delegation, or the `Agent` that it acts as.
        tools: tools' tiers and labels, by name. A tool that is not listed is "critical".
        resume: makes the delegations durable under this id, such as a thread's.
        wait: how many seconds a call waits for an approval, before it interrupts the run or is denied.
    """

    def __init__(
        self,
        parent: Agent,
        members: Mapping[str, Request | Agent],
        *,
        tools: Mapping[str, ToolTerms] | None = None,
        resume: str | None = None,
        wait: float = 0,
    ) -> None:
        if resume is not None:
            check_resume(resume)
        self._parent, self._members, self._resume, self._wait = parent, dict(members), resume, wait
        self._terms = dict(tools or {})
        if unknown := {key for terms in self._terms.values() for key in terms} - ToolTerms.__annotations__.keys():
            raise TypeError(f"a tool's terms are tier, labels and hosted, not {min(unknown)!r}")
        self._made: dict[str, Agent] = {}
        self._making: dict[str, threading.Lock] = {}  # one each, so that no member waits for another's request
        self._closed = False
        # What members have learned, by name.
        self._stops: dict[str, Stopped] = {}
        self._usable: dict[tuple[str, str], bool] = {}
        self._awaiting: set[tuple[str, str]] = set()
        self._asked: dict[str, PendingCall] = {}

    @property
    def approvals(self) -> list[PendingCall]:
        """The requests for approval that the team's calls have met, oldest first."""
        return list(self._asked.copy().values())

    def agent(self, name: str) -> Agent:
        """Return the agent that a member acts as. A name with no entry is refused."""
        entry = self._entry(name)
        return entry if isinstance(entry, Agent) else self._delegate(name, self._parent, name, entry)

    def _entry(self, name: str) -> Request | Agent:
        if name not in self._members:
            hint = "the team has: " + ", ".join(sorted(self._members))
            raise Refused("no_agent", f"the agent {name!r} has no entry in the team", hint)
        return self._members[name]

    def _delegate(self, key: str, parent: Agent, name: str, request: Request) -> Agent:
        with self._making.setdefault(key, threading.Lock()):
            if self._closed:
                raise Stopped("expired", "the team is closed", "use it only inside its block")
            if key not in self._made:
                self._made[key] = parent.delegate(name, resume=self._resume and f"{key}\n{self._resume}", **request)
            return self._made[key]

    def _dismiss(self, key: str) -> None:
        """End a delegation whose work is done. A durable one stays, since its id could never be used again."""
        if not self._resume and (agent := self._made.get(key)):
            agent.close()
            self._made.pop(key, None)
            self._making.pop(key, None)

    def close(self) -> None:
        """End the delegations that this object made or resumed. A durable one is then stopped for good."""
        self._close(durable=True)

    async def aclose(self) -> None:
        await to_its_end(self.close)

    def _close(self, durable: bool) -> None:
        self._closed = True
        for making in self._making.copy().values():
            with making:  # a delegation that is under way must be ended too
                pass
        made = [agent for agent in self._made.copy().values() if durable or not agent._outlasts_block]
        with ThreadPoolExecutor(_CLOSES_AT_ONCE) as pool:
            closes = [pool.submit(agent.close) for agent in made]
        for close in closes:
            close.result()

    def _finish(self) -> None:
        if self._resume:
            return
        if self._awaiting:
            advice = "the team's end cancels its requests for approval; give it resume= to go on with a run later"
            logging.getLogger("mandat").warning(advice)
        self._close(durable=False)

    @contextmanager
    def acting(self) -> Iterator[Self]:
        """Be the team of a block that does not end the delegations."""
        try:
            yield self.__enter__()
        finally:
            teams.leave(self)

    def __enter__(self) -> Self:
        teams.enter(self)
        return self

    def __exit__(self, *_: object) -> None:
        teams.leave(self)
        self._finish()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        teams.leave(self)
        await to_its_end(self._finish)
