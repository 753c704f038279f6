-- How often a stop was ordered: once, and once more for each repeat. A routine close has zero.
ALTER TABLE stops ADD COLUMN orders INTEGER NOT NULL DEFAULT 0;
UPDATE stops SET orders = 1 WHERE kind <> 'delegation';
-- Only the record tells an operator's earlier stop of a delegation from a close.
UPDATE stops SET orders = 1 WHERE number IN (
    SELECT CAST(substr(e.id, 6) AS INTEGER) FROM parties p CROSS JOIN entries e
    WHERE p.kind = 'operator' AND e.kind = 'stop' AND e.kind <> 'decision'
    AND substr(e.body, 1, 128) LIKE '%"by":"' || p.did || '"%');
CREATE INDEX stops_ordered ON stops (number) WHERE orders > 0;
