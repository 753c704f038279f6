// Package gate says whose share of the authority a request takes, and holds the
// shares. A request is identified by its headers, then its body is read, and
// only then does it wait for a place to work in.
//
// A gate grants nothing. What a sender may do is decided behind it.
package gate

import (
	"context"
	"errors"
	"mime"
	"net/http"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/check"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/intake"
)

// One lead gets half of each. Places to work in are few, since more would only
// move the queue to the database, where it is not fair.
const (
	tokenPlaces    = 128
	decisionPlaces = 32
	shipmentPlaces = 64
	signalPlaces   = 8
	peoplePlaces   = 32
	heldPlaces     = 40_000
	closePlaces    = 20_000
	// lookupPlaces leaves most of the database's readers to those who are known.
	lookupPlaces = 4
	// placeBytes is how much of a form one place of a close covers.
	placeBytes = 4 << 10

	roomBytes         = 32 << 20
	operatorRoomBytes = 16 << 20

	knownAgents = 1 << 16
)

// A lead's burst waits only behind itself, nearly for as long as its clients do.
// To refuse it sooner would bring the same requests again, with new proofs to check.
const (
	longPatience     = 25 * time.Second
	decisionPatience = 8 * time.Second
	bodyTimeout      = 30 * time.Second
)

// Gates are one replica's. They are safe for concurrent use.
type Gates struct {
	// Each kind of work has its own places, so that a flood of one fails no other.
	// Held and Closes only count requests that wait, for a stop or an approval.
	Tokens, Decisions, Shipments, Held, Closes Gate
	// Public is for what anybody may ask of the database, shared out by route.
	Public Gate
	// Signals is shared by strangers, and by each provider whose signature has been checked.
	Signals Gate
	// People is for the pages and command lines of those without a role.
	People Gate

	a                     *authority.Authority
	lookups, staffLookups Gate
	room, operatorRoom    *intake.Pool
	closeTurn             sync.Mutex
	// Whose a key is does not change, and the staff are too few to forget.
	agents *lru.Cache[did.DID, string]
	staff  sync.Map // a did.DID to its api.PartyKind
}

// New returns an authority's gates.
func New(a *authority.Authority) *Gates {
	places := func(size int64, patience time.Duration) Gate { return Gate{intake.NewPool(size, patience)} }
	g := &Gates{
		Tokens: places(tokenPlaces, longPatience), Decisions: places(decisionPlaces, decisionPatience),
		Shipments: places(shipmentPlaces, intake.Patience), Public: places(lookupPlaces, intake.Patience),
		Held: places(heldPlaces, intake.Patience), Closes: places(closePlaces, intake.Patience), Signals: places(signalPlaces, longPatience),
		People: places(peoplePlaces, longPatience), a: a, lookups: places(lookupPlaces, longPatience), staffLookups: places(lookupPlaces, longPatience),
		room: intake.NewPool(roomBytes, intake.Patience), operatorRoom: intake.NewPool(operatorRoomBytes, intake.Patience),
	}
	g.agents, _ = lru.New[did.DID, string](knownAgents) // it fails only for a size below one
	return g
}

// A Gate lets a bounded number of requests through at once, fairly among owners.
type Gate struct{ pool *intake.Pool }

// Pass runs work in one of the owner's places.
func (g Gate) Pass(ctx context.Context, owner string, work func() error) error {
	return g.PassWith(ctx, owner, 0, work)
}

// PassWith is Pass for work that keeps some bytes, which take places too.
func (g Gate) PassWith(ctx context.Context, owner string, bytes int, work func() error) error {
	places := 1 + int64(bytes)/placeBytes
	if g.pool.Take(ctx, owner, places) != nil {
		return errBusy()
	}
	defer g.pool.Give(owner, places)
	return work()
}

func errBusy() error {
	return api.Unavailable.Errorf("the authority is overloaded, or this sender has its share of it").WithHint(check.HintRetry)
}

// Sender is whose share a request takes.
type Sender struct {
	// Owner is an agent's lead, or a party itself. All strangers share the empty one.
	Owner string
	// Staff is set for an operator or a verifier, which it may have ceased to be.
	Staff api.PartyKind
	// Person is set for the key of someone without a role, whose subject is the Owner.
	Person bool
}

// Prove checks a request's proof, but not yet that it covers the body.
func (g *Gates) Prove(r *http.Request, path string) (dpop.Proof, error) {
	// Closes come in thousands. If all were ready to run, they would be ahead of an
	// operator at each of its turns on the processor.
	if path == api.RevocationPath {
		if comeBack, fits := intake.StepAside(r.Context()); fits {
			g.closeTurn.Lock()
			g.a.YieldToOperators()
			defer comeBack()
			defer g.closeTurn.Unlock()
		}
	}
	proof, err := check.Proof(r.Header["Dpop"], dpop.Request{Method: r.Method, URL: g.a.Issuer + path}, did.DID{}, g.a.Now())
	if err != nil {
		return proof, api.InvalidProof.Errorf("%v", err).WithHint("sign an RFC 9449 proof for each request, with the caller's Ed25519 key")
	}
	return proof, nil
}

