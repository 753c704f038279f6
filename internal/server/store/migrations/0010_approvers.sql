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
