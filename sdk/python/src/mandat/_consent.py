"""A child that keeps its key to itself."""

import os
import ssl

from . import _credential
from ._agent import Agent
from ._key import Key


class Consent:
    """A new key's agreement to act under a parent, good once and for five minutes.

    Send `text` to the parent, which calls `Agent.delegate_to`, and `accept` the handover that it returns.
    """

    def __init__(self, issuer: str, parent: str) -> None:
        self._issuer, self._key = issuer.strip().removesuffix("/"), Key()
        self.text = self._key.consent(self._issuer, parent.strip())

    def accept(
        self,
        handover: str | bytes,
        *,
        allow_http: bool = False,
        verify: ssl.SSLContext | None = None,
        journal: str | os.PathLike[str] | None = None,
    ) -> Agent:
        """Return the agent. The options are those of `Agent.load`."""
        return Agent._of(_credential.accept(handover, self._issuer, self._key), allow_http, verify, journal)
