-- The events table is a queue. The sequencer moves its rows to entries, and
-- adds their hashes to tree.

-- One row for each run of entries that was added at once. It is never changed.
CREATE TABLE tree (
    position INTEGER PRIMARY KEY, -- of the run's first entry
    size     INTEGER NOT NULL,    -- of the log, after the run
    hashes   BLOB NOT NULL        -- in tlog's stored order
);

-- The body is the leaf. The other columns only help to find it.
CREATE TABLE entries (
    position   INTEGER PRIMARY KEY,
    time_ms    INTEGER NOT NULL,
    kind       TEXT NOT NULL,
    id         TEXT NOT NULL,
    delegation TEXT NOT NULL,
    agent      TEXT NOT NULL,
    subject    TEXT NOT NULL,
    verifier   TEXT NOT NULL,
    tool       TEXT NOT NULL,
    verdict    TEXT NOT NULL,
    micros     INTEGER NOT NULL,
    body       TEXT NOT NULL
);
-- Every entry has a kind. The condition keeps this index from queries that have a better one.
CREATE INDEX entries_time ON entries (time_ms, position) WHERE kind <> '';
CREATE INDEX entries_id ON entries (id) WHERE id <> '';
CREATE INDEX entries_kind ON entries (kind, time_ms, position) WHERE kind <> 'decision';
CREATE INDEX entries_delegation ON entries (delegation, time_ms, position);
CREATE INDEX entries_agent ON entries (agent, time_ms, position);
-- What concerns an agent itself, such as its stop. As an expression, it has no rival.
CREATE INDEX entries_agent_itself ON entries ((agent || delegation)) WHERE delegation || '' = '' AND agent <> '';
CREATE INDEX entries_subject ON entries (subject, time_ms, position);
CREATE INDEX entries_verifier ON entries (verifier, time_ms, position) WHERE verifier <> '';
CREATE INDEX entries_tool ON entries (tool, time_ms, position) WHERE tool <> '';
CREATE INDEX entries_verdict ON entries (verdict, time_ms, position) WHERE verdict <> '';

-- The batches of decisions that have arrived, so that each counts once.
CREATE TABLE batches (
    id         TEXT NOT NULL,
    verifier   TEXT NOT NULL,
    created_ms INTEGER NOT NULL,
    PRIMARY KEY (id, verifier)
) WITHOUT ROWID;
CREATE INDEX batches_created ON batches (created_ms);
