"""Asking the authority about a call of a tool in the agent's own process."""

import json
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from ._arguments import plain, retyped, to_json
from ._binding import Call
from ._errors import Refused, Stopped, Unavailable, refusal
from ._grants import grant_of
from ._holder import Holder, Holding
from ._journal import GRANT_REASONS, Journal, excerpt
from ._request import Label, Tier

T = TypeVar("T")

_EVALUATE = "/access/v1/evaluation"
_ASK = "/v1/decisions/ask"


@dataclass(frozen=True)
class Tool:
    name: str
    tier: Tier = "critical"
    labels: Sequence[Label] = ()

    @property
    def id(self) -> str:
        return "host/" + self.name.removeprefix("host/")


class Asker:
    def __init__(self, holder: Holder, journal: Journal | None) -> None:
        self._holder, self._journal = holder, journal

    def check(self, tool: Tool, call: Call[T]) -> T:
        """Have the call judged, charged and recorded, and return what to run the tool with."""
        question = self._question(tool, call.arguments)
        held, ruling, refused = self._put(_EVALUATE, question)
        if refused is None:
            try:
                changed = "arguments" in ruling
                applied = call.apply(retyped(call.arguments, ruling["arguments"]) if changed else call.arguments)
            except Refused as error:
                refused = error
                ruling |= {"reason": error.reason, "message": error.message, "hint": error.hint}
                question["context"]["refused"] = error.reason
                with suppress(Refused):  # the record must not say that the call ran
                    self._put(_EVALUATE, question)
        if ruling:
            self._keep(tool, question["action"]["properties"]["arguments"], held, ruling, refused is None)
        if refused:
            raise refused
        return applied

    def ask(self, tool: Tool, arguments: Mapping[str, Any]) -> None:
        """Raise what `check` would raise now, but charge nothing and use up no approval."""
        if refused := self._put(_ASK, self._question(tool, arguments))[2]:
            raise refused

    def usable(self, tools: Sequence[Tool]) -> set[str]:
        """Return the names of the tools of which the grant could allow some call."""
        asked = {"token": self._holder.hold().token, "tools": [{"tool": t.id, "tier": t.tier} for t in tools]}
        reply = self._holder.authority.post(self._holder.key, "/v1/grants/usable", asked, repeatable=True)
        usable = set(reply.get("tools") or ())
        return {tool.name for tool in tools if tool.id in usable}

    def _question(self, tool: Tool, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "subject": {"type": "agent", "id": self._holder.key.did},
            "action": {"name": "call", "properties": {"arguments": plain(dict(arguments)), "tier": tool.tier}},
            "resource": {"type": "tool", "id": tool.name, "properties": {"labels": tool.labels}},
            "context": {"idempotency_key": secrets.token_urlsafe(16)},
        }

    def _put(self, path: str, question: dict[str, Any]) -> tuple[Holding, dict[str, Any], Refused | None]:
        for _ in range(2):  # a token may be over while its delegation is not
            held = self._holder.hold()
            verdict = self._holder.authority.post(self._holder.key, path, question, held.token, repeatable=True)
            ruling = verdict["context"] if isinstance(verdict.get("context"), dict) else {}
            if verdict.get("decision") is True and ruling:
                return held, ruling, None
            refused = refusal(ruling) or Unavailable("unavailable", "the authority's reply is not a verdict")
            if isinstance(refused, Stopped):
                self._holder.discard(held)
            if refused.reason != "expired":
                break
        return held, ruling, refused

    def _keep(self, tool: Tool, sent: Any, held: Holding, ruling: Mapping[str, Any], allowed: bool) -> None:
        if self._journal is None:
            return
        call = {"tool": tool.id, "tier": tool.tier, "args": json.loads(to_json(sent)), "delegation": held.id}
        call["verdict"] = "allowed" if allowed else "denied"
        call |= {key: ruling[key] for key in ("decision", "reason", "message", "hint", "approval") if key in ruling}
        if call.get("reason") in GRANT_REASONS:
            with suppress(Refused):
                call["grant"] = excerpt(grant_of(self._holder, held), tool.id)
        self._journal.add(call)
