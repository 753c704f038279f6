package report

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/ledger"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// followWindow bounds the entries that one follower's query looks through.
const followWindow = 50_000

// Entries lists the record.
func (p Reporter) Entries(ctx context.Context, by authority.Requester, q event.Query) (page event.Page, err error) {
	q.Agent, q.Under, q.Subject, q.About = api.Bare(q.Agent), api.Bare(q.Under), api.Bare(q.Subject), strings.TrimSpace(q.About)
	q.By, q.Verifier, q.Tool, q.Cursor = api.Bare(q.By), strings.TrimSpace(q.Verifier), strings.TrimSpace(q.Tool), strings.TrimSpace(q.Cursor)
	r, err := p.read(ctx, by, authority.MayAudit, q.Agent, q.Under, q.Subject, q.About, q.By, q.Verifier, q.Tool)
	if err != nil {
		return page, err
	}
	if q.Proofs { // as an export has them, and so only for those who may take one
		if _, err := p.a.ReadWhole(ctx, by, authority.MayAudit); err != nil {
			return page, err
		}
	}
	if q != (event.Query{Limit: q.Limit, After: q.After, Follow: q.Follow, Cursor: q.Cursor, Proofs: q.Proofs}) {
		r = r.Searching()
	}
	filed, size, err := p.a.Ledger.File(ctx)
	if err != nil {
		return page, err
	}
	search, err := p.newSearch(r, q)
	if err != nil {
		return page, err
	}
	cursors, err := p.a.Ledger.Cursors(ctx, size)
	if err != nil {
		return page, err
	}
	if search.Size = size; q.Follow != nil || q.Cursor != "" {
		page, err = follow(r, q, search, cursors, filed)
	} else {
		page, err = newest(r, q, search, cursors)
	}
	if page.Unindexed = size - filed; q.By != "" {
		page.Entries = slices.DeleteFunc(page.Entries, func(e event.Entry) bool { return !search.By.Did(e.Event) })
	}
	return page, err
}

func newest(r store.Reader, q event.Query, s store.Search, cursors ledger.Cursors) (page event.Page, err error) {
	rows, more, err := r.Search(s)
	if err != nil {
		return page, err
	}
	if page.Tail = s.Size; more {
		page.Next = fmt.Sprintf("%d.%d", rows[len(rows)-1].TimeMS, rows[len(rows)-1].Position)
	}
	if page.Cursor, err = cursors.At(page.Tail); err == nil {
		page.Entries, err = listEntries(r, rows, q.Proofs)
	}
	return page, err
}

// follow lists in the log's order. It waits for entries to be filed, since nobody would come back for them.
func follow(r store.Reader, q event.Query, s store.Search, cursors ledger.Cursors, filed int64) (page event.Page, err error) {
	var from, lost int64
	switch {
	case q.Cursor != "":
		from, lost, err = cursors.Resume(q.Cursor)
	case *q.Follow == 0 && s.SinceMS > 0:
		from, err = r.FirstSince(s.SinceMS, s.Size)
	default:
		from = *q.Follow
	}
	if err != nil {
		return page, err
	}
	from = min(from, s.Size)
	s.From, s.Size = &from, min(max(filed, from), from+followWindow)
	rows, more, err := r.Search(s)
	if err != nil {
		return page, err
	}
	if page.Tail = s.Size; more {
		page.Tail = rows[len(rows)-1].Position + 1
	}
	if page.Cursor, err = cursors.At(page.Tail); err != nil {
		return page, err
	}
	if page.Tail < filed {
		page.Next = page.Cursor
	}
	if page.Restored, err = cursors.Restored(from, max(page.Tail, from+min(lost, 1))); err != nil {
		return page, err
	} else if page.Restored != nil {
		page.Restored.Lost = lost
	}
	if page.Removed, err = cursors.Removed(from, page.Tail); err != nil {
		return page, err
	}
	page.Entries, err = listEntries(r, rows, q.Proofs)
	for i := range page.Entries {
		page.Entries[i].Cursor = cursors.After(rows[i])
	}
	return page, err
}

// Receipt proves that an entry is in the log. For a decision that was
// overruled, it is the denial, and for a request its last answer that a passkey signed.
func (p Reporter) Receipt(ctx context.Context, by authority.Requester, ref event.Reference) (event.Line, error) {
	r, err := p.readWhole(ctx, by, authority.MayAudit, strings.TrimSpace(ref.ID)) // it has a checkpoint, and others' hashes
	if err != nil {
		return event.Line{}, err
	}
	rows, err := p.entriesOf(ctx, r, ref)
	if err != nil {
		return event.Line{}, err
	}
	final := slices.IndexFunc(rows, func(e store.Entry) bool { return e.Verifier == rows[0].Verifier && e.Verdict != event.Overruled })
	for i, row := range rows {
		if e, err := decode(row); err == nil && e.Approval != nil && e.Approval.Signed != nil {
			final = i
		}
	}
	return p.a.Ledger.Receipt(ctx, rows[max(final, 0)])
}

// Export returns one page of the whole record.
func (p Reporter) Export(ctx context.Context, by authority.Requester, q event.ExportQuery) (event.ExportPage, error) {
	if _, err := p.a.ReadWhole(ctx, by, authority.MayAudit); err != nil {
		return event.ExportPage{}, err
	}
	return p.a.Ledger.Export(ctx, q)
}

// Checkpoint signs the record as it is now.
func (p Reporter) Checkpoint(ctx context.Context, by authority.Requester, _ api.None) (event.Line, error) {
	if _, err := p.a.ReadWhole(ctx, by, authority.MayAudit); err != nil {
		return event.Line{}, err
	}
	return p.a.Ledger.Checkpoint(ctx)
}
