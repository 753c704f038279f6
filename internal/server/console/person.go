package console

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"net/http"
	"strings"

	"github.com/mandat/mandat/internal/server/people"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

// personCookie is apart from an operator's, so that to allow an app does not sign an operator out.
func (c *Console) personCookie(path string) http.Cookie {
	cookie := c.cookie //nolint:gosec // see signInCookie
	cookie.Name, cookie.Path = cookie.Name+"-person", path
	return cookie
}

// setPersonCookie also sets it for the callback, where a new sign-in replaces it. No other
// path of the host gets it.
func (c *Console) setPersonCookie(v *visit, secret string) {
	for _, path := range []string{c.base, c.root + callbackPath} {
		setOwnCookie(v, c.personCookie(path), secret, people.Life)
	}
}

func holderOf(secret string) string { return hex.EncodeToString(forPerson.hash(secret)) }

// holder returns what the browser's sign-in as a person is stored under, or nothing.
func (c *Console) holder(v *visit) string {
	if secret := v.ownCookie(c.personCookie("")); secret != "" {
		return holderOf(secret)
	}
	return ""
}

// findPerson makes a visit that of whoever signed in through a provider.
func (c *Console) findPerson(v *visit) (*people.SignIn, error) {
	holder := c.holder(v)
	if holder == "" {
		return nil, errSignedOut
	}
	if err := c.lookups.Acquire(v.ctx, 1); err != nil {
		return nil, err
	}
	defer c.lookups.Release(1)
	s, err := c.people.Find(v.ctx, holder)
	if errors.Is(err, store.ErrNotFound) {
		return nil, errSignedOut
	} else if err != nil {
		return nil, err
	}
	v.person, v.signedIn, v.secret = s.Identity, s.Began, s.Forms
	v.by, v.operator = s.By, s.Operator
	v.by.Own = v.view != "" || s.Operator.Name == ""
	return s, nil
}

// asPerson serves a page to a signed-in person, without the menu.
// Anyone else is led through the provider and back.
func (c *Console) asPerson(next handler) handler {
	return func(v *visit) error {
		_, err := c.findPerson(v)
		switch {
		case errors.Is(err, errSignedOut) && v.r.Method == http.MethodPost:
			return api.AccessDenied.Errorf("your sign-in has ended, so nothing was done").WithHint("Go back, and load the page again.")
		case errors.Is(err, errSignedOut):
			return c.throughProvider(v, v.here())
		case err != nil:
			return err
		}
		if err := v.readOwnForm(maxFormBytes); err != nil {
			return err
		}
		return next(v)
	}
}

// here returns the page to come back to after a sign-in, below the console's path.
func (v *visit) here() string {
	if v.r.Method == http.MethodPost || v.r.URL.Path == api.ConsolePath+"/sign-in" {
		if to := v.approval(); to != "" {
			return v.view + "/approvals/" + to
		}
		return v.view
	}
	return v.view + strings.TrimPrefix(v.r.URL.RequestURI(), api.ConsolePath)
}

// approval returns the request or plan that a visit is for, if any.
func (v *visit) approval() string {
	if id := cmp.Or(v.r.PathValue("id"), v.field("to")); isApproval(id) {
		return id
	}
	return ""
}

// personal is asPerson for a page with the menu.
func (c *Console) personal(next handler) handler {
	return c.asPerson(func(v *visit) error {
		v.inside = true
		return next(v)
	})
}

// newcomer is what a person is told who finds less than they expected.
type newcomer struct {
	// SignInAt is the issuer, if apps and "mandat login" can sign in there.
	SignInAt, SignInAgain string
	GroupsProblem         *api.Error
}

func (c *Console) newcomer(v *visit) (n newcomer) {
	if c.a.Providers.SignsInApps(v.person.Provider) {
		n.SignInAt = c.a.Issuer
	}
	n.SignInAgain = c.signInURL("")
	n.GroupsProblem, _ = errors.AsType[*api.Error](v.person.CheckGroups())
	return n
}

// minePath has the same pages as the console's own path, as they are without a role. The view is
// in the path, so that no other tab can turn a person's stop into an operator's.
const minePath = "/mine"

type viewKey struct{}

// withoutMine moves minePath from a request's path to its context.
func withoutMine(r *http.Request) *http.Request {
	rest, mine := strings.CutPrefix(r.URL.Path, api.ConsolePath+minePath)
	if !mine || (rest != "" && rest[0] != '/') {
		return r
	}
	r = r.Clone(context.WithValue(r.Context(), viewKey{}, minePath))
	r.URL.Path, r.URL.RawPath = api.ConsolePath+rest, strings.Replace(r.URL.RawPath, minePath, "", 1)
	return r
}
