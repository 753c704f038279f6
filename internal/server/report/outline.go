package report

import (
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
// subject, id or DID.
type OutlineQuery struct {
	Parent, Text, After    string
	WithStopped, WithEnded bool
}

// Outline is a page of the top delegations, each with a little of what is below.
type Outline struct {
	Top   []*Branch
	Count int // of all pages
	Next  string
}

// Branch is a delegation with its first children.
type Branch struct {
	api.Delegation
	LeadName string
	// ParentName and ParentGrant are the lead's for a root.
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
	level := store.Level{Parent: q.Parent, Text: api.Bare(q.Text), WithStopped: q.WithStopped}
	if !q.WithEnded {
		level.EndsAfter = p.a.Now().Unix()
	}
	if o.Count, err = r.CountLevel(level); err != nil {
		return o, err
	}
	top, err := r.Level(level, q.After, outlineTop+1)
	if err != nil {
		return o, err
	}
	if len(top) > outlineTop {
		top, o.Next = top[:outlineTop], top[outlineTop-1].ID
	}
	for _, row := range top {
		b, err := p.topBranch(r, row)
		if err != nil {
			return o, err
		}
		o.Top = append(o.Top, b)
	}
	room := outlineRows - len(top)
	if level.Text != "" {
		level.Text, room = "", 0
	}
	return o, p.grow(r, level, o.Top, room)
}

func (p Reporter) topBranch(r store.Reader, row store.Delegation) (*Branch, error) {
	lead, err := r.Party(row.Lead)
	parent := store.Delegation{Name: lead.Name, Grant: lead.Ceiling}
	if err == nil && row.Parent != "" {
		var above store.Delegation
		if above, err = r.Delegation(row.Parent); err == nil {
			parent = above
		}
		_, err = store.Found(err) // retention may have removed it
	}
	return &Branch{Delegation: authority.Describe(row, p.a.Now()), LeadName: lead.Name, ParentName: parent.Name, ParentGrant: jsontext.Value(parent.Grant)}, err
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
