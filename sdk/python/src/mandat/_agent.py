"""The agent: a key with the authority that it holds."""

import importlib.metadata
import json
import math
import os
import ssl
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self, Unpack

import httpx

from . import _approvals, _credential
from ._authority import Authority
from ._binding import Named
from ._blocks import Blocks
from ._errors import Refused, Stopped
from ._grants import grant_of
from ._holder import Holder, Holding, holding, request_token
from ._http import Signer
from ._journal import Journal
from ._key import Key
from ._question import Asker, Tool
from ._request import Label, Request, Tier, check_resume, details_of, seconds_of
from ._threads import in_thread, to_its_end
from ._watch import Watch
from ._workload import EXCHANGE, TYPE, Workload

acting = Blocks["Agent"]("mandat.acting")


@dataclass(frozen=True)
class Delegation:
    """What an agent holds."""

    id: str
    name: str
    subject: str
    intent: str
    grant: dict[str, Any]
    ends: datetime


class Agent:
    """A key with the authority that it holds. Threads and tasks may share one.

    A lead takes root delegations as it needs them; any other agent holds one. In a
    `with` block, guarded tools run as the agent, and on exit its delegation ends,
    unless it is durable or a durable one hangs below it.
    `adelegate`, `acheck`, `await_approval` and the like are the forms for asyncio.
    """

    def __init__(self, holder: Holder, journal: Journal | None = None, parent: "Agent | None" = None) -> None:
        """Use `load`, `parse` or `delegate` instead."""
        self._holder, self._authority, self._key = holder, holder.authority, holder.key
        self._journal, self._parent = journal, parent
        self._asker, self._watch = Asker(holder, journal), Watch(holder)
        self._outlasts_block = False

    @staticmethod
    def current() -> "Agent":
        """Return the agent of the enclosing block. In a tool that an adapter runs, that is its caller."""
        if agent := acting.innermost():
            return agent
        raise Refused("no_agent", "no agent is acting", "call this in an agent's block (a new thread is in none)")

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str] | None = None,
        *,
        allow_http: bool = False,
        verify: ssl.SSLContext | None = None,
        journal: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Read a credential file, by default the one in MANDAT_CREDENTIAL. It makes no request.

        A workload's has no key: the agent makes one in memory, and reads the token file anew for each root.
        The file `journal` keeps the guarded calls of the agent and its sub-agents, with their values.
        """
        return cls._of(_credential.read(path), allow_http, verify, journal)

    @classmethod
    def parse(
        cls,
        text: str | bytes,
        *,
        allow_http: bool = False,
        verify: ssl.SSLContext | None = None,
        journal: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Like `load`, for a credential that is not in a file."""
        return cls._of(_credential.parse(text), allow_http, verify, journal)

    @classmethod
    def workload(
        cls,
        issuer: str,
        token: Callable[[], str],
        *,
        lead: str = "",
        allow_http: bool = False,
        verify: ssl.SSLContext | None = None,
        journal: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Like `load`, for a workload whose token is not in a file. `token` is called when a new root may be needed."""
        if not callable(token):
            raise TypeError("token must be a function that returns the workload's token")
        return cls._of(
            _credential.Credential(issuer, Key(), workload=Workload(token, lead)), allow_http, verify, journal
        )

    @classmethod
    def _of(
        cls,
        own: _credential.Credential,
        allow_http: bool,
        verify: ssl.SSLContext | None,
        journal: str | os.PathLike[str] | None,
    ) -> Self:
        held = Holding(own.delegation, own.refresh_token) if own.delegation else None
        holder = Holder(Authority(own.issuer, allow_http, verify), own.key, held, own.workload)
        return cls(holder, Journal(journal) if journal else None)

    @property
    def did(self) -> str:
        return self._key.did

    def __repr__(self) -> str:
        return f"<mandat.Agent {self.did}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the credential, key included, to a new file that only its owner can read.

        A workload's key is never written: its lead is saved as the name of its token file, and its roots are refused.
        """
        held = None if self._holder.is_lead else self._holder.current
        delegation, refresh_token = (held.id, held.refresh_token) if held else ("", "")
        issuer, workload = self._authority.issuer, self._holder.workload
        text = _credential.Credential(issuer, self._key, delegation, refresh_token, workload).dump()
        with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text)

    def delegation(self) -> Delegation:
        """Describe what the agent holds, as of its current token. A grant too large for that is fetched, once."""
        held = self._holder.hold()
        details, ends = held.claims["authorization_details"][0], held.claims["chain"][-1]["exp"]
        about = details.get("name", ""), held.claims["sub"], details.get("intent", "")
        return Delegation(held.id, *about, grant_of(self._holder, held), datetime.fromtimestamp(ends, UTC))

    def delegate(self, name: str, *, resume: str | None = None, **request: Unpack[Request]) -> "Agent":
        """Make a sub-agent with its own key and a narrower grant.

        With `resume`, the delegation is durable: the same id gives it back, in any process, until `close`.
        A workload has a new key in each process, and so resumes only within one.
        """
        details, issuer = details_of(name, request), self._authority.issuer
        if resume is None:
            key = Key()
            return self._child(key, self._exchange(details, lambda: key.consent(issuer, self.did)))
        check_resume(resume)
        key = self._key.durable(self._holder.hold(seconds_of(details.get("ttl"))).claims["sub"], resume)

        def durable(parent: str) -> Holding:
            asked = time.time()
            message = {"token": parent, "consent": key.consent(issuer, self.did), "details": details}
            return holding(self._authority.post(self._key, "/v1/delegations/durable", message), asked)

        held = self._below(details, durable)
        # A delegation that was resumed hangs below its first parents, and does not need these.
        child, chain = self._child(key, held), {link["id"] for link in held.claims["chain"]}
        above: Agent | None = child
        while above:
            holder = above._holder
            if holder.is_lead or (holder.current and holder.current.id in chain):
                above._outlasts_block = True
            above = above._parent
        return child

    def delegate_to(self, consent: str, name: str, **request: Unpack[Request]) -> str:
        """Delegate to the key that signed a `Consent`, and return the handover, which is useless without that key."""
        if not consent.strip():  # the authority would delegate to the parent itself
            raise ValueError("the consent is empty")
        held = self._exchange(details_of(name, request), consent.strip)
        return _credential.handover(self._authority.issuer, held.claims["client_id"], held.id, held.refresh_token)

    def _exchange(self, details: dict[str, Any], consent: Callable[[], str]) -> Holding:
        def exchange(parent: str) -> Holding:
            form = {
                "grant_type": EXCHANGE,
                "authorization_details": json.dumps([details]),
                "subject_token": parent,
                "subject_token_type": TYPE + "access_token",
                "actor_token": consent(),
                "actor_token_type": TYPE + "jwt",
            }
            return request_token(self._authority, self._key, form)

        return self._below(details, exchange)

    def _below(self, details: dict[str, Any], issue: Callable[[str], Holding]) -> Holding:
        for _ in range(2):
            parent = self._holder.hold(seconds_of(details.get("ttl")))
            try:
                return issue(parent.token)
            except Refused as error:
                refused = error
            if isinstance(refused, Stopped):  # the token may be over while its delegation, or the lead, is not
                self._holder.discard(parent)
            elif refused.reason != "replayed":  # a try whose reply was lost has used up the consent
                break
        raise refused

    def root(self, name: str, **request: Unpack[Request]) -> "Agent":
        """Start a tree of its own for one task of a lead. The result keeps the lead's key."""
        return self._root(None, name, request)

    def root_for(self, user_token: str, name: str, **request: Unpack[Request]) -> "Agent":
        """Like `root`, for the user whom a trusted provider's token names."""
        if self._holder.workload:
            raise Refused("unauthorized_client", "a workload cannot act for a user", "that takes a lead with a key")
        form = {"grant_type": EXCHANGE, "subject_token": user_token.strip(), "subject_token_type": TYPE + "jwt"}
        return self._root(form, name, request)

    def _root(self, form: dict[str, str] | None, name: str, request: Request) -> "Agent":
        if not self._holder.is_lead:
            raise Refused("unauthorized_client", "only a lead's own credential can start a root", "delegate instead")
        self._holder.check_open()
        form = (form or self._holder.prove()[0]) | {"authorization_details": json.dumps([details_of(name, request)])}
        return self._child(self._key, request_token(self._authority, self._key, form))

    def _child(self, key: Key, held: Holding) -> "Agent":
        workload = self._holder.workload if key is self._key else None
        return Agent(Holder(self._authority, key, held, workload), self._journal, self)

    def adelegate(
        self, name: str, *, resume: str | None = None, **request: Unpack[Request]
    ) -> AbstractAsyncContextManager["Agent"]:
        return _block(lambda: self.delegate(name, resume=resume, **request))

    def aroot(self, name: str, **request: Unpack[Request]) -> AbstractAsyncContextManager["Agent"]:
        return _block(lambda: self.root(name, **request))

    def aroot_for(self, user_token: str, name: str, **request: Unpack[Request]) -> AbstractAsyncContextManager["Agent"]:
        return _block(lambda: self.root_for(user_token, name, **request))

    def client(self, **options: Any) -> httpx.Client:
        """Return an `httpx.Client`, with these options, that calls as the agent and raises refusals."""
        return Signer(self._holder).client(options)

    def async_client(self, **options: Any) -> httpx.AsyncClient:
        return Signer(self._holder).async_client(options)

    def mcp_client(self, **options: Any) -> Any:
        """Like `async_client`, in the kind that the installed `mcp` takes as its `http_client`."""
        library = "httpx" if importlib.metadata.version("mcp").startswith("1.") else "httpx2"
        return Signer(self._holder, importlib.import_module(library)).async_client(options)

    def check(
        self, tool: str, arguments: Mapping[str, Any], *, tier: Tier = "critical", labels: Sequence[Label] = ()
    ) -> dict[str, Any]:
        """Ask whether "host/TOOL" may run, and return the arguments to run it with: policy may change them."""
        return self._asker.check(Tool(tool, tier, labels), Named(arguments, {}))

    async def acheck(
        self, tool: str, arguments: Mapping[str, Any], *, tier: Tier = "critical", labels: Sequence[Label] = ()
    ) -> dict[str, Any]:
        return await in_thread(self.check, tool, arguments, tier=tier, labels=labels)

    def ask(
        self, tool: str, arguments: Mapping[str, Any], *, tier: Tier = "critical", labels: Sequence[Label] = ()
    ) -> None:
        """Raise what `check` would raise now, and open any request for approval. It charges and admits nothing."""
        self._asker.ask(Tool(tool, tier, labels), arguments)

    async def aask(
        self, tool: str, arguments: Mapping[str, Any], *, tier: Tier = "critical", labels: Sequence[Label] = ()
    ) -> None:
        await in_thread(self.ask, tool, arguments, tier=tier, labels=labels)

    def request_plan(self, calls: Iterable[tuple[str, Mapping[str, Any]]]) -> str:
        """Ask people to review ("VERIFIER/TOOL", arguments) pairs together, and return the id to wait for."""
        return _approvals.request_plan(self._holder, calls)

    async def arequest_plan(self, calls: Iterable[tuple[str, Mapping[str, Any]]]) -> str:
        return await in_thread(self.request_plan, calls)

    def wait_for_approval(self, approval: str, seconds: float = math.inf) -> None:
        """Return once people approve; then repeat the call exactly. Raise if they do not."""
        _approvals.require_approved(_approvals.wait_for_status(self._holder, approval, seconds))

    async def await_approval(self, approval: str, seconds: float = math.inf) -> None:
        _approvals.require_approved(await _approvals.await_status(self._holder, approval, seconds))

    def wait_for_plan(self, plan: str, seconds: float = math.inf) -> list[_approvals.Answer]:
        """Return each call's answer, in the plan's order, once all have one. A denial is an answer, not an error."""
        return _approvals.answers(_approvals.wait_for_status(self._holder, plan, seconds))

    async def await_plan(self, plan: str, seconds: float = math.inf) -> list[_approvals.Answer]:
        return _approvals.answers(await _approvals.await_status(self._holder, plan, seconds))

    def watch(self, seconds: float = math.inf) -> None:
        """Wait this long, but raise `Stopped` at a stop, and `Unavailable` if the authority is silent for a lease."""
        self._watch.watch(seconds)

    async def awatch(self, seconds: float = math.inf) -> None:
        await self._watch.awatch(seconds)

    def close(self) -> None:
        """End the delegation and all below it; return once no verifier admits them. It may be called again."""
        self._holder.close()

    async def aclose(self) -> None:
        await to_its_end(self.close)

    @contextmanager
    def acting(self) -> Iterator[Self]:
        """Run guarded tools as this agent, in a block that does not end its delegation."""
        try:
            yield self.__enter__()
        finally:
            acting.leave(self)

    def __enter__(self) -> Self:
        acting.enter(self)
        return self

    def __exit__(self, *_: object) -> None:
        acting.leave(self)
        if not self._outlasts_block:
            self.close()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        acting.leave(self)
        if not self._outlasts_block:
            await self.aclose()


@asynccontextmanager
async def _block(make: Callable[[], Agent]) -> AsyncIterator[Agent]:
    async with await in_thread(make) as agent:
        yield agent
