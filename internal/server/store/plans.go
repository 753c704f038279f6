package store

// isHeeded is the condition of the index approvals_heeded, which is empty for most trees.
const isHeeded = ` (state = 'denied' OR (plan <> '' AND` + isOpen + `)) `

const heededOfTool = `WHERE root = $1 AND tool || '' = $2 AND` + isHeeded + `AND expires_ms + 0 > $3 `

// Heeded returns the requests that bear on a tree's calls of a tool even if those
// need no approval: denials that still hold, and open planned calls. Approved ones come first.
func (r Reader) Heeded(root, tool string, nowMS int64) ([]Approval, error) {
	return all(r, approvalFields, selectApprovals+heededOfTool+`ORDER BY state, created_ms`, root, tool, nowMS)
}

// HasHeeded reports whether there are any.
func (r Reader) HasHeeded(root, tool string, nowMS int64) (bool, error) {
	_, err := one(r, single[int], `SELECT 1 FROM approvals `+heededOfTool+`LIMIT 1`, root, tool, nowMS)
	return Found(err)
}

// HasPlan reports whether a tree has a planned call that is denied, or still could be.
func (r Reader) HasPlan(root string, nowMS int64) (bool, error) {
	if r.usual[answer{noPlan, root}] {
		return false, nil
	}
	_, err := one(r, single[int], `SELECT 1 FROM approvals WHERE root = $1 AND`+isHeeded+`AND plan || '' <> '' AND expires_ms + 0 > $2 LIMIT 1`, root, nowMS)
	return Found(err)
}
