package ledger

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
)

const (
	// leastPacked is how many of a kind a run needs to be packed at once. Fewer wait, loose, for others.
	leastPacked = 32
	// packSteps is how many runs' worth of loose entries one call packs.
	packSteps = 64
)

// Packer returns the upkeep that packs what was stored loose: in a quiet time, or by an older release.
// Each step is one transaction, and reads find an entry before and after it. A backlog's progress is logged.
func (l *Ledger) Packer(log *slog.Logger) func(context.Context) error {
	waiting, progress, wasBehind := rate.Sometimes{Interval: time.Hour}, rate.Sometimes{Interval: 10 * time.Second}, false
	return func(ctx context.Context) error {
		if !l.packs.Load() {
			may, older, err := l.store.MayPack(ctx)
			if len(older) > 0 {
				waiting.Do(func() {
					log.Info("the record is packed once these Postgres sessions have ended, which may be an older replica's", "pids", older)
				})
			}
			if !may {
				return err
			}
			l.packs.Store(true)
		}
		position, behind, err := l.pack(ctx)
		if err != nil || (!behind && !wasBehind) {
			return err
		}
		size, err := l.store.Read(ctx).LogSize()
		if wasBehind = behind; !behind {
			log.Info("the record is packed", "entries", size)
		} else if err == nil {
			progress.Do(func() {
				log.Info("packing the record", "done", position, "entries", size, "percent", 100*position/size)
			})
		}
		return err
	}
}

// pack returns how far it came, and whether more is ready.
func (l *Ledger) pack(ctx context.Context) (position int64, behind bool, err error) {
	for step := 0; ; step++ {
		loose, err := l.store.Read(ctx).NextLoose(runLength)
		if err != nil || loose.Until == loose.From || step == packSteps {
			return loose.From, loose.Until > loose.From, err
		}
		if err := l.store.Pack(ctx, loose); err != nil {
			return 0, false, err
		}
	}
}
