package authority

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/jws"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/revocation"
)

// Child is the key that a delegation goes to, with its consent unless it is the
// parent's own.
type Child struct {
	DID     did.DID
	Consent string
}

// MayDelegate refuses a caller who does not hold a token, or whose chain is known
// to be stopped. It reads nothing from SQL, so nil promises nothing.
func (a *Authority) MayDelegate(by Requester, parent *token.Token) error {
	if parent.Bearer() {
		return errBearer()
	}
	if by.DID != parent.Holder {
		return api.InvalidRequest.Errorf("subject_token is bound to another key than the DPoP proof's").
			WithHint("only a token's holder can exchange it")
	}
	if err := a.cache.check(parent.Marks); errors.Is(err, stop.ErrRevoked) {
		return errRevoked(api.InvalidRequest)
	}
	return nil
}

// Delegate adds a hop below a token that the caller holds.
func (a *Authority) Delegate(ctx context.Context, by Requester, parent *token.Token, child Child, ask Ask) (api.TokenReply, error) {
	// A stopped chain hears that it is stopped, and uses none of its lead's quota.
	if err := a.MayDelegate(by, parent); err != nil {
		return api.TokenReply{}, err
	}
	parent, err := a.Tokens.complete(ctx, parent)
	if err != nil {
		return api.TokenReply{}, err
	}
	return a.issue(ctx, a.below(parent, by, child, ask))
}

// below returns the next hop under a token whose grant is complete.
func (a *Authority) below(parent *token.Token, by Requester, child Child, ask Ask) newborn {
	n := newborn{by: by, ask: ask, lead: parent.Lead(), step: nextHop, consent: child.Consent, latest: parent.Ends(), refusal: api.InvalidRequest}
	if n.Delegation = parent.Delegation; parent.ByHash != nil {
		n.parentKey = parent.ByHash.Hash
	}
	if n.Holder = child.DID; child.DID != parent.Holder {
		n.Name = defaultName(child.DID)
	}
	n.stillHolds = func(r store.Reader) error {
		if err := a.checkStop(parent.Marks, api.InvalidRequest); err != nil {
			return err
		}
		// A stop is kept until the last end that it finds a row for. Below a lost row,
		// a child could renew after that.
		if known, err := r.HasDelegation(parent.ID()); known || err != nil {
			return err
		}
		return errLost("the parent's")
	}
	return n
}

func defaultName(holder did.DID) string {
	id := holder.String()
	return "agent-" + id[len(id)-8:]
}

// newborn is a delegation in the making. It starts as a copy of its parent.
type newborn struct {
	token.Delegation
	by      Requester
	ask     Ask
	lead    string // its DID
	step    step
	consent string
	latest  time.Time // the latest that it may end, if not zero
	refusal api.Code  // for a stop or an end
	// parentKey is the key of the parent's grant as a source, if one is at hand.
	parentKey string
	// stillHolds checks, in the transaction, what the delegation derives from.
	stillHolds func(store.Reader) error
	// onward is the decision on the call that a verifier's hop is for. recordCall
	// leaves that on the record as allowed, or fails.
	onward     string
	recordCall func(*store.Tx) error
	// user is set for a root that acts for one.
	user *provider.User
	// identity is the user's or the workload's that a root is made from.
	identity *provider.Identity
	// keyless is set for the holder's link below a lead without a key, whose root is made with it.
	keyless *keylessRoot
	bearer  bool
	// stored, if set, adds to the transaction once the delegation has its row.
	stored func(*store.Tx, store.Delegation) error

	// These are set once it is signed.
	reply api.TokenReply
	ends  time.Time
}

