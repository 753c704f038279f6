"""Refusals, and how they are read from each place that sends one."""

from collections.abc import Mapping
from typing import Any

_MCP_META = "mandat/refusal"
_MCP_CODE = -31403


class Refused(Exception):
    """The request was not allowed. Its text holds no secret, and can be shown to a model."""

    def __init__(self, reason: str, message: str, hint: str = "", approval: str = "", url: str = "") -> None:
        super().__init__(reason, message, hint, approval)
        self.reason = reason
        """A stable word, such as "argument" or "invalid_scope". More may come."""
        self.message = message
        self.hint = hint
        self.approval = approval
        """The id for `Agent.wait_for_approval`, if people have been asked."""
        self.url = url
        """The page at which a person answers that request or, for "connection_required", links an account."""

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}" + (f" (hint: {self.hint})" if self.hint else "")


class Stopped(Refused):
    """The delegation was revoked or has ended. Stop working."""


class ApprovalRequired(Refused):
    """People have been asked. Wait for `approval`, then repeat the call exactly."""


class Unavailable(Refused):
    """No sure answer was had, which counts as no. A later try may succeed."""


_KINDS = {
    "revoked": Stopped,
    "expired": Stopped,
    "approval_required": ApprovalRequired,
    "unavailable": Unavailable,
}


def refusal(fields: Any) -> Refused | None:
    """Read a verifier's refusal or an OAuth error, if that is what the JSON holds."""
    if not isinstance(fields, Mapping):
        return None
    reason, message = fields.get("reason") or fields.get("error"), fields.get("message")
    if not isinstance(reason, str) or not isinstance(message, str):
        return None
    if reason == "temporarily_unavailable":
        reason = "unavailable"
    hint, approval, url = (str(fields.get(name, "")) for name in ("hint", "approval", "url"))
    return _KINDS.get(reason, Refused)(reason, message, hint, approval, url)


def raise_for_refusal(outcome: object) -> None:
    """Raise the gateway's denial, if an MCP tool result or an `McpError` carries one."""
    meta, error = getattr(outcome, "meta", None), getattr(outcome, "error", None)
    refused = None
    if isinstance(meta, Mapping):
        refused = refusal(meta.get(_MCP_META))
    elif getattr(error, "code", None) == _MCP_CODE:
        refused = refusal(getattr(error, "data", None))
    if refused:
        raise refused
