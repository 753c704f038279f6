-- The console's sign-in links and sessions. Their secrets are not stored.
CREATE TABLE sessions (
    hash       BLOB PRIMARY KEY,
    operator   TEXT NOT NULL,
    generation INTEGER NOT NULL, -- so that a restore brings no session back
    expires_ms INTEGER NOT NULL
) WITHOUT ROWID;

CREATE INDEX delegations_children ON delegations (parent, id) WHERE parent <> '';
