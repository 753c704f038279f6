"""An agent's Ed25519 key, the keys derived from it, and the two statements that it signs."""

import base64
import hashlib
import json
import secrets
import time

import httpx
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_ED25519_MULTICODEC = b"\xed\x01"
_CONSENT_SECONDS = 300
_DURABLE = b"mandat durable delegation 1"


def encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def decode(text: str) -> bytes:
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True)


def digest(data: bytes) -> str:
    return encode(hashlib.sha256(data).digest())


class Key:
    def __init__(self, seed: bytes | None = None) -> None:
        self._private = Ed25519PrivateKey.generate() if seed is None else Ed25519PrivateKey.from_private_bytes(seed)
        public = self._private.public_key().public_bytes_raw()
        self.public_jwk = {"kty": "OKP", "crv": "Ed25519", "x": encode(public)}
        number, digits = int.from_bytes(_ED25519_MULTICODEC + public), ""
        while number:
            number, digit = divmod(number, 58)
            digits = _BASE58[digit] + digits
        self.did = "did:key:z" + digits

    def private_jwk(self) -> dict[str, str]:
        return {**self.public_jwk, "d": encode(self._private.private_bytes_raw())}

    def durable(self, subject: str, resume: str) -> "Key":
        """Derive a durable child's key. The subject keeps one user's ids apart from another's."""
        info = _DURABLE + b"".join(hashlib.sha256(part.encode()).digest() for part in (subject, resume))
        return Key(HKDF(SHA256(), 32, None, info).derive(self._private.private_bytes_raw()))

    def headers(self, method: str, url: httpx.URL, body: bytes | None, token: str = "") -> dict[str, str]:
        """Return the headers that prove one request (RFC 9449). A body of None is left uncovered."""
        claims = {"htm": method, "htu": str(url.copy_with(query=None, fragment=None)), "iat": int(time.time())}
        headers = {}
        if token:  # verifiers read the claims fastest in this order
            claims["ath"] = digest(token.encode())
            headers["Authorization"] = "DPoP " + token
        if body is not None:
            claims["bh"] = digest(body)
        return {**headers, "DPoP": self._sign({"typ": "dpop+jwt", "jwk": self.public_jwk}, claims)}

    def consent(self, issuer: str, parent: str) -> str:
        """Agree, once, to act under a parent."""
        now = int(time.time())
        claims = {"iss": self.did, "sub": self.did, "aud": issuer, "parent": parent}
        return self._sign({"typ": "mandat-consent+jwt"}, {**claims, "iat": now, "exp": now + _CONSENT_SECONDS})

    def _sign(self, header: dict[str, object], claims: dict[str, object]) -> str:
        parts = {"alg": "EdDSA", **header}, {"jti": secrets.token_urlsafe(16), **claims}
        signed = ".".join(encode(json.dumps(part, separators=(",", ":")).encode()) for part in parts)
        return signed + "." + encode(self._private.sign(signed.encode()))
