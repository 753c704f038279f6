package store

import (
	"cmp"
	"slices"

	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

// Search selects entries. What is zero does not filter.
type Search struct {
	event.Topic // but for its time and id
	// Under is an agent's DID or a delegation's id, as UnderKind says.
	Under     string
	UnderKind revocation.Kind
	// AgentName and UnderName are Agent and Under for all who have had a name.
	AgentName, UnderName Name
	// SubjectLead is Subject for all the leads that have had a name.
	SubjectLead string
	About       About
	By          Actor
	SinceMS     int64
	// Only entries that sort before this time and position are selected.
	BeforeMS, BeforePosition int64
	// Size bounds the positions. With From, entries come in the log's order from
	// there, and otherwise newest first.
	Size  int64
	From  *int64
	Limit int
}

// Search returns one page, and whether more may match.
func (r Reader) Search(s Search) (found []Entry, more bool, err error) {
	order := newestFirst
	if s.From != nil {
		order = inLogOrder
	}
	if person := r.Subject(); person != "" && cmp.Or(s.SubjectLead, s.Subject, person) != person { // it would read them all, to show none
		return nil, false, nil
	}
	of := func(kind event.Kind, search func(Search) ([]Entry, bool, error)) list {
		return func(bound *Entry) ([]Entry, bool, error) {
			part := s
			if part.Kind = kind; bound != nil && s.From == nil {
				part.SinceMS = bound.TimeMS
			}
			return search(part)
		}
	}
	lists := []list{of(s.Kind, r.searchLoose)}
	if s.Verdict == event.Denied && s.Kind == "" {
		// People's denials have no verdict in their column, by which an older replica tells decisions.
		lists = []list{of(event.KindDecision, r.searchLoose), of(event.KindApproval, r.searchLoose)}
	}
	if (s.Kind == "" || s.Kind == event.KindDecision || s.Kind == event.KindDelegation) && !s.By.given() {
		if lists, err = r.packedFirst(of(s.Kind, r.searchPacked), lists); err != nil {
			return nil, false, err
		}
	}
	found, more, err = r.gather(order, s.Limit, lists...)
	return withTopics(found), more, err
}

// packedFirst orders a search's lists. A full page of packed entries bounds the search among the loose,
// where there may be millions of closes and no decision. It is read again if any were packed meanwhile.
func (r Reader) packedFirst(packed list, loose []list) ([]list, error) {
	const progress = `SELECT position FROM packing`
	before, err := one(r, single[int64], progress)
	again := func(bound *Entry) ([]Entry, bool, error) {
		if now, err := one(r, single[int64], progress); err != nil || now == before {
			return nil, false, err
		}
		return packed(bound)
	}
	return slices.Concat([]list{packed}, loose, []list{again}), err
}

func (r Reader) searchLoose(s Search) (found []Entry, more bool, err error) {
	q, order, err := r.conditionsOf(s, false)
	if err != nil {
		return nil, false, err
	}
	if order == byTime {
		order += ", e.position DESC"
	}
	query, args := q.query(order, s.Limit+1, nil)
	found, cut, err := page(r, entryFields, query, args...)
	return found[:min(len(found), s.Limit)], cut || len(found) > s.Limit, err
}

// searchPacked has indexes that end with the time, since the position would make them a third larger.
// So a page that ends among the entries of one millisecond asks for those again, in their order.
func (r Reader) searchPacked(s Search) (found []Entry, more bool, err error) {
	q, order, err := r.conditionsOf(s, true)
	if err != nil {
		return nil, false, err
	}
	query, args := q.query(order, s.Limit+1, nil)
	if found, err = all(r, packedFields, query, args...); err != nil {
		return nil, false, err
	}
	if more = len(found) > s.Limit; order == byTime && more && found[s.Limit-1].TimeMS == found[s.Limit].TimeMS {
		last := found[s.Limit].TimeMS
		query, args = q.query("e.position + 0 DESC", s.Limit, &last)
		tied, err := all(r, packedFields, query, args...)
		if err != nil {
			return nil, false, err
		}
		if len(tied) > 0 { // unless retention has just taken them
			found = append(slices.DeleteFunc(found, func(e Entry) bool { return e.TimeMS == last }), tied...)
		}
	}
	if order == byTime {
		slices.SortFunc(found, newestFirst)
	}
	return found[:min(len(found), s.Limit)], more, nil
}
