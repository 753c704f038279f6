-- How far the record has been sent to an OpenTelemetry collector. The first replica that is told to send makes the row.
CREATE TABLE otlp (
    id        INTEGER PRIMARY KEY CHECK (id = 1),
    sent      INTEGER NOT NULL, -- the next position
    began     INTEGER NOT NULL, -- the log's size when the row was made
    holder    TEXT NOT NULL,    -- the replica whose turn it is
    until_ms  INTEGER NOT NULL, -- when that turn ends, or ended
    trouble   TEXT NOT NULL,    -- why the last attempt failed
    missed    INTEGER NOT NULL, -- entries that were passed, and that the collector lacks
    last_miss TEXT NOT NULL
);
