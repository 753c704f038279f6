"""Signing for httpx clients. The token goes only to its audiences."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, cast
from urllib.parse import unquote_to_bytes

import httpx

from ._authority import TIMEOUT, json_of
from ._errors import Refused, Stopped, refusal
from ._holder import Holder, Holding

_REFUSAL_STATUSES = (401, 403, 413, 503)
# A tool may think for long before its first byte. httpx would give it five seconds.
_READ_TIMEOUT = 300


@dataclass
class _Trip:
    """One request and its redirects."""

    held: Holding | None = None
    audiences: list[str] | None = None  # those that cover every hop so far


class Signer:
    """httpx runs an Auth once for a request and a hook once for each hop, so the hook signs."""

    def __init__(self, holder: Holder, library: Any = httpx) -> None:
        """The library is httpx, or httpx2, which has the same names for other classes."""
        self._holder, self._library = holder, library

    def client(self, options: dict[str, Any]) -> httpx.Client:
        def sign(request: httpx.Request) -> None:
            self._sign(request, self._holder.hold())

        def read(response: httpx.Response) -> None:
            if _may_be_refusal(response):
                response.read()

        return httpx.Client(**self._options(options, request=sign, response=read))

    def async_client(self, options: dict[str, Any]) -> httpx.AsyncClient:
        async def sign(request: httpx.Request) -> None:
            self._sign(request, await self._holder.ahold())

        async def read(response: httpx.Response) -> None:
            if _may_be_refusal(response):
                await response.aread()

        return cast(httpx.AsyncClient, self._library.AsyncClient(**self._options(options, request=sign, response=read)))

    def _options(self, given: dict[str, Any], **own: object) -> dict[str, Any]:
        if given.get("auth") is not None:
            raise TypeError("this client signs as the agent, and takes no other auth")
        auth = self._library.Auth()
        auth.auth_flow = self._flow
        hooks = {event: [*(given.get("event_hooks") or {}).get(event, ()), hook] for event, hook in own.items()}
        defaults = {"verify": self._holder.authority.tls, "timeout": self._library.Timeout(TIMEOUT, read=_READ_TIMEOUT)}
        return {**defaults, **given, "auth": auth, "event_hooks": hooks}

    def _sign(self, request: httpx.Request, held: Holding) -> None:
        trip = request.extensions.setdefault("mandat", _Trip())
        for name in ("Authorization", "DPoP"):  # httpx copies them from the hop before
            request.headers.pop(name, None)
        audiences = held.claims["aud"] if isinstance(held.claims["aud"], list) else [held.claims["aud"]]
        # Neither a stranger nor another tool may redirect a signed call to a tool.
        so_far = audiences if trip.audiences is None else trip.audiences
        trip.audiences = [audience for audience in so_far if _covers(self._library.URL(audience), request.url)]
        if trip.audiences:
            trip.held = held
            body = self._body(request)
            request.headers.update(self._holder.key.headers(request.method, request.url, body, held.token))
        elif not trip.held:
            place = request.url.copy_with(userinfo=b"", query=None, fragment=None)
            hint = "it holds: " + " ".join(audiences)
            raise Refused("invalid_target", f"{place} is not at an audience of this delegation", hint)

    def _flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        """Raise a verifier's refusal, unless a new token may mend it."""
        for last in (False, True):
            request.extensions["mandat"] = trip = _Trip()
            response = yield request
            fields = json_of(response) if _may_be_refusal(response) else None
            refused = refusal(fields)
            if not (fields and refused and {"reason", "hint"} <= fields.keys()):  # the tool's own answer
                return
            if isinstance(refused, Stopped) and trip.held:
                self._holder.discard(trip.held)
            # Only a 401 says that the call has not begun. After a redirect, the first hop has had its effect.
            untouched = response.status_code == httpx.codes.UNAUTHORIZED and not response.history
            if refused.reason != "expired" or last or not untouched or self._body(response.request) is None:
                raise refused

    def _body(self, request: httpx.Request) -> bytes | None:
        """Return a body that is in memory, and None for a stream."""
        return request.read() if isinstance(request.stream, self._library.ByteStream) else None


def _may_be_refusal(response: httpx.Response) -> bool:
    is_json = response.headers.get("Content-Type", "").startswith("application/json")
    return response.status_code in _REFUSAL_STATUSES and is_json and "DPoP" in response.request.headers


def _covers(audience: httpx.URL, url: httpx.URL) -> bool:
    if url.userinfo or (url.scheme, url.netloc) != (audience.scheme, audience.netloc):
        return False
    base = _segments(audience)
    while base and not base[-1]:
        base.pop()
    return _segments(url)[: len(base)] == base


def _segments(url: httpx.URL) -> list[bytes]:
    """Split a path as a server would, which reads %2e%2e as two dots."""
    kept: list[bytes] = []
    for segment in map(unquote_to_bytes, url.raw_path.partition(b"?")[0].split(b"/")[1:]):
        if segment == b"..":
            del kept[-1:]
        elif segment != b".":
            kept.append(segment)
    return kept
