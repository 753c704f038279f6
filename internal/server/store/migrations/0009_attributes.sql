-- What an operator says of a lead, for policy, as JSON. A replica that does not know it cannot load such a policy.
ALTER TABLE parties ADD COLUMN attributes TEXT NOT NULL DEFAULT '';
