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

const blocksPage = 100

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

// Blocks lists what can be resumed, newest first, from before a stop's number if
// that is not zero. It reports whether there is more.
func (p Reporter) Blocks(ctx context.Context, by authority.Requester, before int64) (blocks []store.Block, more bool, err error) {
	r, err := p.a.ReadAs(ctx, by, authority.MayLook)
	if err != nil {
		return nil, false, err
	}
	blocks, err = r.Blocks(cmp.Or(before, math.MaxInt64), blocksPage+1)
	return blocks[:min(len(blocks), blocksPage)], len(blocks) > blocksPage, err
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
