package report

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// clockSpread is more than replicas' clocks can differ. Times only narrow the search
// for changes: their places in the record say which came before a root.
const clockSpread = 24 * time.Hour

// CeilingAbove returns a lead's ceiling as it was when a root was made, or nil if that is not known.
func (p Reporter) CeilingAbove(ctx context.Context, by authority.Requester, root api.Delegation) (jsontext.Value, error) {
	r, err := p.read(ctx, by, authority.MayLook)
	if err != nil {
		return nil, err
	}
	ceilings, err := p.ceilingsAbove(ctx, r, []api.Delegation{root})
	return ceilings[root.ID], err
}

// ceilingsAbove is CeilingAbove by the roots' ids. A ceiling was what the
// lead's next change found, and without one it is what the lead has now.
func (p Reporter) ceilingsAbove(ctx context.Context, r store.Reader, roots []api.Delegation) (map[string]jsontext.Value, error) {
	if len(roots) == 0 || r.Subject() != "" { // a person sees no ceilings
		return nil, nil
	}
	// These are read first, so that a change that comes meanwhile is found.
	now, oldestMS := map[string]jsontext.Value{}, int64(math.MaxInt64)
	for _, root := range roots {
		if oldestMS = min(oldestMS, root.Created.UnixMilli()); now[root.Lead] == nil {
			lead, err := r.Party(root.Lead)
			if err != nil {
				return nil, err
			}
			now[root.Lead] = jsontext.Value(lead.Ceiling)
		}
	}
	changes, err := p.leadChanges(ctx, r, oldestMS-clockSpread.Milliseconds())
	if err != nil {
		return nil, err
	}
	ceilings, before := map[string]jsontext.Value{}, map[int64]jsontext.Value{}
	for _, root := range roots {
		own := changes[root.Lead]
		if len(own) > 0 {
			entry, err := p.firstEntry(ctx, r, root.ID)
			if err != nil {
				return nil, err
			} else if len(entry) == 0 {
				continue
			}
			next, _ := slices.BinarySearch(own, entry[0].Position)
			own = own[next:]
		}
		if len(own) == 0 {
			ceilings[root.ID] = now[root.Lead]
			continue
		}
		if before[own[0]] == nil {
			if before[own[0]], err = ceilingBefore(r, own[0]); err != nil {
				return nil, err
			}
		}
		ceilings[root.ID] = before[own[0]]
	}
	return ceilings, nil
}

// leadChanges returns their positions by lead. It waits for the queue only if one is in it.
func (p Reporter) leadChanges(ctx context.Context, r store.Reader, sinceMS int64) (map[string][]int64, error) {
	queued, err := r.LeadChangeQueued()
	if queued {
		err = p.a.Ledger.CatchUp(ctx)
	}
	if err != nil {
		return nil, err
	}
	entries, err := r.LeadChanges(sinceMS)
	positions := map[string][]int64{}
	for _, e := range entries {
		positions[e.Agent] = append(positions[e.Agent], e.Position)
	}
	return positions, err
}

func ceilingBefore(r store.Reader, position int64) (jsontext.Value, error) {
	rows, _, err := r.Bodies(position, position+1)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	var e event.Event
	if json.Unmarshal([]byte(rows[0].Body), &e) != nil || e.Change == nil || e.Change.Before == nil {
		return nil, fmt.Errorf("entry %d is not the change of a lead", position)
	}
	return e.Change.Before.Grant, nil
}

// firstEntry returns a delegation's entry, which retention keeps as long as its row, or none.
func (p Reporter) firstEntry(ctx context.Context, r store.Reader, id string) ([]store.Entry, error) {
	rows, err := r.EntriesOf(id, 1)
	if err == nil && len(rows) == 0 { // it is still in the queue
		if err = p.a.Ledger.CatchUp(ctx); err == nil {
			rows, err = r.EntriesOf(id, 1)
		}
	}
	return rows, err
}
