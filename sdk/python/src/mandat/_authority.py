"""Signed requests to the authority."""

import ipaddress
import json
import ssl
import time
import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

import httpx

from ._credential import CredentialError
from ._errors import Unavailable, refusal
from ._key import Key

TIMEOUT = 30.0
# A few quick tries outlast the loss of one replica.
_PAUSES = (0.05, 0.15, 0.45)


class Authority:
    """One pool of connections, which a whole tree of agents shares. It follows no redirects."""

    def __init__(self, issuer: str, allow_http: bool, verify: ssl.SSLContext | None) -> None:
        _check_issuer(issuer, allow_http)
        self.issuer = issuer.removesuffix("/")
        self.tls = verify or httpx.create_ssl_context()
        # Without a cap, requests that wait for people cannot hold up the rest.
        self._http = httpx.Client(verify=self.tls, limits=httpx.Limits(max_keepalive_connections=32))
        weakref.finalize(self, self._http.close)

    def form(self, key: Key, path: str, fields: Mapping[str, str], timeout: float = TIMEOUT) -> dict[str, Any]:
        return self._post(key, path, "application/x-www-form-urlencoded", urlencode(fields).encode(), "", timeout)

    def call(self, key: Key, path: str, message: object, token: str = "", timeout: float = TIMEOUT) -> dict[str, Any]:
        return self._post(key, path, "application/json", json.dumps(message).encode(), token, timeout)

    async def acall(self, key: Key, path: str, message: object) -> dict[str, Any]:
        """Make one try on the event loop, for a request that is held open too long to spend a thread on."""
        request = self._request(key, path, "application/json", json.dumps(message).encode(), "", TIMEOUT)
        try:
            async with httpx.AsyncClient(verify=self.tls) as http:
                return self._read(await http.send(request))
        except httpx.HTTPError as error:
            raise self._unreachable(repr(error)) from None

    def _post(self, key: Key, path: str, kind: str, body: bytes, token: str, timeout: float) -> dict[str, Any]:
        deadline, pauses = time.monotonic() + timeout, iter(_PAUSES)
        while True:
            try:
                return self._read(self._http.send(self._request(key, path, kind, body, token, timeout)))
            except httpx.HTTPError as error:
                failure = self._unreachable(repr(error))
            except Unavailable as error:
                failure = error
            pause = next(pauses, None)
            if pause is None or (timeout := deadline - time.monotonic() - pause) <= 0:
                raise failure
            time.sleep(pause)

    def _request(self, key: Key, path: str, kind: str, body: bytes, token: str, timeout: float) -> httpx.Request:
        url = httpx.URL(self.issuer + path)
        headers = {"Content-Type": kind, **key.headers("POST", url, body, token)}
        return self._http.build_request("POST", url, content=body, headers=headers, timeout=timeout)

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


def _check_issuer(issuer: str, allow_http: bool) -> None:
    url, loopback = httpx.URL(), False
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(issuer)
        loopback = url.host == "localhost" or ipaddress.ip_address(url.host).is_loopback
    if url.scheme not in ("http", "https") or not url.host or url.userinfo:
        raise CredentialError("the credential's issuer is not an http or https URL")
    if url.scheme == "http" and not (loopback or allow_http):
        raise CredentialError(f"the issuer {issuer} is plain HTTP off loopback: use https, or pass allow_http=True")
