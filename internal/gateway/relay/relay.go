// Package relay lets a server that knows nothing of Mandat call other tools for its caller.
//
// For a call whose grant has `onward`, [Relay.Open] takes a hop and returns a
// secret URL on loopback. The server sends plain HTTP to URL/VERIFIER/PATH, and
// the relay signs it as the hop. The relay judges nothing: the next verifier does.
package relay

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/intake"
	"github.com/mandat/mandat/verify"
)

// Header gives a server the URL.
const Header = "Mandat-Onward"

const (
	// maxHops bounds the hops that live at once. One lead gets half.
	maxHops = 16_384
	// maxRefused is how many dead URLs can still say why they are dead.
	maxRefused = 4096
	// maxBody is the most that a proof can cover.
	maxBody = 32 << 20

	requestTimeout = 2 * time.Minute // to read a request; a response may stream for longer
	// lastWord lets the requests that are cancelled at shutdown say so.
	lastWord = time.Second
)

// A key stands for a secret, so that the time of a lookup says nothing about one.
type key [sha256.Size]byte

func keyOf(secret string) key { return sha256.Sum256([]byte(secret)) }

// A Relay listens once a call needs it to. A nil Relay opens no hops.
type Relay struct {
	log          *slog.Logger
	room, places *intake.Pool
	hops         sync.Map // a key to its live *hop
	refused      *lru.Cache[key, *verify.Error]

	ctx     context.Context
	close   context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	origin string // empty until it listens
}

// A hop is the authority behind one URL. It may long outlast its call, and so
// holds nothing of the call's.
type hop struct {
	*verify.Onward
	decision, lead string
	// ctx ends with the hop, and with it the requests under way.
	ctx context.Context
}

// New returns a relay, which runs until Close.
func New(log *slog.Logger) *Relay {
	r := &Relay{log: log, room: intake.NewRoom(maxBody), places: intake.NewPool(maxHops, 0)}
	r.refused, _ = lru.New[key, *verify.Error](maxRefused) // the size is positive
	r.ctx, r.close = context.WithCancel(context.Background())
	return r
}

// Close ends every hop, and stops listening.
func (r *Relay) Close() {
	r.mu.Lock()
	r.close()
	r.mu.Unlock()
	r.running.Wait()
}

// Open returns the URL for an admitted call, or "" if its grant gives the tool no
// hop. Call it before the call is forwarded, while the call's proof is fresh.
//
// A hop that cannot be had still gets a URL, which refuses with the cause. The
// call may not need the hop, and a server without a URL might fall back on
// credentials of its own.
func (r *Relay) Open(caller *verify.Caller) (string, error) {
	if r == nil {
		return "", nil
	}
	onward, denied := caller.Onward(caller.Context())
	if errors.Is(denied, verify.ErrNoOnward) {
		return "", nil
	}
	origin, err := r.listen()
	if err != nil {
		if denied == nil {
			onward.Close()
		}
		r.log.Error("cannot listen for onward calls", "error", err)
		return "", &verify.Error{
			Reason: verify.ReasonUnavailable, Message: "the gateway cannot carry the tool's onward calls, so the call was not made",
			Hint: "try again shortly; the gateway's log has the cause",
		}
	}
	secret := newSecret()
	if denied == nil {
		denied = r.keep(keyOf(secret), onward, caller)
	}
	if denied != nil {
		r.log.Warn("a call goes on without its hop", "decision", caller.Decision, "error", denied)
		r.refused.Add(keyOf(secret), noHop(denied))
	}
	return origin + "/" + secret, nil
}

// keep serves a hop until it ends, and then remembers why.
func (r *Relay) keep(k key, onward *verify.Onward, caller *verify.Caller) error {
	lead := caller.Chain()[0].Agent.String()
	if r.places.Take(r.ctx, lead, 1) != nil {
		onward.Close()
		return errTooMany
	}
	ctx, cancel := context.WithCancel(context.Background())
	h := &hop{onward, caller.Decision, lead, ctx}
	r.hops.Store(k, h)
	go func() {
		select {
		case <-h.Done():
		case <-r.ctx.Done():
			h.Close()
		}
		cancel()
		r.refused.Add(k, h.ended())
		r.hops.Delete(k)
		r.places.Give(lead, 1)
	}()
	return nil
}

// find returns a secret's hop, or why it cannot be used.
func (r *Relay) find(secret string) (*hop, *verify.Error) {
	k := keyOf(secret)
	if found, ok := r.hops.Load(k); ok {
		h := found.(*hop)
		return h, h.ended()
	}
	if refusal, ok := r.refused.Get(k); ok {
		return nil, refusal
	}
	return nil, errUnknown
}

func (r *Relay) listen() (origin string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.origin != "" || r.ctx.Err() != nil {
		return r.origin, r.ctx.Err()
	}
	listener, err := new(net.ListenConfig).Listen(r.ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	r.origin = "http://" + listener.Addr().String()
	r.running.Go(func() {
		server := &http.Server{Handler: http.HandlerFunc(r.serve), ReadTimeout: requestTimeout}
		if err := api.Serve(r.ctx, server, listener, lastWord, r.log); err != nil {
			r.log.Error("stopped listening for onward calls", "error", err)
			r.mu.Lock()
			defer r.mu.Unlock()
			r.origin = "" // another program may take the port
		}
	})
	return r.origin, nil
}
