-- The defaults are what a replica that does not know these columns means.

-- The URLs at which what a stop kills could be admitted, separated by spaces. Empty means any.
ALTER TABLE stops ADD COLUMN audiences TEXT NOT NULL DEFAULT '';

-- The one URL at which a process says that it admits. Empty means any.
ALTER TABLE instances ADD COLUMN audience TEXT NOT NULL DEFAULT '';
-- The log's head before the process's first lease.
ALTER TABLE instances ADD COLUMN joined INTEGER NOT NULL DEFAULT 0;

-- The stops whose confirmation is not in the record yet.
CREATE TABLE landings (
    stop INTEGER PRIMARY KEY
);
