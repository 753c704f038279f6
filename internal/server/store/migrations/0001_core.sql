-- Written for SQLite; migrate.go translates the types for Postgres.
-- Times are Unix seconds, except in columns that end in _ms.

CREATE TABLE state (
    id         INTEGER PRIMARY KEY CHECK (id = 1),
    generation INTEGER NOT NULL,
    head       INTEGER NOT NULL, -- the last stop's number
    mark       TEXT NOT NULL,    -- and its mark
    revision   INTEGER NOT NULL, -- rises when a verifier or a key changes
    labelled   INTEGER NOT NULL, -- delegations.stop is filled in up to this stop
    halted     TEXT NOT NULL     -- why the authority does not trust its records
);

CREATE TABLE signing_keys (
    id         TEXT PRIMARY KEY,
    purpose    TEXT NOT NULL,
    public_key BLOB NOT NULL,
    sealed     BLOB NOT NULL,
    created_ms INTEGER NOT NULL
);

-- A removed party keeps its row, so that its key and a verifier's name are never reused.
CREATE TABLE parties (
    did        TEXT PRIMARY KEY,
    kind       TEXT NOT NULL,
    name       TEXT NOT NULL,
    owner      TEXT NOT NULL,
    ceiling    TEXT NOT NULL,
    audience   TEXT NOT NULL,
    roles      TEXT NOT NULL,
    created_ms INTEGER NOT NULL,
    removed_ms INTEGER NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX parties_name ON parties (kind, name) WHERE removed_ms = 0;

CREATE TABLE delegations (
    id           TEXT PRIMARY KEY,
    path         TEXT NOT NULL, -- the chain's ids, joined by slashes
    parent       TEXT NOT NULL,
    lead         TEXT NOT NULL,
    agent        TEXT NOT NULL,
    subject      TEXT NOT NULL,
    name         TEXT NOT NULL,
    intent       TEXT NOT NULL,
    granted      TEXT NOT NULL,
    chain        TEXT NOT NULL,
    supervised   INTEGER NOT NULL,
    generation   INTEGER NOT NULL,
    epoch        INTEGER NOT NULL,
    created_ms   INTEGER NOT NULL,
    ends         INTEGER NOT NULL,
    refresh_hash BLOB NOT NULL,
    stop         INTEGER NOT NULL DEFAULT 0 -- a label for lists and counts; never what admits
);
CREATE INDEX delegations_path ON delegations (path);
-- The conditions keep Postgres from reading all of these two for their second column.
CREATE INDEX delegations_agent ON delegations (agent, ends) WHERE agent <> '';
CREATE INDEX delegations_name ON delegations (name, ends) WHERE name <> '';
CREATE INDEX delegations_live ON delegations (lead, ends) WHERE stop = 0;
CREATE INDEX delegations_roots ON delegations (subject, ends) WHERE parent = '';
CREATE INDEX delegations_root_ends ON delegations (ends) WHERE parent = '';

CREATE TABLE stops (
    number     INTEGER PRIMARY KEY,
    kind       TEXT NOT NULL,
    target     TEXT NOT NULL,
    until      INTEGER NOT NULL,
    mark       TEXT NOT NULL,
    created_ms INTEGER NOT NULL
);
CREATE INDEX stops_target ON stops (target);
CREATE INDEX stops_until ON stops (until);

-- Who may not be delegated to until a resume.
CREATE TABLE blocks (
    kind   TEXT NOT NULL,
    target TEXT NOT NULL,
    name   TEXT NOT NULL,
    stop   INTEGER NOT NULL,
    PRIMARY KEY (target, kind)
) WITHOUT ROWID;
CREATE INDEX blocks_name ON blocks (name);
CREATE INDEX blocks_stop ON blocks (stop);

-- The verifier processes that may hold a lease.
CREATE TABLE instances (
    verifier     TEXT NOT NULL,
    id           TEXT NOT NULL,
    name         TEXT NOT NULL,
    generation   INTEGER NOT NULL,
    acknowledged INTEGER NOT NULL,
    lease_ms     INTEGER NOT NULL,
    beat         TEXT NOT NULL, -- differs after every sync
    seen_ms      INTEGER NOT NULL,
    PRIMARY KEY (verifier, id)
) WITHOUT ROWID;

-- The ids of proofs, consents and assertions that have been used.
CREATE TABLE used_ids (
    id    BLOB PRIMARY KEY,
    until INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE events (
    seq  INTEGER PRIMARY KEY AUTOINCREMENT,
    body TEXT NOT NULL
);
