package authority

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/revocation"
)

// A stop is one entry, whatever it halts. This file works out what that was,
// for people: nothing here decides whether a chain may act.

// preview reports what a stop would halt now.
func (a *Authority) preview(ctx context.Context, r store.Reader, t target, head uint64) (api.Stop, error) {
	stop := store.Stop{Entry: revocation.Entry{Number: head + 1, Kind: t.kind, Target: t.id}, CreatedMS: a.Now().UnixMilli()}
	report := api.Stop{Kind: t.kind, Target: t.id, Name: t.name, DryRun: true}
	err := a.listHalted(r, stop, &report)
	if err != nil || !report.More {
		return report, err
	}
	if err = a.stampBriefly(ctx); err == nil {
		report.Count, err = r.CountHalted(stop)
	}
	return report, err
}

// listHalted adds the first halted delegations to a report, and their live parents.
func (a *Authority) listHalted(r store.Reader, stop store.Stop, report *api.Stop) error {
	// Stamps lag behind stops, and an operator must not wait for those of closes.
	halts, err := r.Halted(stop, listedHalts+1, func(h store.Halt) bool {
		d, err := chainOf(store.Delegation{Subject: h.Subject, Chain: h.Chain, Generation: h.Generation})
		if err != nil {
			return false
		}
		killer := a.cache.killer(d.Marks(d.Chain.Last().Ends))
		return killer != 0 && killer < stop.Number
	})
	if err != nil {
		return err
	}
	if report.More = len(halts) > listedHalts; report.More {
		halts = halts[:listedHalts]
	} else {
		report.Count = len(halts)
	}
	seen := map[string]bool{}
	for _, h := range halts {
		halt := api.Halt{ID: h.ID, Name: h.Name, Agent: h.Agent, Depth: strings.Count(h.Path, "/")}
		if h.Subject != h.Lead {
			halt.User = h.Subject
		}
		report.Halted = append(report.Halted, halt)
		above := cmp.Or(h.Parent, h.Lead)
		// A parent in the list is halted. A stopped lead or subject gets no new root.
		if !seen[above] && (stop.Target == h.ID || (stop.Target == h.Agent && h.Parent != "")) {
			parent, live, err := a.liveParent(r, h)
			if err != nil {
				return err
			}
			if live && parent.Agent != stop.Target && !slices.Contains(report.LiveParents, parent) {
				report.LiveParents = append(report.LiveParents, parent)
			}
		}
		seen[h.ID], seen[above] = true, true
	}
	if stop.Kind == revocation.Subject && len(halts) == 0 && r.Subject() == "" {
		report.UnknownSubject, err = UnknownSubject(r, stop.Target)
	}
	return err
}

func (a *Authority) liveParent(r store.Reader, h store.Halt) (api.Halt, bool, error) {
	lead, err := r.Party(h.Lead)
	if err != nil {
		return api.Halt{}, false, err
	}
	// Nobody holds the root of a lead without a key. It is the lead's proof that could be used again.
	if h.Parent == "" || (lead.Keyless() && strings.Count(h.Path, "/") == 1) {
		above := api.Halt{Name: lead.Name, Agent: lead.DID, Workload: lead.Provider != ""}
		if lead.SignIn {
			above.Person = h.Subject
		}
		described, err := DescribeParty(r, lead)
		return above, !described.Stopped && lead.RemovedMS == 0, err
	}
	row, err := r.Delegation(h.Parent)
	parent := Describe(row, a.Now())
	return api.Halt{ID: row.ID, Name: row.Name, Agent: row.Agent, Depth: parent.Depth}, parent.State == api.Live && !a.isStopped(row), err
}
