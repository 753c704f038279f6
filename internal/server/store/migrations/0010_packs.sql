-- Decisions and delegations are nearly all of the record. They move from entries to
-- these two tables, in the background. An entry is in entries or here, never in both.

-- Some bodies, compressed together: see package pack.
CREATE TABLE packs (
    position INTEGER PRIMARY KEY, -- of the first entry that it was made with
    until    INTEGER NOT NULL,    -- after the last
    kept     INTEGER NOT NULL,    -- how many retention has left
    data     BLOB NOT NULL
);

-- What finds a packed entry. Four of its texts, and its id, are here only as tags: see packed.go.
CREATE TABLE packed (
    position   INTEGER PRIMARY KEY,
    time_ms    INTEGER NOT NULL,
    pack       INTEGER NOT NULL,
    id         INTEGER NOT NULL,
    agent      INTEGER NOT NULL,
    subject    INTEGER NOT NULL,
    verifier   INTEGER NOT NULL,
    tool       INTEGER NOT NULL,
    micros     INT NOT NULL,
    verdict    TEXT NOT NULL, -- empty for a delegation
    delegation TEXT NOT NULL,
    approvals  TEXT NOT NULL  -- the ids of the request and the standing approvals that a decision names
);
-- The condition always holds. It keeps this index from queries that have a better one.
CREATE INDEX packed_time ON packed (time_ms) WHERE pack >= 0;
CREATE INDEX packed_id ON packed (id);
CREATE INDEX packed_delegation ON packed (delegation, time_ms);
CREATE INDEX packed_agent ON packed (agent, time_ms);
CREATE INDEX packed_subject ON packed (subject, time_ms);
CREATE INDEX packed_verifier ON packed (verifier, time_ms) WHERE verifier <> 0;
CREATE INDEX packed_tool ON packed (tool, time_ms) WHERE tool <> 0;
CREATE INDEX packed_verdict ON packed (verdict, time_ms) WHERE verdict <> 'allowed';

-- Whoever moves or removes entries writes this row first, and so goes alone.
CREATE TABLE packing (
    id       INTEGER PRIMARY KEY CHECK (id = 1),
    position INTEGER NOT NULL, -- before it, entries holds nothing more to pack
    held     INTEGER NOT NULL  -- while an older replica may be running, which reads only entries
);
INSERT INTO packing SELECT 1, 0, count(*) FROM state;
