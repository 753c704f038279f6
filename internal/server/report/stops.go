package report

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/revocation"
)

// Process is how one verifier process stands towards a stop.
type Process struct {
	api.Confirmation
	// Waiting is set while the process may still admit what the stop halted,
	// which it can for about Left more.
	Waiting     bool
	Lease, Left time.Duration
}

// Progress says how a committed stop stands at the processes that it concerns. One without
// a row holds no lease, so the stop is final if none is waiting.
func (p Reporter) Progress(ctx context.Context, by authority.Requester, number uint64) ([]Process, error) {
	r, err := p.a.ReadAs(ctx, by, authority.MayLook)
	if err != nil {
		return nil, err
	}
	if err := p.a.Trusted(ctx); err != nil {
		return nil, err
	}
	state, err := r.State()
	if err != nil {
		return nil, err
	}
	stop, err := numbered(r, number)
	if err != nil {
		return nil, err
	}
	rows, err := r.Instances()
	rows = slices.DeleteFunc(authority.Concerned(stop, rows), func(row store.Instance) bool { return !authority.Predates(row, stop) })
	processes := make([]Process, len(rows))
	for i, row := range rows {
		acknowledged := row.Has(state.Generation, number)
		processes[i] = Process{
			Confirmation: api.Confirmation{Verifier: row.Name, Instance: row.ID, Acknowledged: acknowledged},
			Waiting:      !acknowledged, Lease: p.a.Outlasted(row), Left: max(store.Time(stop.CreatedMS).Add(p.a.Outlasted(row)).Sub(p.a.Now()), 0),
		}
	}
	slices.SortFunc(processes, func(x, y Process) int {
		return cmp.Or(cmp.Compare(x.Verifier, y.Verifier), cmp.Compare(x.Instance, y.Instance))
	})
	return processes, err
}

// A StopList selects some stops.
type StopList string

// Routine closes have a list of their own, since they would bury an incident's stop.
const (
	Blocking StopList = "blocks" // those that can be resumed
	Ordered  StopList = "stops"
	Closed   StopList = "closes"
)

// Stop is an entry of the revocation log, for people to read.
type Stop struct {
	authority.Aim
	Number  uint64
	Time    time.Time
	Repeats int
	// Causes is empty once retention has removed them.
	Causes []api.Cause
}

// Stops returns some of a list, newest first, from before a stop's number if that is
// not zero. It reports whether there is more.
func (p Reporter) Stops(ctx context.Context, by authority.Requester, list StopList, before int64, limit int) (stops []Stop, more bool, err error) {
	r, err := p.a.ReadAs(ctx, by, authority.MayAudit)
	if err != nil {
		return nil, false, err
	}
	var rows []store.Stop
	if before = cmp.Or(before, math.MaxInt64); list == Blocking {
		rows, err = r.BlockingStops(before, limit+1)
	} else {
		rows, err = r.LatestStops(list == Closed, before, limit+1)
	}
	if err == nil {
		stops, err = p.describeStops(ctx, r, rows[:min(len(rows), limit)]...)
	}
	return stops, len(rows) > limit, err
}

// Stop describes one.
func (p Reporter) Stop(ctx context.Context, by authority.Requester, number uint64) (Stop, error) {
	r, err := p.a.ReadAs(ctx, by, authority.MayAudit)
	if err != nil {
		return Stop{}, err
	}
	row, err := numbered(r, number)
	if err != nil {
		return Stop{}, err
	}
	stops, err := p.describeStops(ctx, r, row)
	if err != nil {
		return Stop{}, err
	}
	return stops[0], nil
}

// describeStops reads the record after the rows, so that a page shows every repeat that it counts.
func (p Reporter) describeStops(ctx context.Context, r store.Reader, rows ...store.Stop) ([]Stop, error) {
	stops, numbers := make([]Stop, len(rows)), make([]uint64, len(rows))
	for i, row := range rows {
		aim, err := authority.DescribeAim(r, row.Kind, row.Target)
		if err == nil && aim.Name == "" && row.Kind == revocation.Agent { // a block outlasts retention
			var block store.Block
			block, err = r.Block(row.Kind, row.Target)
			aim.Name = block.Name
		}
		if _, err := store.Found(err); err != nil {
			return nil, err
		}
		stops[i], numbers[i] = Stop{Aim: aim, Number: row.Number, Time: store.Time(row.CreatedMS), Repeats: row.Repeats()}, row.Number
	}
	if err := p.a.Ledger.CatchUp(ctx); err != nil {
		return nil, err
	}
	causes, err := authority.Causes(r, numbers...)
	for i := range stops {
		stops[i].Causes = causes[numbers[i]]
	}
	return stops, err
}

// Aim describes what a stop would name.
func (p Reporter) Aim(ctx context.Context, by authority.Requester, kind revocation.Kind, target string) (authority.Aim, error) {
	r, err := p.a.ReadAs(ctx, by, authority.MayLook)
	if err != nil {
		return authority.Aim{}, err
	}
	return authority.DescribeAim(r, kind, target)
}

// AllStopped reports whether a stop of everything waits for a resume.
func (p Reporter) AllStopped(ctx context.Context) (bool, error) {
	_, err := p.a.Store.Read(ctx).Block(revocation.All, "")
	return store.Found(err)
}

// Halted counts the delegations that a stop halted.
func (p Reporter) Halted(ctx context.Context, by authority.Requester, q api.StopQuery) (api.Count, error) {
	r, err := p.a.ReadAs(ctx, by, authority.MayLook)
	if err != nil {
		return api.Count{}, err
	}
	stop, err := numbered(r, q.Number)
	if err == nil {
		err = p.a.Stamp(ctx, stop.Number-1)
	}
	if err != nil {
		return api.Count{}, err
	}
	count, err := r.CountHalted(stop)
	return api.Count{Count: count}, err
}

// UnknownSubject is nil unless a stop names a subject that nobody on record has had.
func (p Reporter) UnknownSubject(ctx context.Context, by authority.Requester, number uint64) (*api.UnknownSubject, error) {
	r, err := p.a.ReadAs(ctx, by, authority.MayLook)
	if err != nil {
		return nil, err
	}
	stop, err := numbered(r, number)
	if err != nil || stop.Kind != revocation.Subject || r.Subject() != "" {
		return nil, err
	}
	return authority.UnknownSubject(r, stop.Target)
}

func numbered(r store.Reader, number uint64) (store.Stop, error) {
	stop, err := r.Stop(min(number, math.MaxInt64))
	if errors.Is(err, store.ErrNotFound) {
		err = api.NotFound.Errorf("there is no stop %d", number)
	}
	return stop, err
}
