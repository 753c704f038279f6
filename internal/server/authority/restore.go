package authority

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/keys"
	"github.com/mandat/mandat/internal/server/ledger"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

// Restored reports a restore.
type Restored struct {
	event.Restore
	Export *Repetition `json:"export,omitzero"`
	// NoAdmin is set if the export banned every admin that the records knew.
	NoAdmin bool `json:"no_admin,omitzero"`
}

// Repetition says what a restore made of a later export.
type Repetition struct {
	// Until is the time of its last entry.
	Until       time.Time `json:"until"`
	Repeated    []Lost    `json:"repeated"`
	NotRepeated []Lost    `json:"not_repeated"`
	// AllStopped is set if everyone was stopped at its end.
	AllStopped bool `json:"all_stopped,omitzero"`
}

// Lost is something that the export has, and the records lacked.
type Lost struct {
	// What is ban, block or sign-out if it was repeated; and else enrolment, rekey, change, resume, resealing or unknown.
	What   string `json:"what"`
	Of     string `json:"of"`
	Detail string `json:"detail,omitzero"`
}

// Restore is Renew, and then repeats what a later export, unless that is nil, took away.
// It never gives anything: no enrolment, no change and no resume.
func (o Offline) Restore(backup time.Time, later *Export) (restored Restored, err error) {
	if later == nil {
		restored.Restore, err = o.Renew(backup)
		return restored, err
	}
	r := &repeater{Offline: o, export: later, report: Repetition{Until: later.until}}
	if r.from, err = o.firstLost(later, backup.IsZero()); err != nil {
		return restored, err
	}
	if restored.Restore, err = o.Renew(backup); err != nil {
		return restored, err
	}
	// The list is of the records as they were, and bans go before blocks, which they make needless.
	for _, step := range []func() error{r.listParties, r.listRest, r.ban, r.block, r.signOut} {
		if err := step(); err != nil {
			return restored, err
		}
	}
	hasAdmin, err := o.tx.HasAdmin()
	restored.Export, restored.NoAdmin = &r.report, !hasAdmin
	return restored, err
}

// firstLost returns the index of the export's first entry that the log lacks. A backup's log must
// be the export's beginning. A database that was rolled back may have gone on in its own way.
func (o Offline) firstLost(x *Export, mayFork bool) (int64, error) {
	stored, err := o.tx.Keys(keys.ForLog)
	if err != nil || len(stored) == 0 {
		return 0, cmp.Or(err, errors.New("these records have no log key to check the export with"))
	}
	if _, err := o.a.Vault.Open(stored[0]); err != nil { // which vouches for its public half
		return 0, err
	}
	key, err := DescribeKey(stored[0])
	if err != nil {
		return 0, err
	} else if key.DID != x.key {
		return 0, fmt.Errorf("the export is signed by %s, and the log key of these records is %s: "+
			"it is another authority's, or that key was replaced between the two", x.key, key.DID)
	}
	size, err := o.tx.LogSize()
	if err != nil {
		return 0, err
	}
	shared, err := ledger.Shared(o.tx.Reader, min(size, x.size), x.rootAt)
	switch {
	case err != nil || shared == size:
	case shared == x.size:
		err = fmt.Errorf("the export is older than these records, so leave it out: it has %d entries, and they have %d", x.size, size)
	case !mayFork:
		err = fmt.Errorf("the export does not continue the backup's record: they differ from entry %d on, as on two sides of an earlier restore", shared)
	}
	return shared, err
}

// since returns what was last said from an index on, in the record's order.
func (n noted[K, V]) since(from int64) (subjects []K) {
	for subject, last := range n {
		if last.index >= from {
			subjects = append(subjects, subject)
		}
	}
	slices.SortFunc(subjects, func(a, b K) int { return cmp.Compare(n[a].index, n[b].index) })
	return subjects
}

// repeater compares each thing with the records first: an event that was still
// queued at the backup has had its effect there, though their log lacks it.
type repeater struct {
	Offline
	export *Export
	from   int64
	report Repetition
}

const repeatedReason = "repeated from an export"

func (r *repeater) did(what, of, detail string) {
	r.report.Repeated = append(r.report.Repeated, Lost{what, of, detail})
}

func (r *repeater) left(what, of, detail string) {
	r.report.NotRepeated = append(r.report.NotRepeated, Lost{what, of, detail})
}

func (r *repeater) ban() error {
	m, err := r.a.newAmendment(r.tx, Requester{})
	if err != nil {
		return err
	}
	for _, key := range r.export.bans.since(r.from) {
		if err := r.banKey(m, r.export.bans[key].value); err != nil {
			return err
		}
	}
	return nil
}

