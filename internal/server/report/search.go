package report

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

const (
	searchLeads = 5
	// minKeyPart keeps short words from matching by chance within ids and DIDs.
	minKeyPart = 6
)

// fold takes out letter case, accents and the way that a letter is encoded. The
// databases would each do that in their own way, or for ASCII alone.
func fold(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return strings.ToLower(text)
	}
	return strings.Map(func(r rune) rune {
		if '\u0300' <= r && r <= '\u036f' { // the combining accents
			return -1
		}
		return r
	}, cases.Fold().String(norm.NFKD.String(text)))
}

// A needle is what someone searches for.
type needle struct{ typed, folded string }

func (n needle) in(text string) bool { return strings.Contains(fold(text), n.folded) }

func (n needle) inKey(key string) bool { return len(n.folded) >= minKeyPart && n.in(key) }

// rank orders the matches, best first, and is "" for no match. A lead stands for its roots.
func (n needle) rank(l *store.Label, lead string) string {
	name, subject := fold(l.Name), ""
	if l.Subject != l.Lead {
		subject = fold(l.Subject)
	}
	if l.Parent != "" {
		lead = ""
	}
	switch {
	case name == n.folded && norm.NFC.String(l.Name) == n.typed:
		return "1"
	case name == n.folded:
		return "2"
	case lead == n.folded, subject == n.folded:
		return "3"
	case strings.Contains(name, n.folded):
		return fmt.Sprintf("4%04d", len(name)) // the nearest first
	case strings.Contains(lead, n.folded), strings.Contains(subject, n.folded), n.in(l.Intent), n.inKey(l.ID), n.inKey(l.Agent):
		return "5"
	}
	return ""
}

// FoundLead is a lead that matches a search.
type FoundLead struct {
	api.Party
	Live int // delegations
}

// search fills in an outline's count, next page and leads, and returns its rows.
func (p Reporter) search(r store.Reader, level store.Level, q OutlineQuery, o *Outline) (top []store.Delegation, err error) {
	n := needle{norm.NFC.String(q.Text), fold(q.Text)}
	leads, err := r.LeadNames()
	if err != nil {
		return nil, err
	}
	matches := window[string]{after: q.After, limit: outlineTop}
	err = r.EachLabel(level.EndsAfter, level.WithStopped, func(l *store.Label) error {
		if rank := n.rank(l, leads[l.Lead]); rank != "" {
			matches.add(rank+l.ID, l.ID, 0)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	page := matches.page()
	for _, id := range page.Items {
		if row, err := r.Delegation(id); err == nil {
			top = append(top, row)
		} else if !errors.Is(err, store.ErrNotFound) { // retention may just have removed it
			return nil, err
		}
	}
	if o.Count, o.Next = page.Count, page.Next; q.After == "" {
		o.Leads, err = p.matchingLeads(r, n, leads)
	}
	return top, err
}

// matchingLeads puts the shortest names first, and so an exact one.
func (p Reporter) matchingLeads(r store.Reader, n needle, names map[string]string) (found api.Listing[FoundLead], err error) {
	matches := window[store.Party]{limit: searchLeads}
	for id, name := range names {
		if !n.in(name) && !n.inKey(id) {
			continue
		}
		if lead, err := r.Party(id); err != nil {
			return found, err
		} else if lead.RemovedMS == 0 {
			matches.add(strings.Repeat("~", len(name))+" "+name, lead, 0)
		}
	}
	page := matches.page()
	found = api.Listing[FoundLead]{Items: make([]FoundLead, len(page.Items)), Count: page.Count}
	for i := 0; i < len(page.Items) && err == nil; i++ {
		if found.Items[i].Party, err = authority.DescribeParty(r, page.Items[i]); err == nil {
			found.Items[i].Live, err = r.CountLive(page.Items[i].DID, p.a.Now().Unix())
		}
	}
	return found, err
}
