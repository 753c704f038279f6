package authority

import (
	"errors"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

// maxSingleStops bounds the entries, and so the time under the exclusive lock,
// that narrowing one lead takes. Past it, one entry stops all the lead's chains.
const maxSingleStops = 1000

// amendment changes parties within one exclusive transaction.
type amendment struct {
	a       *Authority
	tx      *store.Tx
	by      Requester
	known   verifiers // as they stand in the transaction
	changes []api.Change
}

func (a *Authority) newAmendment(tx *store.Tx, by Requester) (*amendment, error) {
	enrolled, err := tx.Parties(api.Verifier, "", maxVerifiers)
	return &amendment{a: a, tx: tx, by: by, known: newVerifiers(a.Issuer, enrolled)}, err
}

// put makes the party of a kind and name match an enrolment.
func (m *amendment) put(e api.Enrolment) error {
	p, err := m.newParty(e)
	if err != nil {
		return err
	}
	old, err := m.tx.PartyNamed(p.Kind, p.Name)
	if errors.Is(err, store.ErrNotFound) {
		return m.create(&p)
	} else if err != nil {
		return err
	}
	if p.Attributes, err = mergeAttributes(old, e.Attributes); err != nil {
		return err
	}
	return m.replace(old, p)
}

func (m *amendment) create(p *store.Party) error {
	if err := checkFree(m.tx.Reader, *p, m.known); err != nil {
		return err
	}
	if err := m.add(p); err != nil {
		return err
	}
	return m.note(nil, p, 0)
}

func (m *amendment) add(p *store.Party) error {
	if holder, err := m.tx.Party(p.DID); err == nil {
		return errKeyTaken(holder)
	} else if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	p.CreatedMS = m.a.Now().UnixMilli()
	return m.tx.AddParty(*p)
}

func errKeyTaken(holder store.Party) error {
	if holder.RemovedMS != 0 {
		return api.Conflict.Errorf("that key was the %s %q, and is banned for good", holder.Kind, holder.Name).WithHint("make a new key")
	}
	return api.Conflict.Errorf("that key is the %s %q", holder.Kind, holder.Name).WithHint("give each party a key of its own")
}

// replace turns a party into another of the same kind and name.
func (m *amendment) replace(old, p store.Party) (err error) {
	if p.CreatedMS = old.CreatedMS; p == old {
		return nil
	}
	if holder := m.known.names[p.Audience]; p.Kind == api.Verifier && holder != "" && holder != p.Name {
		return api.Conflict.Errorf("%s is the audience of the verifier %q", p.Audience, holder).WithHint("give each verifier its own URL")
	}
	var stopped int
	if p.DID != old.DID {
		if stopped, err = m.ban(old, "its key was replaced"); err == nil {
			err = m.add(&p)
		}
	} else if err = m.tx.AmendParty(p); err == nil && p.Kind == api.Lead {
		stopped, err = m.stopOutdated(old, p)
	}
	if err != nil {
		return err
	}
	return m.note(&old, &p, stopped)
}

func (m *amendment) remove(old store.Party) error {
	stopped, err := m.ban(old, "it was removed")
	if err == nil && old.Kind == api.Lead {
		// They go by name, which another lead may take.
		err = m.tx.RemoveStandingOf(old.Name)
	}
	if err != nil {
		return err
	}
	return m.note(&old, nil, stopped)
}

func (m *amendment) prune(kind api.PartyKind, keep map[api.PartyName]bool) error {
	for after := ""; ; {
		page, err := m.tx.Parties(kind, after, pageSize/10)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, p := range page {
			if after = p.Name; !keep[api.PartyName{Kind: kind, Name: p.Name}] {
				if err := m.remove(p); err != nil {
					return err
				}
			}
		}
	}
}

// ban withdraws a key, and returns how many roots it held. Every kind of key
// gets a stop: any of them may hold a delegation, and a removed verifier, which
// cannot acknowledge the entry, is thereby waited out.
func (m *amendment) ban(p store.Party, why string) (int, error) {
	roots, err := m.liveRoots(p, func(store.Delegation) bool { return true })
	if err != nil {
		return 0, err
	}
	if p.Kind == api.Operator {
		if err := m.a.RemovePasskeysOf(m.tx, p.Kind, p.Name, "the operator's key was withdrawn"); err != nil {
			return 0, err
		}
	}
	// Under an earlier block there would be no new entry to wait for.
	if _, err := m.tx.RemoveBlock(revocation.Agent, p.DID); err != nil {
		return 0, err
	}
	stop, err := m.stopChains(p, why)
	if err != nil {
		return 0, err
	}
	return len(roots), m.tx.RemoveParty(p, stop, m.a.Now().UnixMilli())
}

// stopChains stops all that a key holds, and leaves it unblocked.
func (m *amendment) stopChains(p store.Party, why string) (uint64, error) {
	stop, _, err := m.a.addStop(m.tx, m.by, target{kind: revocation.Agent, id: p.DID, name: p.Name}, why)
	if err == nil {
		_, err = m.tx.RemoveBlock(revocation.Agent, p.DID)
	}
	return stop.Number, err
}

// stopOutdated stops the roots that a lead could not take now. All below a root is
// within it, so nothing else can exceed the ceiling.
func (m *amendment) stopOutdated(old, lead store.Party) (int, error) {
	otherProof := lead.Provider != old.Provider || lead.Claims != old.Claims || lead.SignIn != old.SignIn
	var why string
	switch {
	case otherProof:
		why = "something else now proves the lead"
	case lead.UsersOnly && !old.UsersOnly:
		why = "the lead now acts only for users, within its grant"
	case lead.Ceiling != old.Ceiling:
		why = "it exceeds the lead's new grant"
	default:
		return 0, nil
	}
	var ceiling grant.Grant
	if err := ceiling.UnmarshalJSON([]byte(lead.Ceiling)); err != nil {
		return 0, err
	}
	ceiling = ceiling.MapAudience(m.known.canonical)
	roots, err := m.liveRoots(lead, func(root store.Delegation) bool {
		var held grant.Grant
		return otherProof || (lead.UsersOnly && root.Subject == lead.DID) ||
			held.UnmarshalJSON([]byte(root.Grant)) != nil || held.MapAudience(m.known.canonical).Within(ceiling) != nil
	})
	if err != nil {
		return 0, err
	}
	if len(roots) > maxSingleStops {
		_, err := m.stopChains(lead, why)
		return len(roots), err
	}
	for _, root := range roots {
		if _, _, err := m.a.addStop(m.tx, m.by, root, why); err != nil {
			return 0, err
		}
	}
	return len(roots), nil
}

// liveRoots returns a lead's roots that match, and that some clock may still
// take for live. A blocked lead has none.
func (m *amendment) liveRoots(lead store.Party, match func(store.Delegation) bool) (roots []target, err error) {
	if _, err := m.tx.Block(revocation.Agent, lead.DID); !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	for last := (store.Delegation{Ends: m.a.compacted()}); ; {
		page, err := m.tx.Roots(lead.DID, last.Ends, last.ID, pageSize)
		if err != nil || len(page) == 0 {
			return roots, err
		}
		for _, row := range page {
			if last = row; !m.a.isStopped(row) && match(row) {
				roots = append(roots, target{kind: revocation.Delegation, id: row.ID, name: row.Name})
			}
		}
	}
}

// note records a change, and keeps the known verifiers level with it.
func (m *amendment) note(before, after *store.Party, stopped int) (err error) {
	if before != nil && before.Kind == api.Verifier {
		delete(m.known.urls, before.Name)
		delete(m.known.names, before.Audience)
		delete(m.known.byDID, before.DID)
	}
	if after != nil && after.Kind == api.Verifier {
		m.known.urls[after.Name], m.known.names[after.Audience], m.known.byDID[after.DID] = after.Audience, after.Name, *after
	}
	change := api.Change{Stopped: stopped}
	if change.Before, err = enrolmentOf(before); err != nil {
		return err
	}
	if change.After, err = enrolmentOf(after); err != nil {
		return err
	}
	m.changes = append(m.changes, change)
	if before == nil {
		return m.a.Record(m.tx, m.by, event.Event{Enrolment: change.After})
	}
	return m.a.Record(m.tx, m.by, event.Event{Change: &change})
}

func enrolmentOf(p *store.Party) (*api.Enrolment, error) {
	if p == nil {
		return nil, nil
	}
	described, err := asEnrolled(*p)
	return &described.Enrolment, err
}

// refuseBanned returns a refusal if a target is a key that was removed.
func refuseBanned(r store.Reader, t target) error {
	p, err := r.Party(t.id)
	if enrolled, err := store.Found(err); !enrolled || p.RemovedMS == 0 || t.kind != revocation.Agent {
		return err
	}
	return errKeyTaken(p)
}
