// Package mcpguard checks MCP messages in front of a server. The gateway and
// package sdk/mandatmcp are both this handler.
//
// Its laws: every message passes the verifier once; what is forwarded is what
// was checked; and sessions, streams, questions and tasks stay with the
// delegation that began them, and end when it is stopped.
package mcpguard

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/mandat/mandat/internal/gateway/account"
	"github.com/mandat/mandat/internal/gateway/relay"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/audience"
	"github.com/mandat/mandat/internal/wire/intake"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/verify"
)

// Config sets up a [Guard].
type Config struct {
	Verifier *verify.Verifier
	// Server gets the admitted messages, under the caller's context.
	Server mcpwire.Server
	// Forget, if set, hears that an owner will send nothing more.
	Forget func(owner string)
	// Tools overrides what the server says of its tools, by name.
	Tools map[string]toolsfile.Tool
	// Resolve says that the server shares this file system. Links in paths are
	// then followed, and a client's roots, which could widen the folders that
	// the server was given, are withheld.
	Resolve func(path string) (string, error)
	// PassRoots gives the server a client's roots all the same.
	PassRoots bool
	// Relay, if set, gives the server a URL for its onward calls.
	Relay *relay.Relay
	// Accounts, if set, puts each caller's account in the context that Server gets.
	Accounts *account.Source
	// MaxRequest lowers the limit on a client's message.
	MaxRequest int64
	// Room, if set, is shared with other guards. It holds long messages until they are answered.
	Room *intake.Pool
	// OneMetadataPath says that no metadata is routed here but [Guard.MetadataPath].
	OneMetadataPath bool
	Log             *slog.Logger
}

func (c *Config) withholdsRoots() bool { return c.Resolve != nil && !c.PassRoots }

// Guard is the handler of an MCP endpoint and of its RFC 9728 metadata.
type Guard struct {
	config      Config
	tools       atomic.Pointer[map[string]toolsfile.Tool]
	public      audience.URL
	draining    context.Context
	drain       context.CancelFunc
	states      *lru.Cache[stateKey, struct{}]
	closing     sync.WaitGroup
	replica     *replica
	lostWarning rate.Sometimes

	mu       sync.Mutex
	channels map[channelKey]*channel // nil once closed
}

// New returns a guard, which runs until Close.
func New(config Config) (*Guard, error) {
	public, err := audience.Parse(config.Verifier.Audience())
	if err != nil {
		return nil, err
	}
	if config.MaxRequest <= 0 || config.MaxRequest > mcpwire.MaxMessage {
		config.MaxRequest = mcpwire.MaxMessage
	}
	if config.Room == nil {
		config.Room = intake.NewRoom(config.MaxRequest)
	}
	g := &Guard{config: config, public: public, channels: map[channelKey]*channel{}}
	g.replica, g.lostWarning.Interval = newReplica(), time.Minute
	g.draining, g.drain = context.WithCancel(context.Background())
	g.states, err = lru.New[stateKey, struct{}](maxStates)
	g.SetTools(config.Tools)
	return g, err
}

// Drain ends the streams that would never end by themselves, so that an HTTP
// server can shut down.
func (g *Guard) Drain() { g.drain() }

// Close cancels all work and ends every session.
func (g *Guard) Close() {
	g.drain()
	g.mu.Lock()
	for _, c := range g.channels {
		g.retire(c)
	}
	g.channels = nil
	g.mu.Unlock()
	g.closing.Wait()
}

// Serves reports whether a path is the endpoint's or the metadata's, as it may
// arrive with or without the audience's path before it. At /sse a client is told
// what is not supported.
func (g *Guard) Serves(path string) bool {
	_, isMetadata := g.resourceOf(path)
	rest := strings.TrimSuffix(path, "/")
	return isMetadata || g.isEndpoint(path) || rest == "/mcp" || rest == "/sse" || rest == g.public.Path()+"/sse"
}

func (g *Guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if resource, isMetadata := g.resourceOf(r.URL.Path); isMetadata {
		g.config.Verifier.Metadata(resource).ServeHTTP(w, r)
		return
	}
	if err := g.screen(w, r); err != nil {
		_ = mcpwire.Failure(nil, err).Write(w)
		return
	}
	x := &exchange{guard: g, w: w, r: r, body: intake.Hold(w, r, g.config.Room, g.config.MaxRequest)}
	defer x.body.Release()
	defer x.release()
	caller, err := g.config.Verifier.CheckFunc(r, x.describeTraced)
	if err != nil {
		x.release() // or a client who does not read would keep a stop from ending the channel
		x.refuse(err)
		return
	}
	w.Header().Set(api.DecisionHeader, caller.Decision)
	x.forward(caller)
}

// screen refuses what needs no identity to be refused.
func (g *Guard) screen(w http.ResponseWriter, r *http.Request) error {
	if origin := r.Header.Get("Origin"); origin != "" && !strings.EqualFold(origin, g.origin()) {
		return mcpwire.ErrOrigin
	}
	if r.ContentLength > g.config.MaxRequest {
		w.Header().Set("Connection", "close")
		return tooLarge("the message", g.config.MaxRequest)
	}
	return mcpwire.CheckTransport(r)
}

// refuse answers a message that the verifier did not admit.
func (x *exchange) refuse(err error) {
	refusal, ok := errors.AsType[*verify.Error](err)
	switch {
	case !ok || refusal.Status() != http.StatusForbidden:
		verify.WriteError(challenger{x.w, x.guard.origin() + x.guard.MetadataPath(), x.guard.metadataURL(x.r)}, err)
	case x.fault != nil:
		x.w.Header().Set(api.DecisionHeader, refusal.Decision)
		x.write(x.fault)
	default:
		x.write(mcpwire.RefusalReply(x.req.Message, inBand(refusal)))
	}
}

func inBand(e *verify.Error) *api.Refusal {
	return &api.Refusal{Reason: string(e.Reason), Message: e.Message, Hint: e.Hint, Decision: e.Decision, Approval: e.Approval, URL: e.URL}
}
