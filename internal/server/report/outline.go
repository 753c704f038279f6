package report

import (
	"cmp"
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

// An outline has at most outlineRows rows, however large the tree.
const (
	outlineTop   = 50
	outlineWidth = 8
	outlineRows  = 120
)

// OutlineQuery asks for the trees below Parent, or for those from the roots. With
// Text it asks instead for the delegations that have it in their name, intent,
// subject, id or DID, and the leads of such a name with their roots. The best match is first.
type OutlineQuery struct {
	Parent, Text, After    string
	WithStopped, WithEnded bool
}

// Outline is a page of the top delegations, each with a little of what is below.
type Outline struct {
	Top   []*Branch
	Count int // of all pages
	Next  string
	// Leads are on the first page of a search.
	Leads api.Listing[FoundLead]
}

// Branch is a delegation with its first children.
type Branch struct {
	api.Delegation
	LeadName string
	// ParentName and ParentGrant are the lead's for a root. The grant is as it was
	// when this delegation was made, or empty if that is not known.
	ParentName  string
	ParentGrant jsontext.Value
	Children    []*Branch
	// ChildCount includes the children that were left out.
	ChildCount int
}

// Outline returns as much of the tree as a person can take in.
func (p Reporter) Outline(ctx context.Context, by authority.Requester, q OutlineQuery) (o Outline, err error) {
	r, err := p.look(ctx, by, q.Parent, q.Text, q.After)
	if err != nil {
		return o, err
	}
	level := store.Level{Parent: q.Parent, WithStopped: q.WithStopped}
	if !q.WithEnded {
		level.EndsAfter = p.a.Now().Unix()
	}
	var top []store.Delegation
	room := 0
	if q.Text = api.Bare(q.Text); q.Text != "" {
		top, err = p.search(r.Searching(), level, q, &o)
	} else {
		top, err = pageOf(r, level, q.After, &o)
		room = outlineRows - len(top)
	}
	if err == nil {
		o.Top, err = p.topBranches(ctx, r, top)
	}
	if err != nil {
		return o, err
	}
	return o, p.grow(r, level, o.Top, room)
}

// pageOf fills in an outline's count and next page, and returns its rows.
func pageOf(r store.Reader, level store.Level, after string, o *Outline) (top []store.Delegation, err error) {
	if o.Count, err = r.CountLevel(level); err != nil {
		return nil, err
	}
	if top, err = r.Level(level, after, outlineTop+1); len(top) > outlineTop {
		top, o.Next = top[:outlineTop], top[outlineTop-1].ID
	}
	return top, err
}

func (p Reporter) topBranches(ctx context.Context, r store.Reader, rows []store.Delegation) (branches []*Branch, err error) {
	var roots []api.Delegation
	leads := names{r: r, byID: map[string]string{}}
	for _, row := range rows {
		lead := leads.of(row.Lead)
		if leads.err != nil {
			return nil, leads.err
		}
		b := &Branch{Delegation: authority.Describe(row, p.a.Now()), LeadName: lead, ParentName: lead}
		if branches = append(branches, b); row.Parent == "" {
			roots = append(roots, b.Delegation)
			continue
		}
		parent, err := r.Delegation(row.Parent)
		if _, err := store.Found(err); err != nil { // a failover may have lost it
			return nil, err
		}
		b.ParentName, b.ParentGrant = cmp.Or(parent.Name, row.Parent), jsontext.Value(parent.Grant)
	}
	ceilings, err := p.ceilingsAbove(ctx, r, roots)
	for _, b := range branches {
		if b.Parent == "" {
			b.ParentGrant = ceilings[b.ID]
		}
	}
	return branches, err
}

// grow adds up to room children, breadth first, so that no one tree takes it all.
func (p Reporter) grow(r store.Reader, level store.Level, branches []*Branch, room int) (err error) {
	var below []*Branch
	for _, b := range branches {
		level.Parent = b.ID
		if b.ChildCount, err = r.CountLevel(level); err != nil {
			return err
		}
		if b.ChildCount == 0 || room == 0 {
			continue
		}
		rows, err := r.Level(level, "", min(outlineWidth, room))
		if err != nil {
			return err
		}
		for _, row := range rows {
			b.Children = append(b.Children, &Branch{Delegation: authority.Describe(row, p.a.Now()), LeadName: b.LeadName, ParentName: b.Name, ParentGrant: b.Grant})
		}
		below, room = append(below, b.Children...), room-len(rows)
	}
	if len(below) == 0 {
		return nil
	}
	return p.grow(r, level, below, room)
}
