-- Entries before this position have all the columns by which they are found. An
-- older replica leaves some empty, so the ledger fills them in behind any replica.
CREATE TABLE filed (
    id       INTEGER PRIMARY KEY CHECK (id = 1),
    position INTEGER NOT NULL
);

-- The record is searched by the names of leads that are gone, too.
CREATE INDEX parties_former ON parties (name) WHERE removed_ms <> 0;
