"""Signed requests to the authority."""

import asyncio
import ipaddress
import json
import math
import ssl
import time
import weakref
from contextlib import suppress
from typing import Any

import httpx

from ._arguments import to_json
from ._credential import CredentialError
from ._errors import Unavailable, refusal
from ._key import Key

TIMEOUT = 30.0
# A few quick tries outlast the loss of one replica.
_PAUSES = (0.05, 0.15, 0.45)


class Authority:
    """One pool of connections, which a whole tree of agents shares. It follows no redirects."""

    def __init__(self, issuer: str, allow_http: bool, verify: ssl.SSLContext | None) -> None:
        self.issuer = issuer.removesuffix("/")
        self.tls = verify or httpx.create_ssl_context()
        # Loopback is trusted without TLS, so it must not be reached through HTTP_PROXY.
        self._options: dict[str, Any] = {"verify": self.tls, "trust_env": not _check_issuer(issuer, allow_http)}
        # Without a cap, requests that wait for people cannot hold up the rest.
        self._http = httpx.Client(**self._options, limits=httpx.Limits(max_keepalive_connections=32))
        weakref.finalize(self, self._http.close)

    def post(
        self, key: Key, path: str, message: object, token: str = "", timeout: float = TIMEOUT, repeatable: bool = False
    ) -> dict[str, Any]:
        """Post a form or JSON. A frozen replica closes no connection, so a repeatable request gives up on silence."""
        reply: dict[str, Any] = json.loads(self.post_for_bytes(key, path, message, token, timeout, repeatable))
        return reply

    def post_for_bytes(
        self, key: Key, path: str, message: object, token: str = "", timeout: float = TIMEOUT, repeatable: bool = False
    ) -> bytes:
        """Like `post`, but return the JSON object as it was sent."""
        deadline = time.monotonic() + timeout
        for tries, pause in enumerate((*_PAUSES, math.inf)):
            limit = min(timeout, 2**tries) if repeatable and pause < math.inf else timeout
            try:
                response = self._http.send(self._request(key, path, message, token, limit))
                self._read(response)  # which raises a refusal
                return response.content
            except httpx.HTTPError as error:
                failure = self._unreachable(repr(error))
            except Unavailable as error:
                failure = error
            if (timeout := deadline - time.monotonic() - pause) <= 0:
                break
            time.sleep(pause)
        raise failure

    async def apost(self, key: Key, path: str, message: object, patience: float = TIMEOUT) -> dict[str, Any]:
        """Make one try on the event loop, for a request that is held open too long to spend a thread on."""
        # httpx can swallow a cancellation that comes as it connects, so it gets a task of its own.
        attempt = asyncio.create_task(self._atry(key, path, message, patience))
        try:
            return await asyncio.shield(attempt)
        finally:
            attempt.cancel()

    async def _atry(self, key: Key, path: str, message: object, patience: float) -> dict[str, Any]:
        try:
            async with httpx.AsyncClient(**self._options) as http:
                return self._read(await http.send(self._request(key, path, message, "", patience)))
        except httpx.HTTPError as error:
            raise self._unreachable(repr(error)) from None

    def _request(self, key: Key, path: str, message: object, token: str, timeout: float) -> httpx.Request:
        content: dict[str, Any] = {"data": message}
        if not isinstance(message, httpx.QueryParams):
            content = {"content": to_json(message), "headers": {"Content-Type": "application/json"}}
        request = self._http.build_request("POST", self.issuer + path, **content, timeout=timeout)
        request.headers.update(key.headers("POST", request.url, request.read(), token))
        return request

    def _read(self, response: httpx.Response) -> dict[str, Any]:
        reply = json_of(response)
        if response.status_code == httpx.codes.OK and isinstance(reply, dict):
            return reply
        raise refusal(reply) or self._unreachable(f"the reply was HTTP {response.status_code}, and not Mandat's")

    def _unreachable(self, cause: str) -> Unavailable:
        return Unavailable("unavailable", f"cannot reach the authority at {self.issuer}: {cause}", "try again shortly")


def json_of(response: httpx.Response) -> Any:
    """Return a body's JSON, or None: the decoder's error could hold a token."""
    with suppress(ValueError, RecursionError):
        return response.json()
    return None


def _check_issuer(issuer: str, allow_http: bool) -> bool:
    """Refuse an issuer whose answers could be forged, and tell whether it is on loopback."""
    url, loopback = httpx.URL(), False
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(issuer)
        loopback = url.host == "localhost" or ipaddress.ip_address(url.host).is_loopback
    if url.scheme not in ("http", "https") or not url.host or url.userinfo:
        raise CredentialError("the credential's issuer is not an http or https URL")
    if url.scheme == "http" and not (loopback or allow_http):
        raise CredentialError(f"the issuer {issuer} is plain HTTP off loopback: use https, or pass allow_http=True")
    return loopback
