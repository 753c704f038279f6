"""Mandat's client for agents: delegate, sign requests, and ask before a tool runs.

The client judges nothing itself. The authority and the verifiers do, and
whatever is not their clear yes is raised as `Refused`.
"""

from ._agent import Agent, Delegation
from ._approvals import Answer
from ._consent import Consent
from ._credential import CredentialError
from ._errors import ApprovalRequired, Refused, Stopped, Unavailable, raise_for_refusal
from ._guard import guard
from ._request import Label, Request, Tier
from ._team import PendingCall, Team, ToolTerms

__all__ = [
    "Agent",
    "Answer",
    "ApprovalRequired",
    "Consent",
    "CredentialError",
    "Delegation",
    "Label",
    "PendingCall",
    "Refused",
    "Request",
    "Stopped",
    "Team",
    "Tier",
    "ToolTerms",
    "Unavailable",
    "guard",
    "raise_for_refusal",
]
