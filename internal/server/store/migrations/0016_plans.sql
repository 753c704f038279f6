CREATE INDEX approvals_heeded ON approvals (root) WHERE state = 'denied' OR (plan <> '' AND state IN ('pending', 'approved', 'restricted-pending', 'restricted-approved'));
