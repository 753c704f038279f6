-- What an operator says of a lead, for policy, as JSON. A replica that does not know it cannot load such a policy.
ALTER TABLE parties ADD COLUMN attributes TEXT NOT NULL DEFAULT '';

-- What approvals has no column for, since an older replica inserts into it by position.
-- A request without a row here asks operators.
CREATE TABLE approval_terms (
    approval  TEXT PRIMARY KEY,
    operators INTEGER NOT NULL, -- whether a demand includes them
    terms     TEXT NOT NULL     -- JSON
) WITHOUT ROWID;

-- Who sees a request, other than operators: "subject:" and its subject, and each "group:NAME" that it asks.
CREATE TABLE approval_viewers (
    approval TEXT NOT NULL,
    viewer   TEXT NOT NULL,
    PRIMARY KEY (approval, viewer)
) WITHOUT ROWID;
CREATE INDEX approval_viewers_viewer ON approval_viewers (viewer, approval);
INSERT INTO approval_viewers SELECT a.id, 'subject:' || d.subject FROM approvals a JOIN delegations d ON d.id = a.delegation
    WHERE d.subject <> d.lead;

CREATE INDEX approvals_unended ON approvals (lead, root)
    WHERE state IN ('pending', 'approved', 'restricted-pending', 'restricted-approved');
CREATE INDEX approvals_notify ON approvals (notify_ms) WHERE notify_ms > 0;

-- The same for standing approvals. A row outlasts a withdrawal, so that a second one is known as a repeat.
CREATE TABLE standing_terms (
    standing TEXT PRIMARY KEY,
    giver    TEXT NOT NULL, -- a DID
    given_as TEXT NOT NULL, -- the approvers that included the giver, one a line
    for_tool TEXT NOT NULL,
    subject  TEXT NOT NULL, -- the only one whose chains it covers, or empty
    answer   TEXT NOT NULL, -- a hash of the answer that gave it
    passkey  TEXT NOT NULL, -- that signed the answer, or empty
    until_ms INTEGER NOT NULL
);

CREATE INDEX approvals_heeded ON approvals (root) WHERE state = 'denied' OR (plan <> '' AND state IN ('pending', 'approved', 'restricted-pending', 'restricted-approved'));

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

-- How often a stop was ordered: once, and once more for each repeat. A routine close has zero.
ALTER TABLE stops ADD COLUMN orders INTEGER NOT NULL DEFAULT 0;
UPDATE stops SET orders = 1 WHERE kind <> 'delegation';
-- Only the record tells an operator's earlier stop of a delegation from a close.
UPDATE stops SET orders = 1 WHERE number IN (
    SELECT CAST(substr(e.id, 6) AS INTEGER) FROM parties p CROSS JOIN entries e
    WHERE p.kind = 'operator' AND e.kind = 'stop' AND e.kind <> 'decision'
    AND substr(e.body, 1, 128) LIKE '%"by":"' || p.did || '"%');
CREATE INDEX stops_ordered ON stops (number) WHERE orders > 0;

-- Entries before this position have all the columns by which they are found. An
-- older replica leaves some empty, so the ledger fills them in behind any replica.
CREATE TABLE filed (
    id       INTEGER PRIMARY KEY CHECK (id = 1),
    position INTEGER NOT NULL
);

-- The record is searched by the names of leads that are gone, too.
CREATE INDEX parties_former ON parties (name) WHERE removed_ms <> 0;