// issue narrows, and then checks, records and signs in one transaction, which
// no stop can overlap: either the stop refuses the link, or it kills it.
func (a *Authority) issue(ctx context.Context, n newborn) (reply api.TokenReply, err error) {
	if err := n.ask.name(&n.Delegation); err != nil {
		return reply, err
	}
	narrowed, err := a.narrow(ctx, source{n.Grant, n.parentKey}, n.step, n.ask)
	if err != nil {
		return reply, err
	}
	n.Grant = narrowed.Grant
	rows := 1
	if n.keyless != nil {
		rows++
	}
	release, err := a.reserve(ctx, n.lead, rows)
	if err != nil {
		return reply, err
	}
	defer func() { release(err == nil) }()
	if len(n.Chain) > 0 && n.onward == "" && n.stored == nil {
		err = a.signTogether(ctx, n.by, signing{
			grantBytes: len(narrowed.key),
			footing:    store.Footing{Root: n.Chain[0].ID, Parent: n.ID(), Agent: n.Holder.String(), Subject: n.Subject},
			sign: func(r store.Reader, v view, now time.Time) (*birth, error) {
				if err := n.admit(r); err != nil {
					return nil, err
				}
				return a.bear(r, v, &n, now)
			},
		})
	} else {
		err = a.act(ctx, n.by, func(tx *store.Tx, v view, now time.Time) error { return a.issueAlone(tx, v, &n, now) })
	}
	if err == nil && !a.Now().Before(n.ends) {
		err = errEnded(n.refusal)
	}
	if err != nil {
		return api.TokenReply{}, err
	}
	return n.reply, nil
}

// issueAlone is for a root, and for a hop that stores more than itself.
func (a *Authority) issueAlone(tx *store.Tx, v view, n *newborn, now time.Time) (err error) {
	if err := n.admit(tx.Reader); err != nil {
		return err
	}
	if n.onward != "" {
		if err := n.recordCall(tx); err != nil {
			return err
		}
	}
	if n.keyless != nil {
		if n.Chain, err = a.addKeylessRoot(tx, v, *n, now); err != nil {
			return err
		}
	}
	if n.user != nil {
		if err := a.Welcome(tx, n.user.Identity); err != nil {
			return err
		}
	}
	born, err := a.bear(tx.Reader, v, n, now)
	if err != nil {
		return err
	}
	if n.identity != nil {
		if err := a.remember(tx, born.root, n.identity); err != nil {
			return err
		}
	}
	if err := tx.AddDelegation(born.row); err != nil {
		return err
	}
	if n.stored != nil {
		if err := n.stored(tx, born.row); err != nil {
			return err
		}
	}
	return tx.Record(born.event)
}

// birth is what is stored of a new delegation.
type birth struct {
	root  token.Link
	row   store.Delegation
	event event.Event
}

// bear links an admitted delegation, and signs its first token.
func (a *Authority) bear(r store.Reader, v view, n *newborn, now time.Time) (*birth, error) {
	d := n.linked(v, now)
	reply, granted, err := a.mint(r, v, &d, now, n.refusal)
	if err != nil {
		return nil, err
	}
	row, err := newRow(&d, granted, now)
	if err != nil {
		return nil, err
	}
	reply.RefreshToken, row.RefreshHash = newRefreshToken(row.ID)
	n.reply, n.ends = reply, d.Ends()
	made := &event.Delegation{Delegation: Describe(row, now), Consent: n.consent, Onward: n.onward}
	if n.keyless != nil {
		made.Origin = &n.keyless.origin
	}
	return &birth{d.Chain[0], row, a.NewEvent(n.by, event.Event{Delegation: made})}, nil
}

// admit refuses a delegation from what is stopped, or to it.
func (n *newborn) admit(r store.Reader) error {
	if err := n.stillHolds(r); err != nil {
		return err
	}
	return n.checkUnblocked(r)
}

func (n *newborn) checkUnblocked(r store.Reader) error {
	block, err := r.Blocking(n.Holder.String(), n.Subject)
	if blocked, err := store.Found(err); err != nil {
		return err
	} else if block.Kind == store.Ban {
		return n.refusal.Errorf("the key %s is banned for good", block.Target).WithReason(api.ReasonRevoked).WithHint("make a new key")
	} else if blocked {
		what := string(block.Kind) + " " + block.Target + " is"
		if block.Kind == revocation.All {
			what = "all agents are"
		}
		return n.refusal.Errorf("%s stopped", what).WithReason(api.ReasonRevoked).
			WithHint("an operator can allow new delegations with \"mandat resume\"")
	}
	return nil
}

// linked returns the delegation with its own link added.
func (n *newborn) linked(v view, now time.Time) token.Delegation {
	ends := now.Add(n.Grant.TTL())
	if !n.latest.IsZero() && n.latest.Before(ends) {
		ends = n.latest
	}
	link := token.Link{ID: api.DelegationID.New(now), Agent: n.Holder.String(), Ends: jws.At(ends), Epoch: v.Head, Bearer: n.bearer}
	if scope := strings.Join(n.Grant.Scope(), " "); len(n.Chain) == 0 || scope != n.Chain.Scope() {
		link.Scope = &scope
	}
	d := n.Delegation
	d.Generation, d.Chain = v.Generation, append(slices.Clip(d.Chain), link)
	return d
}

