package otlp

import (
	"context"
	"fmt"

	"github.com/mandat/mandat/internal/server/store"
)

const (
	pageEntries = 2000
	// pageSpan bounds the positions that one query looks through.
	pageSpan = 50_000
	// maxRequestBytes is below the megabyte that proxies allow by default.
	maxRequestBytes = 900 << 10
	// recordBytes is more than a record needs besides its entry's texts.
	recordBytes = 500
	// An entry is sent alone this often, and then as often after a stand-in, before it is blamed for a refusal.
	loneTries = 5
)

// delivery takes one page to the collector.
type delivery struct {
	*sender
	to  *collector
	row store.OTLP
}

// sendPage reports whether more is waiting.
func (s *sender) sendPage(ctx context.Context, c *collector) (more bool, err error) {
	r, d := s.Store.Read(ctx), delivery{sender: s, to: c}
	if d.row, err = r.OTLP(s.Now()); err != nil {
		return false, err
	}
	size, err := r.LogSize()
	if err != nil {
		return false, err
	}
	if d.row.Sent >= size {
		if s.pause = 0; d.row.Trouble != "" { // as of a setting that has been mended
			err = s.Store.Control(ctx, (*store.Tx).ClearOTLPTrouble)
		}
		return false, err
	}
	until := min(size, d.row.Sent+pageSpan)
	entries, cut, err := r.Search(store.Search{From: new(d.row.Sent), Size: until, Limit: pageEntries})
	if err == nil && len(entries) == 0 && !cut {
		err = d.advance(ctx, nil, store.OTLPStep{Until: until})
	}
	for err == nil && len(entries) > 0 {
		n := fitting(entries)
		err, entries = d.deliver(ctx, entries[:n]), entries[n:]
	}
	return d.row.Sent < size, err
}

// fitting counts the entries of the next request, which has at least one.
func fitting(entries []store.Entry) int {
	size := 0
	for i, e := range entries {
		if size += recordBytes + len(e.Body) + len(e.Name) + len(e.Agent) + len(e.Subject) + len(e.Tool); size > maxRequestBytes {
			return max(i, 1)
		}
	}
	return len(entries)
}

// deliver sends entries. It halves a refused request, until the parts pass or one entry is left.
func (d *delivery) deliver(ctx context.Context, entries []store.Entry) error {
	records := d.source.request(entries, whole)
	first, last := entries[0].Position, entries[len(entries)-1].Position
	step := store.OTLPStep{Until: last + 1}
	f := d.to.send(ctx, records)
	for try := 1; f != nil && f.refused && len(entries) == 1 && try < loneTries; try++ {
		f = d.to.send(ctx, records)
	}
	switch {
	case f == nil:
	case f.rejected > 0:
		step.Missed = min(f.rejected, int64(len(entries)))
		step.Why = fmt.Sprintf("the collector dropped %d of the entries %d to %d: %s", step.Missed, first, last, f)
	case !f.refused:
		return f
	case len(entries) > 1:
		if err := d.deliver(ctx, entries[:len(entries)/2]); err != nil {
			return err
		}
		return d.deliver(ctx, entries[len(entries)/2:])
	default:
		// The entry is to blame only if the collector goes on taking something else, and refusing it.
		// One that fails at random does not keep that up.
		for try := 0; f != nil && try < loneTries; try++ {
			if d.to.send(ctx, d.source.request(entries, standIn)) != nil {
				return f
			}
			if f = d.to.send(ctx, records); f != nil && !f.refused {
				return f
			}
		}
		if f != nil {
			step.Missed, step.Why = 1, fmt.Sprintf("the collector refused entry %d: %s", first, f)
		}
	}
	return d.advance(ctx, entries, step)
}

// advance moves the position over entries that were sent, and over those among them that are gone.
func (d *delivery) advance(ctx context.Context, sent []store.Entry, step store.OTLPStep) error {
	step.From = d.row.Sent
	removed := max(step.Until-max(step.From, d.row.Began), 0) // what went before there was an export is no miss
	for _, e := range sent {
		if e.Position >= d.row.Began {
			removed--
		}
	}
	if step.Missed += removed; removed > 0 && step.Why == "" {
		step.Why = fmt.Sprintf("retention removed %d of the entries %d to %d before they were sent", removed, step.From, step.Until-1)
	}
	err := d.Store.Background(ctx, func(tx *store.Tx) error {
		if len(sent) > 0 { // after a rollback, other entries take the same positions
			last := sent[len(sent)-1]
			if now, _, err := tx.Bodies(last.Position, last.Position+1); err != nil {
				return err
			} else if len(now) == 0 || now[0].Body != last.Body {
				return errOvertaken
			}
		}
		moved, err := tx.AdvanceOTLP(step)
		if err == nil && !moved {
			return errOvertaken
		}
		return err
	})
	if err != nil {
		return err
	}
	if d.row.Sent = step.Until; step.Missed > 0 {
		d.Log.Error("the collector lacks entries of the record", "why", step.Why)
	}
	if d.pause > 0 {
		d.pause = 0
		d.Log.Info("the collector takes the record again")
	}
	return nil
}
