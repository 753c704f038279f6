package authority

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

// Who asked for a stop and why is only in the record, so retention removes it.
// The stop's own row just counts them, which is enough for a resume to see that it is late.

const (
	// orderLife outlasts any sign-in, and so any page that could send an order again.
	orderLife = 24 * time.Hour
	// causeWait is how long an answer waits for the record to catch up.
	causeWait = 2 * time.Second
)

// isNewOrder reports whether these words come for the first time.
func (a *Authority) isNewOrder(tx *store.Tx, words ...string) (bool, error) {
	return tx.Use(store.UseID(fmt.Sprintf("order %q", words)), a.Now().Add(orderLife))
}

// sentBefore reports whether a form, if there is one, has named a target before.
func (a *Authority) sentBefore(tx *store.Tx, form, target string) (bool, error) {
	if form == "" {
		return false, nil
	}
	isNew, err := a.isNewOrder(tx, form, target)
	return !isNew, err
}

// order is addStop for someone who wants the target stopped for a reason of their own.
// If a stop stands already, theirs is recorded as a repeat, unless it is only a retry.
func (a *Authority) order(tx *store.Tx, by Requester, t target, reason string) (s store.Stop, repeated bool, err error) {
	if s, repeated, err = a.addStop(tx, by, t, reason); err != nil {
		return s, repeated, err
	}
	isNew, err := a.isNewOrder(tx, s.Mark, cmp.Or(by.Person, by.DID.String()), reason)
	if !isNew || !repeated {
		return s, repeated, err
	}
	if s, err = tx.RepeatStop(s); err != nil {
		return s, true, err
	}
	return s, true, a.Record(tx, by, event.Event{Repeat: &event.Stop{Entry: s.Entry, Name: t.name, Reason: reason}})
}

// Causes returns who asked for each of some stops, the first first, as far as the record has it.
func Causes(r store.Reader, stops ...uint64) (map[uint64][]api.Cause, error) {
	causes, names := map[uint64][]api.Cause{}, map[string]string{"": "the authority"}
	for batch := range slices.Chunk(stops, store.MaxBatch) {
		bodies, err := r.StopEntries(batch)
		if err != nil {
			return nil, err
		}
		for _, body := range bodies {
			var e event.Event
			if err := json.Unmarshal([]byte(body), &e); err != nil {
				return nil, err
			}
			if _, known := names[e.By]; !known {
				if names[e.By], err = nameOfKey(r, e.By); err != nil {
					return nil, err
				}
			}
			if s := cmp.Or(e.Stop, e.Repeat); s != nil {
				cause := api.Cause{By: cmp.Or(e.Person, names[e.By]), Time: e.Time, Reason: s.Reason, Repeat: e.Repeat != nil}
				causes[s.Number] = append(causes[s.Number], cause)
			}
		}
	}
	return causes, nil
}

// nameOfKey marks a sub-agent's name, which could be an operator's too.
func nameOfKey(r store.Reader, key string) (string, error) {
	party, err := r.Party(key)
	if enrolled, err := store.Found(err); enrolled || err != nil {
		return party.Name, err
	}
	row, err := r.LastHeld(key)
	if held, err := store.Found(err); !held {
		return key, err
	}
	return "the agent " + row.Name, nil
}

// causesSoon returns a stop's causes, or none rather than hold up or fail an answer.
func (a *Authority) causesSoon(ctx context.Context, r store.Reader, stop uint64) []api.Cause {
	ctx, cancel := context.WithTimeout(ctx, causeWait)
	defer cancel()
	_ = a.Ledger.CatchUp(ctx) // what is in the record already may do
	causes, _ := Causes(r, stop)
	return causes[stop]
}

// firstCause tells whoever repeats a stop who made it.
func (a *Authority) firstCause(ctx context.Context, r store.Reader, report *api.Stop) {
	if !report.Repeated {
		return
	}
	if causes := a.causesSoon(ctx, r, report.Number); len(causes) > 0 && !causes[0].Repeat {
		report.First = &causes[0]
	}
}

// Aim is what a stop names, in the words that tell it from another of its name.
type Aim struct {
	Kind         revocation.Kind
	Target, Name string
	// Enrolled is the kind of party that it is. Otherwise For says whom it acts for, if that is known.
	Enrolled api.PartyKind
	For      string
}

// DescribeAim looks up an agent or a delegation.
func DescribeAim(r store.Reader, kind revocation.Kind, target string) (Aim, error) {
	aim := Aim{Kind: kind, Target: target}
	if kind != revocation.Agent && kind != revocation.Delegation {
		return aim, nil
	}
	party, err := r.Party(target)
	if enrolled, err := store.Found(err); enrolled || err != nil {
		aim.Name, aim.Enrolled = party.Name, party.Kind
		return aim, err
	}
	held, err := r.LatestNamedBy(kind, target, maxCandidates)
	if err != nil || len(held) == 0 {
		return aim, err
	}
	last := held[0]
	if aim.Name, aim.For = last.Name, last.Subject; last.Subject == last.Lead {
		lead, err := r.Party(last.Lead)
		if _, err := store.Found(err); err != nil {
			return aim, err
		}
		aim.For = "the lead " + cmp.Or(lead.Name, last.Lead)
	}
	if slices.ContainsFunc(held, func(d store.Delegation) bool { return d.Subject != last.Subject }) {
		aim.For += " and others"
	}
	return aim, nil
}

// Meanings returns the first few things that a stop of a name could be meant for.
func (a *Authority) Meanings(ctx context.Context, by Requester, name string) (aims []Aim, more bool, err error) {
	r, err := a.ReadAs(ctx, by, MayStop)
	if err != nil {
		return nil, false, err
	}
	candidates, err := a.liveByName(r, api.Bare(name))
	if err == nil {
		aims, err = describeAims(r, candidates, listedHalts)
	}
	return aims, len(aims) < len(candidates), err
}

func describeAims(r store.Reader, targets []target, limit int) (aims []Aim, err error) {
	aims = make([]Aim, min(len(targets), limit))
	for i := 0; err == nil && i < len(aims); i++ {
		aims[i], err = DescribeAim(r, targets[i].kind, targets[i].id)
	}
	return aims, err
}