// Whose finds a key's owner, at a route for agents.
func (g *Gates) Whose(ctx context.Context, key did.DID) (Sender, error) {
	return g.find(ctx, g.lookups, key)
}

// WhoseAmongStaff is Whose at a route for operators or verifiers, who then wait
// behind nobody at the agents' routes.
func (g *Gates) WhoseAmongStaff(ctx context.Context, key did.DID) (Sender, error) {
	return g.find(ctx, g.staffLookups, key)
}

// WhoseBearer is Whose for a bearer's access or refresh token.
func (g *Gates) WhoseBearer(ctx context.Context, text string) (from Sender, err error) {
	err = g.lookups.Pass(ctx, "", func() (err error) {
		from.Owner, err = g.a.BearerLead(ctx, text)
		return err
	})
	return from, err
}

// Remember spares a new agent the lookup, where it would queue with strangers.
func (g *Gates) Remember(agent did.DID, lead string) { g.agents.Add(agent, lead) }

func (g *Gates) remembered(key did.DID) (Sender, bool) {
	if kind, known := g.staff.Load(key); known {
		return Sender{Owner: key.String(), Staff: kind.(api.PartyKind)}, true
	}
	lead, known := g.agents.Get(key)
	return Sender{Owner: lead}, known
}

func (g *Gates) find(ctx context.Context, lookups Gate, key did.DID) (Sender, error) {
	sender, known := g.remembered(key)
	if known {
		return sender, nil
	}
	err := lookups.Pass(ctx, "", func() (err error) {
		sender, err = g.lookUp(g.a.Store.Read(ctx), key)
		return err
	})
	return sender, err
}

// lookUp remembers a key that is enrolled or has ever held a delegation. It does
// not remember that a person has no role, since they may be given one.
func (g *Gates) lookUp(r store.Reader, key did.DID) (Sender, error) {
	if sender, known := g.remembered(key); known { // while this request waited
		return sender, nil
	}
	party, err := r.Party(key.String())
	switch {
	case err == nil && party.Kind != api.Lead && party.RemovedMS == 0:
		g.staff.Store(key, party.Kind)
	case err == nil:
		g.Remember(key, party.DID)
	case errors.Is(err, store.ErrNotFound):
		var held store.Delegation
		if held, err = r.LastHeld(key.String()); err == nil {
			g.Remember(key, held.Lead)
		} else if errors.Is(err, store.ErrNotFound) {
			return g.lookUpPerson(r, key)
		}
	}
	sender, _ := g.remembered(key)
	return sender, err
}

func (g *Gates) lookUpPerson(r store.Reader, key did.DID) (Sender, error) {
	s, err := r.PersonSignIn(key.String(), g.a.Now().UnixMilli())
	if found, err := store.Found(err); !found {
		return Sender{}, err
	}
	party, err := r.PartyNamed(api.Person, s.Subject)
	if _, err := store.Found(err); err != nil || party.Roles == "" {
		return Sender{Owner: s.Subject, Person: true}, err
	}
	g.staff.Store(key, api.Operator)
	return Sender{Owner: key.String(), Staff: api.Operator}, nil
}

// Read returns a request's body, if it is of the media type and within limit.
// Call release once the request has no more need of it, also after an error.
func (g *Gates) Read(w http.ResponseWriter, r *http.Request, from Sender, mediaType string, limit int64) (data []byte, release func(), err error) {
	room := g.room
	if from.Staff == api.Operator {
		room = g.operatorRoom
	}
	body := intake.Hold(w, r, room, limit)
	if got, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); got != mediaType {
		return nil, body.Release, api.InvalidRequest.Errorf("the Content-Type must be %s", mediaType)
	}
	// Not every ResponseWriter has deadlines. net/http lifts this one at the body's end.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout))
	if r.Context().Err() != nil { // the lobby has cut it off, with a deadline that this one replaced
		return nil, body.Release, errBusy()
	}
	body.Owner = from.Owner
	switch data, err = body.Bytes(); {
	case errors.Is(err, intake.ErrTooLarge):
		err = api.TooLarge.Errorf("the request's body is over %d bytes", limit)
	case errors.Is(err, intake.ErrBusy):
		err = errBusy()
	case errors.Is(err, intake.ErrSlow):
		err = api.Unavailable.Errorf("%v", err).WithHint(check.HintRetry)
	case err != nil:
		err = api.InvalidRequest.Errorf("the request's body could not be read to its end")
	}
	return data, body.Release, err
}
