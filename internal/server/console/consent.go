package console

import (
	"encoding/hex"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/exchange"
	"github.com/mandat/mandat/internal/server/apps"
	"github.com/mandat/mandat/internal/server/mandate"
	"github.com/mandat/mandat/internal/wire/api"
)

// consentPath has the app's request as its query.
const consentPath = "/consent?"

// freshSignIn is how long after the provider's word a consent page may be shown.
const freshSignIn = 5 * time.Minute

// authorize always asks the provider, so that groups are fresh and a sign-out there is seen.
func (c *Console) authorize(v *visit) error {
	z, err := c.oauth.Authorize(v.ctx, v.r.URL.RawQuery, nil)
	if err == nil {
		err = c.throughProvider(v, consentPath+v.r.URL.RawQuery)
	}
	return c.refuse(v, z, err)
}

// consent shows the page, and takes its answer.
func (c *Console) consent(v *visit) error {
	if v.r.Method != http.MethodPost && c.a.Now().Sub(v.signedIn) > freshSignIn {
		return c.authorize(v)
	}
	z, err := c.oauth.Authorize(v.ctx, v.r.URL.RawQuery, v.person)
	if err == nil {
		err = c.askConsent(v, z)
	}
	return c.refuse(v, z, err)
}

func (c *Console) askConsent(v *visit, z exchange.Authorization) error {
	answered := v.r.Method == http.MethodPost
	if answered && v.field("answer") == "deny" {
		return c.deny(v, z)
	}
	if z.ForOperator {
		return c.askForRoles(v, z)
	}
	offer, err := c.oauth.Offer(v.ctx, z, v.person)
	if err != nil {
		return err
	}
	shown, err := shownOf(v, z, offer)
	if err != nil {
		return err
	}
	p := consentPage{App: z.App, Offer: offer, Choices: choicesOf(offer.Grant), Next: z.Redirect, Local: apps.IsLoopback(z.Redirect)}
	if !answered {
		p.Mandate = api.MandateID.New(c.a.Now())
		if p.Ticket, err = c.newTicket(p.Mandate, shown); err != nil {
			return err
		}
		return c.showConsent(v, p, nil)
	}
	p.Ticket = v.field("ticket")
	if p.Mandate, err = c.openTicket(p.Ticket, shown); err != nil {
		return err
	}
	if p.Choices.read(v.r.PostForm); v.field("answer") != "allow" {
		p.Choices.untickTools()
		return c.showConsent(v, p, nil)
	}
	less, err := p.Choices.request()
	if err != nil {
		return err
	}
	next, err := c.oauth.Allow(v.ctx, z, offer, p.Mandate, less)
	if problem, _ := mistake(err); api.InvalidScope.Is(err) {
		return c.showConsent(v, p, problem)
	} else if err != nil {
		return err
	}
	return seeOther(v, next)
}

// deny does not pretend to take back an Allow on the same page, which stays open while an app's own scheme is called.
func (c *Console) deny(v *visit, z exchange.Authorization) error {
	if allowed, err := mandate.On(c.a).WasAllowed(v.ctx, v.field("mandate")); err != nil {
		return err
	} else if allowed {
		return api.Conflict.Errorf("you had allowed the app on this page, and Deny does not take that back").WithHint("Stop it in the console.")
	}
	return seeOther(v, z.Refusal(api.AccessDenied.Errorf("the person pressed Deny")))
}

type consentPage struct {
	App     apps.App
	Offer   exchange.Offer
	Choices choices
	// Next is where the browser goes, and Local says that this is the person's own computer.
	Next  *url.URL
	Local bool

	// Unlinked are connections that the app will need. Hosts hide the refusal that would say so later.
	Unlinked        []string
	OtherAccount    string
	Ticket, Mandate string
}

func (c *Console) otherAccount(v *visit) string {
	return c.signInURL(consentPath+v.r.URL.RawQuery) + "&account=other"
}

// allowFormsAnywhere is for a page whose answer goes to an app, which may send the browser
// on: Chromium holds every redirect after a form to form-action.
func (v *visit) allowFormsAnywhere() {
	v.w.Header().Set("Content-Security-Policy", strings.Replace(contentPolicy, "form-action 'self'; ", "", 1))
}

func (c *Console) showConsent(v *visit, p consentPage, problem *api.Error) (err error) {
	if p.Unlinked, err = c.links.Missing(v.ctx, v.person.Subject, p.Offer.Grant.Audience()); err != nil {
		return err
	}
	p.OtherAccount = c.otherAccount(v)
	v.allowFormsAnywhere()
	return c.show(v, page{Name: "consent", Title: "Allow an app", Roomy: true, Problem: problem}, p)
}

// A ticket ties an answer to the page that it was given on. It is sealed for all
// that the page showed, so it opens only while the offer is still the same.
type ticket struct {
	Mandate string
	Expires time.Time
}

func shownOf(v *visit, z exchange.Authorization, offer exchange.Offer) (string, error) {
	granted, err := offer.Grant.MarshalJSON()
	return fmt.Sprintf("consent %q %q %q %t %s", v.person.Subject, v.r.URL.RawQuery, z.App.Name, offer.Bearer, granted), err
}

func (c *Console) newTicket(id, shown string) (string, error) {
	text, err := json.Marshal(ticket{id, c.a.Now().Add(mandate.ConsentLife)})
	return hex.EncodeToString(c.a.Vault.Seal(shown, text)), err
}

// openTicket returns the id for the page's mandate.
func (c *Console) openTicket(sealed, shown string) (string, error) {
	var t ticket
	text, err := hex.DecodeString(sealed)
	if err == nil {
		text, err = c.a.Vault.Unseal(shown, text)
	}
	switch {
	case err != nil || json.Unmarshal(text, &t) != nil:
		return "", api.InvalidRequest.Errorf("what the app would get has changed since the page was shown, so nothing was allowed")
	case !c.a.Now().Before(t.Expires):
		return "", api.InvalidRequest.Errorf("the page has been open for too long, so nothing was allowed")
	}
	return t.Mandate, nil
}

// refuse shows an error, if there is one. It never redirects, but lets the person take it to the app.
func (c *Console) refuse(v *visit, z exchange.Authorization, err error) error {
	if err == nil {
		return nil
	}
	var data struct {
		Back  template.URL
		Again string
	}
	shown := page{Name: "refused", Title: "The app was not connected", Problem: c.explain(v, err)}
	if api.Conflict.Is(err) { // the app has its answer
		shown.Title = "Already answered"
	} else {
		data.Back = refusalLink(z, shown.Problem)
	}
	if z.Redirect != nil {
		data.Again = c.a.Issuer + api.AuthorizePath + "?" + v.r.URL.RawQuery
	}
	return c.show(v, shown, data)
}

// backToApp returns the URL that tells an app of a failed trip, if the trip was for one.
func (c *Console) backToApp(v *visit, to string) template.URL {
	query, isForApp := strings.CutPrefix(to, consentPath)
	if !isForApp {
		return ""
	}
	z, _ := c.oauth.Authorize(v.ctx, query, nil) // it has a redirect only if that is allowed
	return refusalLink(z, api.AccessDenied.Errorf("the person was not signed in"))
}

func refusalLink(z exchange.Authorization, e *api.Error) template.URL {
	return template.URL(z.Refusal(e)) //nolint:gosec // it is checked, and may have an app's own scheme
}
