-- The latest delegation of each durable key. A row is kept for good, and holds all that a
-- stop can name, so that a stopped key stays refused once the delegation's own row is gone.
CREATE TABLE durables (
    agent      TEXT PRIMARY KEY,
    delegation TEXT NOT NULL,
    subject    TEXT NOT NULL,
    chain      TEXT NOT NULL,
    generation INTEGER NOT NULL,
    secret     BLOB NOT NULL -- authenticates its further refresh tokens
);
