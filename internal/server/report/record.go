package report

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

const (
	defaultEntries = 50
	// followWindow bounds the entries that one follower's query looks through.
	followWindow = 50_000
	// entriesPerID is more than honest verifiers ever record.
	entriesPerID = 16
)

// Entries lists the record.
func (p Reporter) Entries(ctx context.Context, by authority.Requester, q event.Query) (page event.Page, err error) {
	r, err := p.read(ctx, by, authority.MayAudit, api.Bare(q.Subject), strings.TrimSpace(q.Verifier), strings.TrimSpace(q.Tool))
	if err != nil {
		return page, err
	}
	search, err := p.newSearch(r, q)
	if err != nil {
		return page, err
	}
	if search.Size, err = p.a.Ledger.Size(ctx); err != nil {
		return page, err
	}
	if q.Follow != nil && search.Size-*q.Follow > followWindow {
		search.Size = *q.Follow + followWindow
	}
	rows, more, err := r.Search(search)
	if err != nil {
		return page, err
	}
	if page.Tail = search.Size; more {
		last := rows[len(rows)-1]
		if page.Next = fmt.Sprintf("%d.%d", last.TimeMS, last.Position); q.Follow != nil {
			page.Tail = last.Position + 1
		}
	}
	page.Entries, err = describeEntries(rows)
	return page, err
}

func (p Reporter) newSearch(r store.Reader, q event.Query) (s store.Search, err error) {
	s = store.Search{From: q.Follow, Limit: defaultEntries}
	s.Kind, s.Verdict = q.Kind, q.Verdict
	s.Subject, s.Verifier, s.Tool = api.Bare(q.Subject), strings.TrimSpace(q.Verifier), strings.TrimSpace(q.Tool)
	switch {
	case q.Kind != "" && !slices.Contains(event.Kinds, q.Kind):
		return s, api.InvalidRequest.Errorf("there is no kind %.40q", q.Kind).WithHint("the kinds are %v", event.Kinds)
	case q.Verdict != "" && !slices.Contains(event.Verdicts, q.Verdict):
		return s, api.InvalidRequest.Errorf("there is no verdict %.40q", q.Verdict).WithHint("write allowed, denied, overruled or asked")
	case s.Tool != "" && !strings.Contains(s.Tool, "/"):
		return s, api.InvalidRequest.Errorf("%.40q is not a tool's id", s.Tool).WithHint("write VERIFIER/TOOL, such as files/read_text_file")
	case strings.HasSuffix(s.Tool, "*"): // as in a grant; an empty list would mislead
		return s, api.InvalidRequest.Errorf("%.40q is a pattern", s.Tool).WithHint("name one tool, or filter by verifier")
	case q.Limit < 0 || (q.Follow != nil && *q.Follow < 0):
		return s, api.InvalidRequest.Errorf("limit and follow cannot be negative")
	case q.Limit > 0:
		s.Limit = min(q.Limit, pageSize)
	}
	if !q.Since.IsZero() {
		s.SinceMS = q.Since.UnixMilli()
	}
	if !q.Until.IsZero() {
		s.BeforeMS = max(q.Until.UnixMilli(), 1)
	}
	if q.After != "" {
		if _, err := fmt.Sscanf(q.After+"\n", "%d.%d\n", &s.BeforeMS, &s.BeforePosition); err != nil {
			return s, api.InvalidRequest.Errorf("%.40q does not mark the end of a page", q.After)
		}
	}
	return s, p.resolveNames(r, q, &s)
}

func (p Reporter) resolveNames(r store.Reader, q event.Query, s *store.Search) (err error) {
	if q.Agent != "" {
		kind, id, err := p.a.Find(r, q.Agent)
		if err != nil {
			return err
		}
		if kind == revocation.Agent {
			s.Agent = id
		} else {
			s.Delegation = id
		}
	}
	if q.Under != "" {
		if s.UnderKind, s.Under, err = p.a.Find(r, q.Under); err != nil {
			return err
		}
	}
	if s.Subject == "" {
		return nil
	}
	lead, err := r.PartyNamed(api.Lead, s.Subject)
	isLead, err := store.Found(err)
	if isLead {
		s.Subject = lead.DID
	}
	return err
}

func describeEntries(rows []store.Entry) ([]event.Entry, error) {
	entries := make([]event.Entry, len(rows))
	for i, row := range rows {
		e := event.Entry{Index: row.Position, Topic: row.Topic, Name: row.Name}
		if err := json.Unmarshal([]byte(row.Body), &e.Event); err != nil {
			return nil, fmt.Errorf("entry %d is damaged: %w", row.Position, err)
		}
		e.Time, e.Event = store.Time(row.TimeMS), e.Event.WithoutProofs()
		entries[i] = e
	}
	return entries, nil
}

// Explain returns a decision or a stop, with the chain that it concerns.
func (p Reporter) Explain(ctx context.Context, by authority.Requester, ref event.Reference) (result event.Explanation, err error) {
	rows, err := p.entriesOf(ctx, by, ref)
	if err != nil {
		return result, err
	}
	if result.Entries, err = describeEntries(rows); err != nil || rows[0].Delegation == "" {
		return result, err
	}
	inspection, err := p.Inspect(ctx, by, api.Target{Name: rows[0].Delegation})
	if api.NotFound.Is(err) {
		return result, nil
	}
	result.Inspection = &inspection
	return result, err
}

// Receipt proves that an entry is in the log. For a decision that was
// overruled, it is the denial, and for a request its last answer that a passkey signed.
func (p Reporter) Receipt(ctx context.Context, by authority.Requester, ref event.Reference) (event.Line, error) {
	if _, err := p.a.ReadWhole(ctx, by, authority.MayAudit); err != nil { // it has a checkpoint, and others' hashes
		return event.Line{}, err
	}
	rows, err := p.entriesOf(ctx, by, ref)
	if err != nil {
		return event.Line{}, err
	}
	final := slices.IndexFunc(rows, func(e store.Entry) bool { return e.Verifier == rows[0].Verifier && e.Verdict != event.Overruled })
	for i, row := range rows {
		var e event.Event
		if json.Unmarshal([]byte(row.Body), &e) == nil && e.Approval != nil && e.Approval.Signed != nil {
			final = i
		}
	}
	return p.a.Ledger.Receipt(ctx, rows[max(final, 0)])
}

// entriesOf returns at least one entry, or an error.
func (p Reporter) entriesOf(ctx context.Context, by authority.Requester, ref event.Reference) ([]store.Entry, error) {
	id := strings.TrimSpace(ref.ID)
	r, err := p.read(ctx, by, authority.MayAudit, id)
	if err != nil {
		return nil, err
	}
	for began := time.Now(); ; {
		if err := p.a.Ledger.CatchUp(ctx); err != nil {
			return nil, err
		}
		rows, err := r.EntriesOf(id, entriesPerID)
		if err != nil || len(rows) > 0 {
			return rows, err
		}
		if !api.DecisionID.Matches(id) || time.Since(began) > authority.ShipGrace || !client.Sleep(ctx, authority.ShipGrace/20) {
			return nil, api.NotFound.Errorf("the record has nothing under %.128q", id).
				WithHint("a decision may still be in its verifier's spool, or retention may have removed it")
		}
	}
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