// mint signs a token for a delegation. It returns the grant's text too, which the token may lack.
func (a *Authority) mint(r store.Reader, v view, d *token.Delegation, now time.Time, refusal api.Code) (reply api.TokenReply, granted []byte, err error) {
	if !now.Before(d.Ends()) {
		return reply, nil, errEnded(refusal)
	}
	if err := a.markSupervised(r, v, d); err != nil {
		return reply, nil, err
	}
	audience, err := v.verifiers.audience(d.Grant.Audience())
	if err != nil {
		return reply, nil, err
	}
	claims, err := d.Claims(a.Issuer, audience, now)
	if err != nil {
		return reply, nil, err
	}
	granted = claims.Details[0].Grant
	sign, life := a.signToFit, int64(claims.Expires-claims.IssuedAt)
	if d.Bearer() {
		// Some hosts refresh only by expires_in, and answer a 401 with a new sign-in.
		sign, life = a.signBearer, life-life/10
	}
	signed, err := sign(v, &claims, d.Grant)
	if err != nil {
		return reply, nil, err
	}
	return api.TokenReply{
		AccessToken: signed, TokenType: d.Chain.Scheme(), IssuedTokenType: api.TypeAccessToken,
		ExpiresIn: life, Scope: claims.Scope, Delegation: d.ID(), Details: claims.Details,
	}, granted, nil
}

// signToFit puts the grant's hash in its place only if it must: an older verifier
// takes no token by hash, and any verifier needs the authority for its first use.
func (a *Authority) signToFit(v view, claims *token.Claims, granted grant.Grant) (signed string, err error) {
	limit := a.Limits.TokenBytes
	if len(claims.Details[0].Grant) < limit {
		if signed, err = v.tokenSigner.Sign(*claims); err != nil || len(signed) <= limit {
			return signed, err
		}
	}
	return a.signByHash(v.tokenSigner, claims, granted)
}

func (a *Authority) signByHash(signer *jws.Signer, claims *token.Claims, granted grant.Grant) (signed string, err error) {
	if *claims, err = claims.ByHash(granted.Audience()); err != nil {
		return "", err
	}
	limit := a.Limits.TokenBytes
	if signed, err = signer.Sign(*claims); err != nil || len(signed) <= limit {
		return signed, err
	}
	return "", api.InvalidDetails.Errorf("even without its grant the token would have %d bytes, and the limit is %d", len(signed), limit).
		WithHint("ask for fewer audiences or scopes, or a shorter intent; or raise the authority's --max-token-bytes, if your proxies pass longer header lines")
}

func newRow(d *token.Delegation, granted []byte, now time.Time) (store.Delegation, error) {
	chain, err := json.Marshal(d.Chain)
	own := d.Chain.Last()
	row := store.Delegation{
		ID: own.ID, Path: d.Chain.Path(), Lead: d.Lead(), Agent: own.Agent, Subject: d.Subject,
		Name: d.Name, Intent: d.Intent, Grant: string(granted), Chain: string(chain), Supervised: d.Supervised,
		Generation: d.Generation, Epoch: own.Epoch, CreatedMS: now.UnixMilli(), Ends: int64(own.Ends),
	}
	if len(d.Chain) > 1 {
		row.Parent = d.Chain[len(d.Chain)-2].ID
	}
	return row, err
}

// checkStop refuses a chain that the cache holds anything against.
func (a *Authority) checkStop(marks *stop.Chain, refusal api.Code) error {
	switch err := a.cache.check(marks); {
	case errors.Is(err, stop.ErrRevoked):
		return errRevoked(refusal)
	case errors.Is(err, stop.ErrEnded):
		return errEnded(refusal)
	default:
		return err
	}
}

func errRevoked(code api.Code) error {
	return code.Errorf("%v", stop.ErrRevoked).WithReason(api.ReasonRevoked).
		WithHint("a stop is final; only a new delegation from a live parent can act")
}

func errEnded(code api.Code) error {
	return code.Errorf("%v", stop.ErrEnded).WithReason(api.ReasonExpired).WithHint("ask the parent to delegate again")
}
