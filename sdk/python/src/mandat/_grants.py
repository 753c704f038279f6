"""A token's grant. One that is too large for the token is fetched by its hash."""

import copy
import json
import threading
from collections import OrderedDict
from typing import Any

from ._authority import TIMEOUT, Authority
from ._errors import Refused, Unavailable
from ._holder import Holder, Holding
from ._key import Key, digest

_KEPT_BYTES = 16 << 20

# The process's agents mostly inherit the same few grants. The least recently used comes first.
_kept: OrderedDict[str, bytes] = OrderedDict()
_keeping = threading.Lock()
_fetching = threading.Lock()


def grant_of(holder: Holder, held: Holding) -> dict[str, Any]:
    details = held.claims["authorization_details"][0]
    if "grant_sha256" in details:
        return dict(json.loads(large_grant(holder.authority, holder.key, held.token, details["grant_sha256"])))
    return {name: copy.deepcopy(value) for name, value in details.items() if name not in ("type", "name", "intent")}


def large_grant(authority: Authority, key: Key, token: str, sha256: str) -> bytes:
    """Return the grant that a token names by its hash. Threads that want it at once share one fetch."""
    if text := _known(sha256):
        return text
    # During an outage, callers must not queue for one time-out each.
    if not _fetching.acquire(timeout=TIMEOUT):
        raise _not_fetched("it took too long")
    try:
        return _known(sha256) or _fetch(authority, key, token, sha256)
    finally:
        _fetching.release()


def _known(sha256: str) -> bytes | None:
    with _keeping:
        if sha256 in _kept:
            _kept.move_to_end(sha256)
        return _kept.get(sha256)


def _fetch(authority: Authority, key: Key, token: str, sha256: str) -> bytes:
    try:
        text = authority.post_for_bytes(key, "/v1/grants/fetch", {"token": token}, repeatable=True)
    except Refused as error:
        raise _not_fetched(error.message) from None
    if digest(text) != sha256:
        raise _not_fetched("what was served has another hash")
    with _keeping:
        _kept[sha256] = text
        while sum(map(len, _kept.values())) > _KEPT_BYTES:
            _kept.popitem(last=False)
    return text


def _not_fetched(cause: str) -> Unavailable:
    return Unavailable("unavailable", f"cannot fetch the token's grant: {cause}", "try again shortly")
