package authority

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/event"
)

// Requester has shown that it holds a key. What the key may do is decided here.
type Requester struct {
	DID   did.DID
	Proof string
	// Spent is used up in the transaction that serves the request.
	Spent []SingleUse
	// Serves is the one audience at which a verifier's process says that it admits.
	Serves string
	// Person is set for someone who signed in through a provider, and SignIn is that sign-in's holder.
	// They may have no role, and in a browser then no DID.
	Person, SignIn string
	// Own is set by a person who asks as if they had no role.
	Own bool
	// Trace is that of the call which the request is about.
	Trace api.Trace
}

// SingleUse is the id of a proof, a consent or an assertion.
type SingleUse struct {
	ID    [16]byte
	Until time.Time
	// What and Code word the refusal of a second use.
	What string
	Code api.Code
}

// Signed is what a request's DPoP proof must cover.
type Signed struct {
	BodyHash string
	// MustCoverBody refuses a proof without bh. One that has it is always held to it.
	MustCoverBody bool
}

// By returns the signer of a checked proof, if that covers the body as it must.
func (signed Signed) By(proof dpop.Proof) (Requester, error) {
	if proof.BodyHash != signed.BodyHash && (proof.BodyHash != "" || signed.MustCoverBody) {
		return Requester{}, api.InvalidProof.Errorf("the proof's bh is not the base64url SHA-256 of the body")
	}
	use := SingleUse{proof.ID, proof.IssuedAt.Add(dpop.Window), "the DPoP proof", api.InvalidProof}
	return Requester{DID: proof.Signer, Proof: proof.Compact, Spent: []SingleUse{use}, Serves: proof.Serves}, nil
}

// Replayed is the refusal of a second use.
func (u SingleUse) Replayed() error {
	return u.Code.Errorf("%s was used before", u.What).WithReason(api.ReasonReplayed).WithHint("sign a new one for each request")
}

func (c Requester) spend(tx *store.Tx) error {
	fresh, err := tx.UseAll(c.uses())
	if err != nil {
		return err
	}
	return c.takeFrom(fresh)
}

func (c Requester) uses() (uses []store.SingleUse) {
	for _, use := range c.Spent {
		uses = append(uses, store.SingleUse{ID: use.ID, Until: use.Until})
	}
	return uses
}

// takeFrom takes the caller's ids out of those that were new, or refuses a replay and takes none.
func (c Requester) takeFrom(fresh map[[16]byte]bool) error {
	for i, use := range c.Spent {
		if !fresh[use.ID] {
			putBack(fresh, c.Spent[:i])
			return use.Replayed()
		}
		delete(fresh, use.ID)
	}
	return nil
}

func putBack(fresh map[[16]byte]bool, taken []SingleUse) {
	for _, use := range taken {
		fresh[use.ID] = true
	}
}

// Record adds an event in the caller's name.
func (a *Authority) Record(tx *store.Tx, by Requester, e event.Event) error {
	return tx.Record(a.NewEvent(by, e))
}

// NewEvent dates an event, and puts it in the caller's name.
func (a *Authority) NewEvent(by Requester, e event.Event) event.Event {
	e.Time, e.Proof, e.Person = store.Time(a.Now().UnixMilli()), by.Proof, by.Person
	if !by.DID.IsZero() {
		e.By = by.DID.String()
	}
	return e
}

// Right is something that operators of some roles may do.
type Right struct {
	what  string
	roles []api.Role
	// overOwn is set if every person has it over their own.
	overOwn bool
}

// NewRight describes a right by what it lets those roles do.
func NewRight(what string, roles ...api.Role) Right { return Right{what: what, roles: roles} }

// HeldBy reports whether a party is an operator with the right now.
func (r Right) HeldBy(p store.Party) bool {
	return (p.Kind == api.Operator || p.Kind == api.Person) && p.RemovedMS == 0 &&
		slices.ContainsFunc(RolesOf(p), func(role api.Role) bool { return slices.Contains(r.roles, role) })
}

