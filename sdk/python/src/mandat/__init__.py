"""Mandat's client for agents: delegate, sign requests, and ask before a tool runs.

The client judges nothing itself. The authority and the verifiers do, and
whatever is not their clear yes is raised as `Refused`.
"""

from ._agent import Agent, Delegation, Label, Request, Tier
from ._credential import CredentialError
from ._errors import ApprovalRequired, Refused, Stopped, Unavailable, raise_for_refusal
from ._guard import guard

__all__ = [
    "Agent",
    "ApprovalRequired",
    "CredentialError",
    "Delegation",
    "Label",
    "Refused",
    "Request",
    "Stopped",
    "Tier",
    "Unavailable",
    "guard",
    "raise_for_refusal",
]
