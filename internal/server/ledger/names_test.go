package ledger

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

// A name's entries are found in two ways: read whole, and tested one by one, as when following.
func TestANameMeansAllWhoHadIt(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		random := rand.New(rand.NewPCG(3, 4))
		names, leads := []string{"boss", "worker", "scout"}, map[string]string{"old": "boss", "new": "boss", "other": "scout"}
		var rows []store.Delegation
		var events []event.Event
		w.ok(w.store.Exclusive(t.Context(), func(tx *store.Tx) error {
			for _, did := range []string{"old", "new", "other"} {
				lead := store.Party{DID: did, Kind: api.Lead, Name: leads[did]}
				if w.ok(tx.AddParty(lead)); did == "old" {
					w.ok(tx.RemoveParty(lead, 1, 1))
				}
			}
			for i := range 60 {
				d := store.Delegation{ID: api.DelegationID.New(epoch), Agent: fmt.Sprint("key", i), Name: names[random.IntN(3)], RefreshHash: []byte{}}
				if d.Path = d.ID; i < 9 {
					d.Agent = []string{"old", "new", "other"}[i%3]
				} else {
					parent := rows[random.IntN(len(rows))]
					if d.Parent, d.Path = parent.ID, parent.Path+"/"+d.ID; i%4 == 0 {
						d.Agent = parent.Agent
					}
				}
				w.ok(tx.AddDelegation(d))
				rows = append(rows, d)
				events = append(events, denial(d, epoch.Add(time.Duration(i)*time.Second)),
					event.Event{Time: epoch.Add(time.Duration(i) * time.Second), Stop: &event.Stop{Entry: revocation.Entry{Kind: revocation.Agent, Target: d.Agent}}})
			}
			return nil
		}))
		w.record(events...)
		all := w.all()
		for i := range 2 * len(names) {
			name, below := store.Name{Text: names[i/2], Key: []string{"key20", "", ""}[i/2]}, i%2 == 0
			var want []store.Entry
			for _, e := range all {
				if slices.ContainsFunc(rows, func(d store.Delegation) bool {
					return (d.ID == e.Delegation || (e.Delegation == "" && d.Agent == e.Agent)) && slices.ContainsFunc(rows, func(top store.Delegation) bool {
						isNamed := top.Name == name.Text || leads[top.Agent] == name.Text || top.Agent == name.Key
						return isNamed && len(d.Path) >= len(top.Path) && d.Path[:len(top.Path)] == top.Path && (below || top.Agent == d.Agent)
					})
				}) {
					want = append(want, e)
				}
			}
			s := store.Search{Size: int64(len(all)), Limit: 7, AgentName: name}
			if below {
				s.AgentName, s.UnderName = store.Name{}, name
			}
			read := w.pages(s)
			slices.Reverse(read)
			s.From, s.Limit = new(int64), len(all)
			tested, _, err := w.store.Read(t.Context()).Search(s)
			if w.ok(err); len(want) == 0 || !slices.Equal(read, want) || !slices.Equal(tested, want) {
				t.Errorf("%+v, below %v: read %d and tested %d, want %d", name, below, len(read), len(tested), len(want))
			}
		}
	})
}

func TestDenialsOfCallsAndOfPeopleComeInOneOrder(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		random := rand.New(rand.NewPCG(5, 6))
		var events []event.Event
		var want []int64
		for i := range 90 {
			e := denial(store.Delegation{}, epoch.Add(time.Duration(i/3)*time.Second))
			// A note cannot pass for a step.
			step := &event.Approval{ID: api.ApprovalID.New(epoch), Step: []string{"denied", "approved"}[random.IntN(2)], Note: `","step":"denied"`}
			if i > 70 || (i > 20 && random.IntN(2) == 0) {
				e.Decision, e.Approval = nil, step
			}
			if events = append(events, e); e.Approval == nil || step.Step == "denied" {
				want = append(want, int64(i))
			}
		}
		w.record(events...)
		s := store.Search{Topic: event.Topic{Verdict: event.Denied}, Size: int64(len(w.all())), Limit: 4}
		var paged, followed []int64
		for _, e := range slices.Backward(w.pages(s)) {
			paged = append(paged, e.Position)
		}
		s.From = new(int64)
		for more := true; more; {
			found, cut, err := w.store.Read(t.Context()).Search(s)
			w.ok(err)
			for _, e := range found {
				followed, *s.From = append(followed, e.Position), e.Position+1
			}
			more = cut
		}
		if !slices.Equal(paged, want) || !slices.Equal(followed, want) {
			t.Errorf("paged %v\nfollowed %v\nwant %v", paged, followed, want)
		}
	})
}
