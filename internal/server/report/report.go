// Package report answers operators' questions: lists, outlines, health and the
// record. Nothing here decides whether a chain may act.
package report

import (
	"context"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
)

const (
	pageSize      = 1000
	maxQueryBytes = 2048
)

// Reporter reads an authority's records, each time as the operator who asks.
type Reporter struct{ a *authority.Authority }

// On returns the reporter of an authority.
func On(a *authority.Authority) Reporter { return Reporter{a} }

// look returns a reader for an operator, with every stop so far stamped.
func (p Reporter) look(ctx context.Context, by authority.Requester) (store.Reader, error) {
	r, err := p.a.ReadAs(ctx, by, authority.MayLook)
	if err != nil {
		return r, err
	}
	return r, p.a.StampAll(ctx)
}
