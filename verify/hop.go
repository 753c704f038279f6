package verify

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mandat/mandat/internal/check"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/audience"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/holder"
	"github.com/mandat/mandat/internal/wire/token"
)

// closeTimeout bounds telling the authority that a hop has ended. If it never hears,
// the hop is still of no use without the verifier's key, and expires.
const closeTimeout = 10 * time.Second

// Onward is a tool's hop below its caller, from [Caller.Onward]. It ends with the
// call, or after the grant's `onward_ttl` if it has one, and at any stop of the
// caller's chain. It is safe for concurrent use.
type Onward struct {
	client *client.Client
	urls   map[string]string
	ctx    context.Context
	cancel context.CancelFunc

	held atomic.Pointer[holder.Holding]
	// turn is held during a renewal. Unlike a mutex, it can be waited for with a context.
	turn chan struct{}
}

// newOnward takes over a place in v.hops, and gives it back once the hop is closed.
func (v *Verifier) newOnward(life context.Context, held *holder.Holding, urls map[string]string) *Onward {
	hop := token.Delegation{Generation: held.Claims.Generation, Subject: held.Claims.Subject, Chain: held.Claims.Chain}
	o := &Onward{client: v.client, urls: urls, turn: make(chan struct{}, 1)}
	o.held.Store(held)
	life, o.cancel = context.WithCancel(life)
	o.ctx = v.follower.Replica.Watch(life, hop.Marks(hop.Chain.Last().Ends), hop.Ends())
	context.AfterFunc(o.ctx, func() {
		defer v.hops.done()
		defer o.cancel()
		if cause := context.Cause(o.ctx); errors.Is(cause, stop.ErrRevoked) || errors.Is(cause, stop.ErrEnded) {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		if err := v.client.Revoke(ctx, held.RefreshToken); err != nil {
			v.closeTrouble.Do(func() {
				v.config.Logger.Warn("the authority has not confirmed the end of an onward hop", "delegation", held.ID, "error", err)
			})
		}
	})
	return o
}

// Client returns an HTTP client that calls tools as the hop. It renews the token and
// signs each request as an agent's client does, and sends the token only to the
// hop's audiences. A request for any other URL fails with an [*Error], as does every
// request once the hop has ended. A tool's refusal is an HTTP response.
func (o *Onward) Client() *http.Client { return &http.Client{Transport: onwardTransport{o}} }

// URL returns the enrolled URL of a verifier, if the hop may call it.
func (o *Onward) URL(verifier string) (string, bool) {
	url, found := o.urls[verifier]
	return url, found
}

// Done is closed when the hop ends or is stopped, or the verifier loses its lease.
func (o *Onward) Done() <-chan struct{} { return o.ctx.Done() }

// Err returns nil until Done is closed, and then an [*Error] that says why.
func (o *Onward) Err() error {
	if o.ctx.Err() == nil {
		return nil
	}
	return errHopOver(o.ctx)
}

// Close ends the hop now, and tells the authority in the background. Only a hop
// with `onward_ttl` needs it.
func (o *Onward) Close() { o.cancel() }

// hold returns the hop with a valid token, unless it has ended.
func (o *Onward) hold(ctx context.Context) (*holder.Holding, error) {
	var err error
	if o.ctx.Err() == nil && !o.held.Load().Fresh() {
		err = o.renew(ctx)
	}
	switch {
	case o.ctx.Err() != nil:
		return nil, errHopOver(o.ctx)
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, onwardError(err)
	}
	return o.held.Load(), nil
}

func (o *Onward) renew(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(o.ctx, cancel)()
	select {
	case o.turn <- struct{}{}:
		defer func() { <-o.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	held := o.held.Load()
	if held.Fresh() { // another request has renewed it
		return nil
	}
	next, err := held.Renewed(ctx, o.client)
	if err == nil {
		o.held.Store(next)
	}
	return err
}

func (o *Onward) discard(refused *holder.Holding) {
	held := o.held.Load()
	o.held.CompareAndSwap(held, held.Without(refused))
}

// errHopOver says why a hop's context has ended.
func errHopOver(ctx context.Context) *Error {
	if cause := context.Cause(ctx); errors.Is(cause, stop.ErrRevoked) || errors.Is(cause, stop.ErrStale) {
		refusal := check.Stopped(cause)
		return afterAdmission(refusal.Reason, "the onward hop has ended: "+refusal.Message, "")
	}
	return afterAdmission(api.ReasonExpired, "the onward hop has ended", "it ends with its call, unless the grant's onward_ttl lets work go on")
}

type onwardTransport struct{ hop *Onward }

func (t onwardTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	hold := t.hop.hold
	if t.hop.isAtAuthority(req) {
		hold = func(context.Context) (*holder.Holding, error) {
			return nil, afterAdmission(api.ReasonTool, "an onward hop cannot call the authority", "")
		}
	}
	resp, err := holder.Transport{Client: t.hop.client, Hold: hold, Discard: t.hop.discard}.RoundTrip(req)
	if _, refused := holder.Refusal(err); refused {
		return nil, onwardError(err)
	}
	return resp, err
}

// isAtAuthority reports whether a request could reach the authority, as where that
// is served below a tool's URL. The hop signs with the verifier's key, so the
// authority would take the request for the verifier's own.
func (o *Onward) isAtAuthority(req *http.Request) bool {
	issuer, err := audience.Parse(o.client.Issuer)
	if err != nil {
		return true
	}
	target, err := dpop.Normalize(req.URL.String())
	if err != nil || !issuer.Covers(target) { // no audience covers what has no normal form
		return false
	}
	for _, url := range o.urls {
		if tool, err := audience.Parse(url); err == nil && issuer.Covers(url) && tool.Covers(target) {
			return false // the tool is served below the authority's URL
		}
	}
	return true
}

// openHops counts a verifier's hops, so that its Close can wait for theirs.
type openHops struct {
	mu     sync.Mutex
	closed bool
	open   sync.WaitGroup
}

func (h *openHops) add() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.closed {
		h.open.Add(1)
	}
	return !h.closed
}

func (h *openHops) done() { h.open.Done() }

func (h *openHops) close() {
	h.mu.Lock()
	h.closed = true
	h.mu.Unlock()
	h.open.Wait()
}