// banKey removes the party of a key. But grants name verifiers, and a removed verifier's name
// is taken for good. So one that was only rekeyed keeps its name, under a key that nobody has.
func (r *repeater) banKey(m *amendment, e api.Enrolment) error {
	_, keepsName := r.export.parties[api.PartyName{Kind: e.Kind, Name: e.Name}]
	keepsName = keepsName && e.Kind == api.Verifier
	p, err := r.tx.Party(e.DID.String())
	known, err := store.Found(err)
	if err != nil || p.RemovedMS != 0 {
		return err
	}
	r.did("ban", string(e.Kind)+" "+e.Name, e.DID.String())
	if known && keepsName {
		locked := p
		locked.DID = did.NewKey().DID().String()
		return m.replace(p, locked)
	}
	if !known { // it came and went since, and must not come again
		p = store.Party{DID: e.DID.String(), Kind: e.Kind, Name: e.Name}
		former := p
		if keepsName {
			former.Name += " (before a rekey)"
		}
		if err := r.tx.AddFormerParty(former, r.a.Now().UnixMilli()); err != nil {
			return err
		}
	}
	if _, err := m.ban(p, "its ban was "+repeatedReason); err != nil {
		return err
	}
	return m.note(&p, nil, 0)
}

func (r *repeater) block() error {
	for _, t := range r.export.blocks.since(r.from) {
		s := r.export.blocks[t].value
		if _, banned := r.export.bans[t.id]; banned && t.kind == revocation.Agent {
			continue
		}
		_, err := r.tx.Block(t.kind, t.id)
		if stands, err := store.Found(err); err != nil {
			return err
		} else if stands && t.kind != revocation.All { // the restore's own has another reason
			continue
		}
		t.name = s.Name
		reason := strings.TrimSuffix(repeatedReason+": "+strings.TrimPrefix(s.Reason, repeatedReason+": "), ": ")
		if _, _, err := r.a.order(r.tx, Requester{}, t, reason); err != nil {
			return err
		}
		r.did("block", describeTarget(t), s.Reason)
	}
	_, r.report.AllStopped = r.export.blocks[target{kind: revocation.All}]
	return nil
}

func describeTarget(t target) string {
	if t.kind == revocation.All {
		return "everyone"
	}
	return strings.Join(slices.DeleteFunc([]string{string(t.kind), t.name, t.id}, func(s string) bool { return s == "" }), " ")
}

func (r *repeater) signOut() error {
	for _, who := range r.export.signOuts.since(r.from) {
		s := r.export.signOuts[who].value
		if news, err := r.tx.AddLogout(who.provider, who.name.Key(), s.Issued); err != nil {
			return err
		} else if !news {
			continue
		}
		s.Stop = 0 // that number is another stop's here
		if err := r.a.Record(r.tx, Requester{}, event.Event{Signal: &s}); err != nil {
			return err
		}
		r.did("sign-out", who.name.Kind+" "+who.name.Value, s.Cause())
	}
	return nil
}

func (r *repeater) listParties() error {
	for _, name := range r.export.parties.since(r.from) {
		last, of := r.export.parties[name].value, string(name.Kind)+" "+name.Name
		p, err := r.tx.PartyNamed(name.Kind, name.Name)
		if errors.Is(err, store.ErrNotFound) {
			r.left("enrolment", of, last.DID.String())
			continue
		} else if err != nil {
			return err
		}
		if p.DID != last.DID.String() {
			redo := "enrol it again as "
			if name.Kind == api.Verifier {
				redo = "rekey it to "
			}
			r.left("rekey", of, redo+last.DID.String())
			continue
		}
		here, err := enrolmentOf(&p)
		if err != nil {
			return err
		}
		a, errA := json.Marshal(here, json.Deterministic(true))
		b, errB := json.Marshal(last, json.Deterministic(true))
		if err := errors.Join(errA, errB); err != nil {
			return err
		} else if !bytes.Equal(a, b) {
			r.left("change", of, fmt.Sprintf("it may be allowed more here than in the export's entry %d", r.export.parties[name].index))
		}
	}
	return nil
}

func (r *repeater) listRest() error {
	for _, t := range r.export.resumes.since(r.from) {
		block, err := r.tx.Block(t.kind, t.id)
		if stands, err := store.Found(err); err != nil {
			return err
		} else if t.name = block.Name; stands && t.kind != revocation.All {
			r.left("resume", describeTarget(t), "it is blocked again")
		}
	}
	if r.export.resealed >= r.from {
		r.left("resealing", "the secret", "the keys are under the earlier one again")
	}
	if r.export.removed >= r.from {
		r.left("unknown", fmt.Sprintf("entries up to %d", r.export.removed), "retention removed some, which may have been blocks or sign-outs")
	}
	return nil
}
