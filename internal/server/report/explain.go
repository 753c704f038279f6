package report

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
)

// entriesPerID is more than honest verifiers and approvers ever record. One more is read, to know of the rest.
const entriesPerID = 64

// Explain returns the entries under an id or at an index, with the chain that
// they concern, what led to them and what they led to.
func (p Reporter) Explain(ctx context.Context, by authority.Requester, ref event.Reference) (x event.Explanation, err error) {
	r, err := p.read(ctx, by, authority.MayAudit, strings.TrimSpace(ref.ID))
	if err != nil {
		return x, err
	}
	rows, err := p.entriesOf(ctx, r, ref)
	if err != nil {
		return x, err
	}
	id := rows[0].ID
	limit := entriesPerID
	if asked := strings.TrimSpace(ref.ID); api.PlanID.Matches(asked) {
		id, limit = asked, pageSize
		rows, x.MoreEntries, err = searchAbout(r, id, event.KindApproval, pageSize)
		slices.Reverse(rows)
	} else if id != "" && id != asked {
		rows, err = r.EntriesOf(id, entriesPerID+1)
	}
	if err != nil || len(rows) == 0 {
		return x, cmp.Or(err, errNothingUnder(id))
	}
	if x.Entries, err = describeEntries(r, atMost(limit, rows, &x)); err != nil {
		return x, err
	}
	if x.Entries[0].Delegation != "" {
		if inspection, err := p.Inspect(ctx, by, api.Target{Name: x.Entries[0].Delegation}); err == nil {
			x.Inspection = &inspection
		} else if !api.NotFound.Is(err) {
			return x, err
		}
	}
	if event.IsApprovalID(id) {
		if rows, x.MoreCalls, err = searchAbout(r, id, event.KindDecision, defaultEntries); err == nil {
			x.Calls, err = describeEntries(r, rows)
		}
		return x, err
	}
	x.Causes, err = causes(r, &x)
	return x, err
}

// atMost has the explanation say so if it leaves rows out.
func atMost(limit int, rows []store.Entry, x *event.Explanation) []store.Entry {
	x.MoreEntries = x.MoreEntries || len(rows) > limit
	return rows[:min(len(rows), limit)]
}

func searchAbout(r store.Reader, id string, kind event.Kind, limit int) ([]store.Entry, bool, error) {
	s := store.Search{Size: math.MaxInt64, Limit: limit}
	if err := about(r, id, &s); err != nil {
		return nil, false, err
	}
	s.Kind = kind
	return r.Search(s)
}

func causes(r store.Reader, x *event.Explanation) ([]event.Entry, error) {
	var rows []store.Entry
	for _, id := range x.CauseIDs() {
		found, err := r.EntriesOf(id, entriesPerID+1)
		if err != nil {
			return nil, err
		}
		rows = append(rows, slices.DeleteFunc(atMost(entriesPerID, found, x), func(e store.Entry) bool { return e.Kind == event.KindConfirmation })...)
	}
	slices.SortFunc(rows, func(x, y store.Entry) int { return cmp.Compare(x.Position, y.Position) })
	return describeEntries(r, rows)
}

// entriesOf returns at least one entry, or an error.
func (p Reporter) entriesOf(ctx context.Context, r store.Reader, ref event.Reference) ([]store.Entry, error) {
	id := strings.TrimSpace(ref.ID)
	for began := time.Now(); ; {
		if _, _, err := p.a.Ledger.File(ctx); err != nil {
			return nil, err
		}
		rows, err := lookUp(r, id)
		if err != nil || len(rows) > 0 {
			return rows, err
		}
		if !api.DecisionID.Matches(id) || time.Since(began) > authority.ShipGrace || !client.Sleep(ctx, authority.ShipGrace/20) {
			return nil, errNothingUnder(id)
		}
	}
}

func lookUp(r store.Reader, id string) ([]store.Entry, error) {
	if index, err := strconv.ParseInt(id, 10, 64); err == nil {
		e, err := r.EntryAt(index)
		if found, err := store.Found(err); !found {
			return nil, err
		}
		return []store.Entry{e}, nil
	}
	return stepsOf(r, id)
}

func errNothingUnder(id string) error {
	return api.NotFound.Errorf("the record has nothing under %.128q", id).
		WithHint("a decision may still be in its verifier's spool, or retention may have removed it")
}

func decode(row store.Entry) (e event.Event, err error) {
	if err := json.Unmarshal([]byte(row.Body), &e); err != nil {
		return e, fmt.Errorf("entry %d is damaged: %w", row.Position, err)
	}
	return e, nil
}

// describeEntries gives entries the names that people know, and takes out their proofs.
func describeEntries(r store.Reader, rows []store.Entry) ([]event.Entry, error) {
	return listEntries(r, rows, false)
}

func listEntries(r store.Reader, rows []store.Entry, withProofs bool) ([]event.Entry, error) {
	entries, known := make([]event.Entry, len(rows)), names{r: r, byID: map[string]string{}}
	for i, row := range rows {
		whole, err := decode(row)
		if err != nil {
			return nil, err
		}
		row.Time = store.Time(row.TimeMS)
		e := event.NewEntry(row.Position, row.Topic, whole)
		e.Name, e.Actor, e.SubjectName = row.Name, cmp.Or(whole.Person, known.of(whole.By)), known.of(e.Subject)
		if whole.Delegation != nil {
			e.ParentName = known.of(whole.Delegation.Parent)
		}
		if withProofs {
			e.Event = whole
		}
		entries[i] = e
	}
	return entries, known.err
}

// names looks up the name of each party and delegation once, and keeps the first failure.
type names struct {
	r    store.Reader
	byID map[string]string
	err  error
}

// of returns "" for what is neither, or is not the reader's to see.
func (n *names) of(id string) string {
	name, known := n.byID[id]
	var err error
	switch {
	case known || n.err != nil:
		return name
	case api.DelegationID.Matches(id):
		name, err = n.r.NameOf(id)
	case strings.HasPrefix(id, "did:"):
		var party store.Party
		party, err = n.r.Party(id)
		name = party.Name
	}
	_, n.err = store.Found(err)
	n.byID[id] = name
	return name
}
