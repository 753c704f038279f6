package authority

import (
	"context"
	"time"

	"github.com/mandat/mandat/internal/server/store"
)

// newJanitor returns upkeep that removes the rows whose lease has surely ended.
// It times each row's silence on its own monotonic clock, and so compares no
// two machines' clocks.
func (a *Authority) newJanitor() func(context.Context) error {
	since := map[store.Instance]time.Time{}
	return func(ctx context.Context) error {
		rows, err := a.Store.Read(ctx).Instances()
		if err != nil {
			return err
		}
		before := since
		since = make(map[store.Instance]time.Time, len(rows))
		for _, row := range rows {
			if since[row] = before[row]; since[row].IsZero() {
				since[row] = time.Now()
			}
		}
		for _, row := range rows {
			if time.Since(since[row]) > a.Outlasted(row) {
				if err := a.Store.Control(ctx, func(tx *store.Tx) error { return tx.RemoveSilent(row) }); err != nil {
					return err
				}
			}
		}
		return nil
	}
}
