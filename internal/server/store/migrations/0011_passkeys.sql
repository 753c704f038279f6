-- A removed passkey keeps its row, so that it cannot be added again.
CREATE TABLE passkeys (
    id         TEXT PRIMARY KEY, -- a fingerprint of public_key
    owner      TEXT NOT NULL,    -- a party's DID
    name       TEXT NOT NULL,
    issuer     TEXT NOT NULL,    -- the authority's URL when it was made
    credential TEXT NOT NULL,    -- its id in WebAuthn
    public_key TEXT NOT NULL,
    added_ms   INTEGER NOT NULL,
    removed_ms INTEGER NOT NULL
);
CREATE INDEX passkeys_owner ON passkeys (owner);
