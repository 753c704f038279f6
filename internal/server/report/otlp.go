package report

import (
	"time"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/event"
)

// otlp says how the export to a collector stands. It is nil if there is none.
func (p Reporter) otlp(r store.Reader) (*event.OTLPHealth, error) {
	now := p.a.Now()
	row, err := r.OTLP(now)
	if found, err := store.Found(err); !found {
		return nil, err
	}
	size, err := r.LogSize()
	if err != nil {
		return nil, err
	}
	h := &event.OTLPHealth{Sent: row.Sent, Lag: max(size-row.Sent, 0), Trouble: row.Trouble, Missed: row.Missed, LastMiss: row.LastMiss}
	if last := store.Time(row.UntilMS); h.Trouble == "" && now.Sub(last) > p.a.Lease {
		h.Trouble = "no replica has been sending since " + last.Format(time.RFC3339)
	}
	next, _, err := r.Bodies(row.Sent, row.Sent+1)
	if len(next) > 0 {
		if e, err := decode(next[0]); err == nil {
			h.LagMillis = max(now.Sub(e.Time).Milliseconds(), 0)
		}
	}
	return h, err
}
