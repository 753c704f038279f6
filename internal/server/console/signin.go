package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"net/http"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/intake"
)

const (
	linkLife   = 5 * time.Minute
	signInLife = 8 * time.Hour
)

// A secret is hashed with its purpose, so that a link is no sign-in, and the
// token in a page gives away neither.
type purpose string

const (
	forLink   purpose = "link "
	forSignIn purpose = "session " // part of the stored hashes
	forPerson purpose = "person "
	forForms  purpose = "forms "
	forTwin   purpose = "twin "
	forDoor   purpose = "door "
)

func (p purpose) hash(secret string) []byte {
	sum := sha256.Sum256([]byte(string(p) + secret))
	return sum[:]
}

func (v *visit) formToken() string { return hex.EncodeToString(forForms.hash(v.secret)) }

// errSignedOut covers a link or a sign-in that is unknown, used or expired, or
// whose operator was removed.
var errSignedOut = errors.New("signed out")

var errForeignForm = api.AccessDenied.Errorf("the form is not from this sign-in, so nothing was done").WithHint("load the page again")

func isApproval(id string) bool { return api.ApprovalID.Matches(id) || api.PlanID.Matches(id) }

// Link gives an operator a link that signs one browser in.
func (c *Console) Link(ctx context.Context, by authority.Requester, request api.SignInRequest) (link api.SignInLink, err error) {
	code := rand.Text()
	link.URL = c.a.Issuer + api.ConsolePath + "/sign-in?code=" + code
	link.Expires = c.a.Now().Add(linkLife).UTC().Truncate(time.Second)
	if isApproval(request.Approval) {
		link.URL += "&to=" + request.Approval
	} else if request.Approval != "" {
		return api.SignInLink{}, api.InvalidRequest.Errorf("%.40q is not the id of a request or a plan", request.Approval)
	}
	if by.Person != "" { // A link of their own would outlast their logout.
		var to string
		if request.Approval != "" {
			to = "/approvals/" + request.Approval
		}
		return api.SignInLink{URL: c.signInURL(to), Operator: by.Person}, nil
	}
	err = c.a.Change(ctx, by, authority.MayLook, func(tx *store.Tx) error {
		operator, err := tx.Party(by.DID.String())
		if err != nil {
			return err
		}
		link.Operator = operator.Name
		return tx.AddSignIn(forLink.hash(code), store.SignIn{Operator: operator.DID, ExpiresMS: link.Expires.UnixMilli()})
	})
	return link, err
}

// stay is an operator's link, or a sign-in that one began.
type stay struct {
	by       authority.Requester
	operator store.Party
	ends     time.Time
}

// find returns who holds a secret. A browser has no key, so what the caller does
// is recorded under its DID but without a proof.
func (c *Console) find(ctx context.Context, p purpose, secret string) (s stay, err error) {
	if err := c.lookups.Acquire(ctx, 1); err != nil {
		return s, err
	}
	defer c.lookups.Release(1)
	r := c.a.Store.Read(ctx)
	held, err := r.SignIn(p.hash(secret), c.a.Now().UnixMilli())
	if s.ends = store.Time(held.ExpiresMS); err == nil {
		s.by.DID, err = did.Parse(held.Operator)
	}
	if err == nil {
		s.operator, err = authority.Operator(r, s.by, authority.MayLook)
	}
	if errors.Is(err, store.ErrNotFound) || api.AccessDenied.Is(err) {
		err = errSignedOut
	}
	return s, err
}

const doorName = "door"

// door returns the secret that this browser got with the Sign in button, or a new one.
func (c *Console) door(v *visit) string {
	secret, _ := c.sealedCookie(v, doorName, "")
	return cmp.Or(secret, rand.Text())
}

// offerSignIn leaves the link unused: a chat's previewer fetches it too.
func (c *Console) offerSignIn(v *visit) error {
	if err := v.readForm(maxSignInBytes); err != nil {
		return err
	}
	link, err := c.find(v.ctx, forLink, v.field("code"))
	if err != nil {
		return err
	}
	c.setSealedCookie(v, doorName, "", c.door(v), linkLife)
	return c.show(v, page{Name: "sign-in", Title: "Sign in"}, struct {
		Operator store.Party
		Code, To string
	}{link.operator, v.field("code"), v.field("to")})
}