// The operators' rights.
var (
	MayLook   = Right{"look at agents", api.Roles, true}
	MayStop   = Right{"stop or resume agents", []api.Role{api.Admin, api.OnCall}, true}
	MayEnrol  = NewRight("change who is enrolled", api.Admin)
	MayAudit  = Right{"read the record", []api.Role{api.Admin, api.OnCall, api.Auditor}, true}
	MayRotate = NewRight("rotate the signing key", api.Admin)
)

// Operator returns the caller's enrolment if it is an operator with the right.
func Operator(r store.Reader, by Requester, right Right) (store.Party, error) {
	find := enrolledOperator
	if by.Person != "" {
		find = signedInOperator
	}
	p, err := find(r, by)
	if err == nil && !right.HeldBy(p) {
		return p, api.AccessDenied.Errorf("operator %q may not %s", p.Name, right.what).
			WithHint("that takes one of the roles: %s", JoinRoles(right.roles))
	}
	return p, err
}

func enrolledOperator(r store.Reader, by Requester) (store.Party, error) {
	p, err := r.Party(by.DID.String())
	if errors.Is(err, store.ErrNotFound) || (err == nil && (p.Kind != api.Operator || p.RemovedMS != 0)) {
		return p, api.AccessDenied.Errorf("%s is not an operator", by.DID).
			WithHint("use an operator's credential, such as operator.json in the authority's data folder")
	}
	return p, err
}

// ReadAs returns a whole reader for an operator who has the right. Any other person who is
// signed in gets one of their own part, if it is a right that people have over their own.
func (a *Authority) ReadAs(ctx context.Context, by Requester, right Right) (store.Reader, error) {
	r, err := a.ReadWhole(ctx, by, right)
	if by.Person == "" || !right.overOwn || !api.AccessDenied.Is(err) {
		return r, err
	}
	if err := SignedIn(a.Store.Read(ctx), by); err != nil {
		return store.Reader{}, err
	}
	// The stamps on their delegations tell which stops are theirs to see.
	return a.Store.ReadFor(ctx, by.Person), a.stampBriefly(ctx)
}

// ReadWhole is ReadAs for what has no part that is one person's.
func (a *Authority) ReadWhole(ctx context.Context, by Requester, right Right) (store.Reader, error) {
	if by.Own {
		return store.Reader{}, api.AccessDenied.Errorf("that is for operators, and no part of your own view")
	}
	r := a.Store.Read(ctx)
	_, err := Operator(r, by, right)
	return r, err
}

// Change runs an operator's change, with the right checked in its transaction.
func (a *Authority) Change(ctx context.Context, by Requester, right Right, fn func(*store.Tx) error) error {
	// A stranger must not get as far as the exclusive lock.
	if _, err := a.ReadWhole(ctx, by, right); err != nil {
		return err
	}
	return a.Store.Exclusive(ctx, func(tx *store.Tx) error {
		if _, err := Operator(tx.Reader, by, right); err != nil {
			return err
		}
		if err := by.spend(tx); err != nil {
			return err
		}
		return fn(tx)
	})
}

// RolesOf returns an operator's roles.
func RolesOf(p store.Party) (roles []api.Role) {
	for role := range strings.FieldsSeq(p.Roles) {
		roles = append(roles, api.Role(role))
	}
	return roles
}

// JoinRoles returns roles as a party has them stored.
func JoinRoles(roles []api.Role) string {
	names := make([]string, len(roles))
	for i, role := range roles {
		names[i] = string(role)
	}
	return strings.Join(names, " ")
}

// Exclusively is Change for a right that no role gives. Check that first, and again in fn.
func (a *Authority) Exclusively(ctx context.Context, by Requester, fn func(*store.Tx) error) error {
	return a.Store.Exclusive(ctx, func(tx *store.Tx) error {
		if err := by.spend(tx); err != nil {
			return err
		}
		return fn(tx)
	})
}
