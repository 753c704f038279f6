package console

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"crypto/rand"
	"errors"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/wire/api"
)

// A trip takes a browser to a provider and back. The authority stores nothing until it
// has succeeded: each trip is a sealed cookie of its own, named after its state.

const (
	// SignInPath is the console's too, with what is below it.
	SignInPath   = "/sign-in"
	callbackPath = SignInPath + "/callback"

	tripLife = 15 * time.Minute
	// tripCookieLife is longer, so that a late trip can start again towards the same page.
	tripCookieLife = time.Hour
	// echoLife is how long a trip that succeeded is remembered, for the second click of a double click at the provider.
	echoLife = 10 * time.Second
	// A browser keeps no longer cookie, and common proxies take no header over 8 KB.
	maxTripBytes     = 4000
	maxAllTripsBytes = 7000
	// maxCallbacks bounds the requests that strangers can have the authority send to a provider.
	maxCallbacks = 32
)

type trip struct {
	provider.Trip
	To   string `json:"to"`
	Ends int64  `json:"ends"`
	// Done is set once it has signed the browser in.
	Done bool `json:"done,omitzero"`
}

// signInURL starts a trip that ends at a path below the console.
func (c *Console) signInURL(returnTo string) string {
	return c.a.Issuer + SignInPath + "?to=" + url.QueryEscape(returnTo)
}

// throughProvider starts that trip, also for someone who is signed in.
func (c *Console) throughProvider(v *visit, returnTo string) error {
	return seeOther(v, c.signInURL(returnTo))
}

// belowConsole returns to if it leads to a page of the console, and else its first page.
func belowConsole(to string) string {
	u, err := url.ParseRequestURI(api.ConsolePath + to)
	// Browsers resolve dot segments without decoding %2F, so none may stay.
	if err != nil || !strings.HasPrefix(u.EscapedPath()+"/", api.ConsolePath+"/") || strings.Contains(u.Path+"/", "/../") {
		return ""
	}
	return strings.TrimPrefix(u.RequestURI(), api.ConsolePath)
}

func (c *Console) tripCookie(state string) http.Cookie {
	cookie := c.cookie //nolint:gosec // see signInCookie
	cookie.Name, cookie.Path = cookie.Name+"-trip-"+state, c.root+SignInPath
	return cookie
}

// beginTrip sends the browser to the provider, or lets the person choose one.
func (c *Console) beginTrip(v *visit) error {
	to, name, names := belowConsole(v.field("to")), v.field("provider"), c.a.Providers.SignInProviders()
	otherAccount := v.field("account") == "other"
	switch {
	case len(names) == 0:
		return api.NotFound.Errorf("nobody can sign in here through a provider").
			WithHint("An operator must first give a provider a client_id in the authority's --config file.")
	case name == "" && len(names) > 1:
		start := c.signInURL(to)
		if otherAccount {
			start += "&account=other"
		}
		return c.show(v, page{Name: "providers", Title: "Sign in"}, choice{start, names})
	}
	begun, location, err := c.a.Providers.BeginSignIn(v.ctx, cmp.Or(name, names[0]), c.a.Issuer+callbackPath, otherAccount)
	if err == nil {
		err = c.keepTrip(v, trip{Trip: begun, To: to, Ends: c.a.Now().Add(tripLife).Unix()}, tripCookieLife)
	}
	if err != nil {
		return c.showFailedTrip(v, err, to)
	}
	return seeOther(v, location)
}

// choice is the providers to offer, and the URL that lacks only one's name.
type choice struct {
	Start     string
	Providers []string
}

// keepTrip sets a trip's cookie, and drops the oldest ones that no longer fit beside it.
func (c *Console) keepTrip(v *visit, t trip, life time.Duration) error {
	// An app's request can hold a whole grant. A trip's secrets are new each time, so its length gives none away.
	var packed bytes.Buffer
	packer := zlib.NewWriter(&packed)
	if err := errors.Join(json.MarshalWrite(packer, t), packer.Close()); err != nil {
		return err
	}
	cookie := c.tripCookie(t.State)
	sealed := c.a.Vault.SealText(cookie.Name, packed.Bytes())
	size := len(cookie.Name) + len(sealed)
	if size > maxTripBytes {
		return api.InvalidRequest.Errorf("the address to come back to after signing in is too long").
			WithHint("If an app sent you here, have it ask for a shorter grant, or for none.")
	}
	setOwnCookie(v, cookie, sealed, life)
	for _, earlier := range slices.Backward(v.r.Cookies()) { // browsers send the oldest first
		if state, isTrip := strings.CutPrefix(earlier.Name, c.tripCookie("").Name); isTrip && state != t.State {
			if size += len(earlier.Name) + len(earlier.Value) + twinBytes; size > maxAllTripsBytes {
				setOwnCookie(v, c.tripCookie(state), "", 0)
			}
		}
	}
	return nil
}

// takeTrip returns the trip that this browser began with a state, and drops its cookie.
func (c *Console) takeTrip(v *visit, state string) (t trip, err error) {
	gone := api.InvalidRequest.Errorf("this browser is not in the middle of that sign-in").
		WithHint("It was finished already, began in another browser or long ago, or cookies are blocked. If an app sent you here, start again from the app.")
	cookie := c.tripCookie(state)
	value := v.ownCookie(cookie)
	if value == "" {
		return t, gone
	}
	setOwnCookie(v, cookie, "", 0)
	packed, err := c.a.Vault.UnsealText(cookie.Name, value)
	if err != nil {
		return t, gone
	}
	if plain, err := zlib.NewReader(bytes.NewReader(packed)); err != nil || json.UnmarshalRead(plain, &t) != nil {
		return trip{}, gone
	}
	if late := c.a.Now().Unix() > t.Ends; t.Done && (late || c.holder(v) == "") {
		return t, gone
	} else if late {
		return t, api.InvalidRequest.Errorf("signing in took more than %d minutes", int(tripLife.Minutes()))
	}
	return t, nil
}

// callback is where the provider sends the browser back.
func (c *Console) callback(v *visit) error {
	t, err := c.takeTrip(v, v.field("state"))
	if err == nil && !t.Done {
		err = c.finishTrip(v, t)
	}
	if err != nil {
		return c.showFailedTrip(v, err, t.To)
	}
	// It is smaller than the cookie that it replaces, so it fits.
	_ = c.keepTrip(v, trip{provider.Trip{State: v.field("state")}, t.To, c.a.Now().Add(echoLife).Unix(), true}, echoLife)
	if strings.HasPrefix(t.To, consentPath) { // that page asks for more
		return c.redirect(v, t.To)
	}
	return c.done(v, t.To, "You are signed in.")
}

func (c *Console) finishTrip(v *visit, t trip) error {
	if err := c.callbacks.Acquire(v.ctx, 1); err != nil {
		return err
	}
	defer c.callbacks.Release(1)
	id, err := c.a.Providers.FinishSignIn(v.ctx, t.Trip, c.a.Issuer+v.r.URL.Path, v.r.URL.Query())
	if err != nil {
		return err
	}
	secret := rand.Text()
	if err := c.people.Begin(v.ctx, id, holderOf(secret), c.holder(v)); err != nil {
		return err
	}
	c.setPersonCookie(v, secret)
	return nil
}

func (c *Console) showFailedTrip(v *visit, err error, to string) error {
	return c.show(v, page{Name: "sign-in-failed", Title: "Signing in did not work", Problem: c.explain(v, err)}, struct {
		Again string
		Back  template.URL
	}{c.signInURL(to), c.backToApp(v, to)})
}
