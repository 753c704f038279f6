// Package report answers operators' questions: lists, outlines, health and the
// record. Nothing here decides whether a chain may act.
package report

import (
	"cmp"
	"context"
	"strings"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

const (
	pageSize      = 1000
	pageBytes     = 4 << 20 // of ceilings
	maxQueryBytes = 2048
)

// Reporter reads an authority's records, each time as the operator or the person who asks.
type Reporter struct{ a *authority.Authority }

// On returns the reporter of an authority.
func On(a *authority.Authority) Reporter { return Reporter{a} }

// read returns the reader that is due to whoever asks, if the texts of the query are sound.
func (p Reporter) read(ctx context.Context, by authority.Requester, right authority.Right, texts ...string) (store.Reader, error) {
	r, err := p.a.ReadAs(ctx, by, right)
	return r, cmp.Or(err, checkQuery(texts))
}

// readWhole is read for what is only operators' to see.
func (p Reporter) readWhole(ctx context.Context, by authority.Requester, right authority.Right, texts ...string) (store.Reader, error) {
	r, err := p.a.ReadWhole(ctx, by, right)
	return r, cmp.Or(err, checkQuery(texts))
}

func checkQuery(texts []string) error {
	return authority.CheckText(api.InvalidRequest, "the query", strings.Join(texts, ""), maxQueryBytes)
}

// look is read with every stop so far stamped.
func (p Reporter) look(ctx context.Context, by authority.Requester, texts ...string) (store.Reader, error) {
	r, err := p.read(ctx, by, authority.MayLook, texts...)
	if err != nil {
		return r, err
	}
	return r, p.a.StampAll(ctx)
}
