package authority

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/revocation"
)

// A stop is one entry, whatever it halts. This file works out what that was,
// for people: nothing here decides whether a chain may act.

// preview reports what a stop would halt now.
func (a *Authority) preview(ctx context.Context, t target, head uint64) (api.Stop, error) {
	stop := store.Stop{Entry: revocation.Entry{Number: head + 1, Kind: t.kind, Target: t.id}, CreatedMS: a.Now().UnixMilli()}
	report := api.Stop{Kind: t.kind, Target: t.id, Name: t.name, DryRun: true}
	err := a.listHalted(ctx, stop, &report)
	if err == nil && report.More {
		report.Count, err = a.Store.Read(ctx).CountHalted(stop)
	}
	return report, err
}

// Halted counts the delegations that a stop halted.
func (a *Authority) Halted(ctx context.Context, by Requester, q api.StopQuery) (api.Count, error) {
	r := a.Store.Read(ctx)
	if _, err := Operator(r, by, MayLook); err != nil {
		return api.Count{}, err
	}
	stop, err := r.Stop(min(q.Number, math.MaxInt64))
	if errors.Is(err, store.ErrNotFound) {
		return api.Count{}, api.NotFound.Errorf("there is no stop %d", q.Number)
	}
	if err == nil {
		err = a.label(ctx, stop.Number-1)
	}
	if err != nil {
		return api.Count{}, err
	}
	count, err := r.CountHalted(stop)
	return api.Count{Count: count}, err
}

// listHalted adds the first halted delegations to a report, and their live parents.
func (a *Authority) listHalted(ctx context.Context, stop store.Stop, report *api.Stop) error {
	// Rather than keep an operator waiting, list some that were halted already.
	briefly, cancel := context.WithTimeout(ctx, labelPatience)
	defer cancel()
	if err := a.label(briefly, stop.Number-1); err != nil && briefly.Err() == nil {
		return err
	}
	r := a.Store.Read(ctx)
	halts, err := r.Halted(stop, listedHalts+1)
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
		report.Halted = append(report.Halted, api.Halt{ID: h.ID, Name: h.Name, Agent: h.Agent, Depth: strings.Count(h.Path, "/")})
		above := cmp.Or(h.Parent, h.Lead)
		// A parent in the list is halted. A stopped lead or subject gets no new root.
		if !seen[above] && (stop.Target == h.ID || (stop.Target == h.Agent && h.Parent != "")) {
			parent, live, err := a.liveParent(r, h)
			if err != nil {
				return err
			}
			if live && parent.Agent != stop.Target {
				report.LiveParents = append(report.LiveParents, parent)
			}
		}
		seen[h.ID], seen[above] = true, true
	}
	return nil
}

func (a *Authority) liveParent(r store.Reader, h store.Halt) (api.Halt, bool, error) {
	if h.Parent == "" {
		lead, err := r.Party(h.Lead)
		if err != nil {
			return api.Halt{}, false, err
		}
		described, err := describeWithBlock(r, lead)
		return api.Halt{Name: lead.Name, Agent: lead.DID}, !described.Stopped && lead.RemovedMS == 0, err
	}
	row, err := r.Delegation(h.Parent)
	parent := describe(row, a.Now())
	return api.Halt{ID: row.ID, Name: row.Name, Agent: row.Agent, Depth: parent.Depth}, parent.State == api.Live && !a.isStopped(row), err
}

func (a *Authority) labelAll(ctx context.Context) error { return a.label(ctx, math.MaxInt64) }

// label notes on each delegation the stop that halted it, up to a stop's number.
// It works in small transactions, since a tree can be large.
func (a *Authority) label(ctx context.Context, through uint64) error {
	r := a.Store.Read(ctx)
	state, err := r.State()
	if through = min(through, state.Head); err != nil || state.Labelled >= through {
		return err
	}
	select {
	case a.labelling <- struct{}{}:
		defer func() { <-a.labelling }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		if state, err = r.State(); err != nil || state.Labelled >= through {
			return err
		}
		stops, err := r.Stops(state.Labelled, through, math.MinInt64, labelBatch)
		if err != nil {
			return err
		}
		if err := a.labelSome(ctx, stops); err != nil {
			return err
		}
	}
}

// labelSome makes progress on the stops, in order.
func (a *Authority) labelSome(ctx context.Context, stops []store.Stop) error {
	const maxInMemory = 50_000
	if len(stops) == 0 {
		return errors.New("the revocation log has a gap")
	}
	type labels struct {
		ids  []string
		stop uint64
	}
	var due []labels
	var held int
	var complete uint64
	for _, stop := range stops {
		ids, err := a.Store.Read(ctx).Unlabelled(stop, maxInMemory)
		if err != nil {
			return err
		}
		for some := range slices.Chunk(ids, labelBatch) {
			due = append(due, labels{some, stop.Number})
		}
		if held += len(ids); held >= maxInMemory {
			break
		}
		complete = stop.Number
	}
	for last := false; !last; {
		err := a.Store.Control(ctx, func(tx *store.Tx) error {
			for count := 0; count < labelBatch && len(due) > 0; due = due[1:] {
				if err := tx.Label(due[0].ids, due[0].stop); err != nil {
					return err
				}
				count += len(due[0].ids)
			}
			if last = len(due) == 0; !last {
				return nil
			}
			return tx.SetLabelled(complete)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
