ALTER TABLE parties ADD COLUMN rule_of_two INTEGER NOT NULL DEFAULT 0;

-- What a lead, or a delegation with a budget of its own, has spent.
CREATE TABLE accounts (
    id       TEXT PRIMARY KEY,
    spent    TEXT NOT NULL, -- exact decimals by name, as JSON
    since_ms INTEGER NOT NULL,
    labels   TEXT NOT NULL, -- on a root: what its tree has touched
    until    INTEGER NOT NULL
) WITHOUT ROWID;

-- Recent answers, for a verifier that asks again.
CREATE TABLE rulings (
    id        TEXT PRIMARY KEY,
    call_hash TEXT NOT NULL,
    ruling    TEXT NOT NULL,
    until     INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE approvals (
    id          TEXT PRIMARY KEY,
    plan        TEXT NOT NULL,
    state       TEXT NOT NULL,
    delegation  TEXT NOT NULL,
    root        TEXT NOT NULL,
    lead        TEXT NOT NULL, -- its name
    tool        TEXT NOT NULL,
    definition  TEXT NOT NULL,
    scope       TEXT NOT NULL,
    call_hash   TEXT NOT NULL,
    sealed_args BLOB,          -- only while the request is open
    why         TEXT NOT NULL,
    needed      INTEGER NOT NULL,
    approved_by TEXT NOT NULL, -- operators' DIDs
    denied_by   TEXT NOT NULL,
    note        TEXT NOT NULL,
    created_ms  INTEGER NOT NULL,
    expires_ms  INTEGER NOT NULL,
    notify_ms   INTEGER NOT NULL, -- when the webhook is next tried, or zero
    notices     INTEGER NOT NULL
);
CREATE INDEX approvals_call ON approvals (call_hash, expires_ms);
CREATE INDEX approvals_expiry ON approvals (expires_ms);
CREATE INDEX approvals_plan ON approvals (plan) WHERE plan <> '';
CREATE INDEX approvals_tool ON approvals (tool, id);
CREATE INDEX approvals_open ON approvals (lead, root) WHERE state IN ('pending', 'approved');

CREATE TABLE standing_approvals (
    id          TEXT PRIMARY KEY,
    lead        TEXT NOT NULL,
    tool        TEXT NOT NULL,
    definition  TEXT NOT NULL,
    scope       TEXT NOT NULL,
    limit_grant TEXT NOT NULL,
    operator    TEXT NOT NULL,
    expires_ms  INTEGER NOT NULL
);
CREATE INDEX standing_tool ON standing_approvals (lead, tool);
