-- How far a key has come (api.KeyState), and since when. A key that is retired
-- or revoked keeps its row, without its private half.
ALTER TABLE signing_keys ADD COLUMN state TEXT NOT NULL DEFAULT 'signing';
ALTER TABLE signing_keys ADD COLUMN since_ms INTEGER NOT NULL DEFAULT 0;
