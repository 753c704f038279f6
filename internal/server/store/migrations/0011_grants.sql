-- The grants that siblings have in common. Only SQLite writes here: on Postgres an older
-- replica reads delegations.granted. A row goes when its parent's does.
CREATE TABLE shared_grants (
    number INTEGER PRIMARY KEY AUTOINCREMENT, -- delegations.granted holds "#" and this
    parent TEXT NOT NULL,
    digest INTEGER NOT NULL, -- only helps to find it
    terms  TEXT NOT NULL
);
CREATE INDEX shared_grants_parent ON shared_grants (parent, digest);
