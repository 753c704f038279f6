package store

// These read many delegations, one at a time, for a test that SQL cannot make.
// Their visitors must not query: they would wait for a connection while they hold one.

// Label is what a delegation is searched by.
type Label struct{ ID, Parent, Lead, Agent, Subject, Name, Intent string }

// EachLabel visits the delegations that end after a time.
func (r Reader) EachLabel(endsAfter int64, withStopped bool, visit func(*Label) error) error {
	fields := func(l *Label) []any {
		return []any{&l.ID, &l.Parent, &l.Lead, &l.Agent, &l.Subject, &l.Name, &l.Intent}
	}
	return each(r.fromRoots(endsAfter), fields, visit, `SELECT id, parent, lead, agent, subject, name, intent FROM delegations
		WHERE path >= (`+firstPath+`) AND ends + 0 > $1 AND (stop + 0 = 0 OR $2 = 1)`, endsAfter, flag(withStopped))
}

// EachHolding visits a lead's live delegations whose grants may name a tool of a
// verifier. It fills in only their id, parent, subject, name and grant.
func (r Reader) EachHolding(lead, verifier string, now int64, visit func(*Delegation) error) error {
	fields := func(d *Delegation) []any { return []any{&d.ID, &d.Parent, &d.Subject, &d.Name, &d.Grant} }
	return each(r.fromRoots(now), fields, visit, `SELECT id, parent, subject, name, `+grantText+` FROM delegations
		WHERE lead = $1 AND ends > $2 AND stop = 0 AND `+grantText+` LIKE $3`, lead, now, `%"`+verifier+`/%`)
}

// LeadNames returns the names of all who are or were leads, by DID.
func (r Reader) LeadNames() (map[string]string, error) {
	names := map[string]string{}
	return names, each(r, func(p *Party) []any { return []any{&p.DID, &p.Name} },
		func(p *Party) error { names[p.DID] = p.Name; return nil }, `SELECT did, name FROM parties WHERE kind = 'lead'`)
}