// signIn makes the sign-in's secret from the link and the door. So the second click of
// a double click, after which the browser drops the first reply, finds the first one's
// sign-in, and no other browser can.
func (c *Console) signIn(v *visit) error {
	if err := v.readForm(maxSignInBytes); err != nil {
		return err
	}
	secret := hex.EncodeToString(forDoor.hash(c.door(v) + " " + v.field("code")))
	if err := c.redeemLink(v.ctx, v.field("code"), secret); err != nil {
		return err
	}
	s, err := c.find(v.ctx, forSignIn, secret)
	if err != nil {
		return err
	}
	setCookie(v, c.cookie, secret, signInLife)
	to := v.here()
	if u, found := c.unsentStop(v); found && to == "" {
		to = u.preview()
	}
	v.view = "" // to has it
	return c.done(v, to, "You are signed in as "+s.operator.Name+".")
}

// redeemLink turns a link into a sign-in, if the link is still good.
func (c *Console) redeemLink(ctx context.Context, code, secret string) error {
	// Looking first keeps strangers from the store's writer.
	_, err := c.find(ctx, forLink, code)
	if now := c.a.Now(); err == nil {
		err = c.a.Store.Control(ctx, func(tx *store.Tx) error {
			held, err := tx.TakeSignIn(forLink.hash(code), now.UnixMilli())
			if err != nil {
				return err
			}
			held.ExpiresMS = now.Add(signInLife).UnixMilli()
			return tx.AddSignIn(forSignIn.hash(secret), held)
		})
	}
	if errors.Is(err, errSignedOut) || errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

const signedOut = "You are signed out."

// signOut ends both of a browser's sign-ins, from a page of either.
func (c *Console) signOut(v *visit) error {
	if err := v.readForm(maxSignInBytes); err != nil {
		return err
	}
	_, err := c.findPerson(v)
	if errors.Is(err, errSignedOut) || (err == nil && !v.ownsForm()) {
		if byLink := c.findOperator(v); !errors.Is(byLink, errSignedOut) {
			err = byLink
		}
	}
	if errors.Is(err, errSignedOut) {
		return c.done(v, "", signedOut)
	} else if err != nil {
		return err
	}
	if err := v.readOwnForm(maxSignInBytes); err != nil {
		return err
	}
	err = c.a.Store.Control(v.ctx, func(tx *store.Tx) error {
		if cookie, err := v.r.Cookie(c.cookie.Name); err == nil {
			if _, err := tx.TakeSignIn(forSignIn.hash(cookie.Value), 0); err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
		}
		return tx.EndPersonSignIn(c.holder(v))
	})
	if err != nil {
		return err
	}
	setCookie(v, c.cookie, "", 0)
	c.setPersonCookie(v, "")
	c.dropCookie(v, unsentName)
	return c.done(v, "", signedOut)
}

// findOperator makes a visit that of whoever signed in with a link.
func (c *Console) findOperator(v *visit) error {
	cookie, err := v.r.Cookie(c.cookie.Name)
	if err != nil {
		return errSignedOut
	}
	s, err := c.find(v.ctx, forSignIn, cookie.Value)
	if err == nil {
		v.by, v.operator, v.secret, v.signedIn = s.by, s.operator, cookie.Value, s.ends.Add(-signInLife)
	}
	return err
}

func (v *visit) ownsForm() bool {
	return subtle.ConstantTimeCompare([]byte(v.field("token")), []byte(v.formToken())) == 1
}

// readOwnForm reads the form of someone who is signed in.
func (v *visit) readOwnForm(limit int64) error {
	if err := v.readForm(limit); err != nil {
		return err
	}
	intake.Identified(v.ctx)
	if v.r.Method == http.MethodPost && !v.ownsForm() {
		return errForeignForm
	}
	return nil
}

// signedIn serves a page to an operator or a person, and leaves it to the authority what they may see.
// A sign-in by a link comes first, since that is the way in an emergency.
func (c *Console) signedIn(next handler) handler {
	return func(v *visit) error {
		err := errSignedOut
		if v.view == "" {
			err = c.findOperator(v)
		}
		if errors.Is(err, errSignedOut) {
			_, err = c.findPerson(v)
		}
		if err != nil {
			return err
		}
		v.inside = true
		if err := v.readOwnForm(maxFormBytes); err != nil {
			return err
		}
		if v.operator.Name == "" {
			return c.roleless.Pass(v.ctx, v.by.Person, func() error { return next(v) })
		}
		return next(v)
	}
}

// as is signedIn for a page that takes a right, which a person may have over their own
// only. The authority checks that right again, and its check is the one that counts.
func (c *Console) as(right authority.Right, next handler) handler {
	return c.signedIn(func(v *visit) error {
		r, err := c.a.ReadAs(v.ctx, v.by, right)
		if err != nil {
			return err
		}
		if r.Subject() != "" && !v.by.Own { // an operator, but without this right
			v.by.Own, v.view = true, minePath
		}
		return next(v)
	})
}
