package authority

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/revocation"
)

const blocksPage = 100

// BeginRevoke is Revoke for someone who watches: it returns the stop's number
// once that is committed. The stop is not final until Progress finds no one
// waiting, or the record has its confirmation.
func (a *Authority) BeginRevoke(ctx context.Context, by Requester, request api.StopRequest) (uint64, error) {
	t, _, err := a.aim(ctx, by, request)
	if err != nil {
		return 0, err
	}
	stop, repeated, err := a.commitStop(ctx, by, t, request.Reason)
	if err != nil {
		return 0, err
	}
	a.running.Go(func() {
		if _, err := a.land(a.upkeep, stop.Number, !repeated); err != nil && a.upkeep.Err() == nil {
			a.Log.Error("cannot wait for the verifiers to confirm a stop", "stop", stop.Number, "error", err)
		}
	})
	return stop.Number, nil
}

// Standing is how one verifier process stands towards a stop.
type Standing struct {
	api.Confirmation
	// Waiting is set while the process may still admit what the stop halted,
	// which it can for about Left more.
	Waiting     bool
	Lease, Left time.Duration
}

// Progress says which processes have acknowledged a committed stop. One without
// a row holds no lease, so the stop is final if none is waiting.
func (a *Authority) Progress(ctx context.Context, by Requester, number uint64) ([]Standing, error) {
	r := a.Store.Read(ctx)
	if _, err := Operator(r, by, MayLook); err != nil {
		return nil, err
	}
	v, err := a.trusted(r)
	if err != nil {
		return nil, err
	}
	stop, err := r.Stop(min(number, math.MaxInt64))
	if exists, err := found(err); err != nil {
		return nil, err
	} else if !exists {
		return nil, api.NotFound.Errorf("there is no stop %d", number)
	}
	rows, err := r.Instances()
	standings := make([]Standing, len(rows))
	for i, row := range rows {
		acknowledged := row.Generation == v.Generation && row.Acknowledged >= number
		standings[i] = Standing{
			Confirmation: api.Confirmation{Verifier: row.Name, Instance: row.ID, Acknowledged: acknowledged},
			Waiting:      !acknowledged, Lease: a.outlasted(row), Left: max(timeOf(stop.CreatedMS).Add(a.outlasted(row)).Sub(a.Now()), 0),
		}
	}
	slices.SortFunc(standings, func(x, y Standing) int {
		return cmp.Or(cmp.Compare(x.Verifier, y.Verifier), cmp.Compare(x.Instance, y.Instance))
	})
	return standings, err
}

// Blocks lists what can be resumed, newest first, from before a stop's number if
// that is not zero. It reports whether there is more.
func (a *Authority) Blocks(ctx context.Context, by Requester, before int64) (blocks []store.Block, more bool, err error) {
	r := a.Store.Read(ctx)
	if _, err := Operator(r, by, MayLook); err != nil {
		return nil, false, err
	}
	blocks, err = r.Blocks(cmp.Or(before, math.MaxInt64), blocksPage+1)
	return blocks[:min(len(blocks), blocksPage)], len(blocks) > blocksPage, err
}

// AllStopped reports whether a stop of everything waits for a resume.
func (a *Authority) AllStopped(ctx context.Context) (bool, error) {
	_, err := a.Store.Read(ctx).Block(revocation.All, "")
	return found(err)
}
