package ledger

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

const exportPage = 2000

// Checkpoint signs the log as it is now.
func (l *Ledger) Checkpoint(ctx context.Context) (event.Line, error) {
	size, err := l.Size(ctx)
	if err != nil {
		return event.Line{}, err
	}
	return l.checkpoint(&hashes{reader: l.store.Read(ctx)}, size)
}

func (l *Ledger) checkpoint(tree *hashes, size int64) (event.Line, error) {
	root, err := tlog.TreeHash(size, tree)
	if err != nil {
		return event.Line{}, err
	}
	signed, err := l.signer.Sign(tlog.Tree{N: size, Hash: root})
	return event.Line{Version: event.Version, Checkpoint: signed}, err
}

// Receipt proves that an entry is in the log.
func (l *Ledger) Receipt(ctx context.Context, e store.Entry) (event.Line, error) {
	tree := &hashes{reader: l.store.Read(ctx)}
	size, err := tree.reader.LogSize()
	if err != nil {
		return event.Line{}, err
	}
	leaf, err := tree.leaf(e.Position)
	if err != nil {
		return event.Line{}, err
	}
	proof, err := tlog.ProveRecord(size, e.Position, tree)
	if err != nil {
		return event.Line{}, err
	}
	receipt, err := l.checkpoint(tree, size)
	receipt.Index, receipt.Hash, receipt.Entry = &e.Position, leaf.String(), jsontext.Value(e.Body)
	for _, hash := range proof {
		receipt.Inclusion = append(receipt.Inclusion, hash.String())
	}
	return receipt, err
}

// Export returns one page of the whole log.
func (l *Ledger) Export(ctx context.Context, q event.ExportQuery) (page event.ExportPage, err error) {
	r := l.store.Read(ctx)
	if q.Until == 0 {
		if q.Until, err = l.Size(ctx); err != nil {
			return page, err
		}
	}
	if size, err := r.LogSize(); err != nil {
		return page, err
	} else if q.From < 0 || q.From > q.Until || q.Until > size {
		return page, api.InvalidRequest.Errorf("the log has %d entries, and no range from %d until %d", size, q.From, q.Until)
	}
	end := min(q.From+exportPage, q.Until)
	kept, cut, err := r.Bodies(q.From, end)
	if err != nil {
		return page, err
	}
	if cut {
		end = kept[len(kept)-1].Position + 1
	}
	if int64(len(kept)) < end-q.From {
		// The export must reach the removal that excuses a gap, however recent.
		if q.Until, err = l.Size(ctx); err != nil {
			return page, err
		}
	}
	// Hashes come from the stored tree, so a change in the database shows on its line.
	tree := &hashes{reader: r}
	for position := q.From; position < end; position++ {
		leaf, err := tree.leaf(position)
		if err != nil {
			return page, err
		}
		root, err := tlog.TreeHash(position+1, tree)
		if err != nil {
			return page, err
		}
		line := event.Line{Index: new(position), Hash: leaf.String(), Tree: root.String()}
		if len(kept) > 0 && kept[0].Position == position {
			line.Entry, kept = jsontext.Value(kept[0].Body), kept[1:]
		}
		page.Lines = append(page.Lines, line)
	}
	if end < q.Until {
		page.Next = &event.ExportQuery{From: end, Until: q.Until}
		return page, nil
	}
	last, err := l.checkpoint(tree, end)
	page.Lines = append(page.Lines, last)
	return page, err
}
