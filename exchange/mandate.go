package exchange

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/mandate"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/internal/wire/wording"
)

const hintAccess = "ask the operator for access: both the lead's ceiling and one of your permissions must give it"

// An Offer is all that the consent page asks a person to allow.
type Offer struct {
	Grant grant.Grant
	// Bearer says that the app may get a token without a key.
	Bearer bool
	// NoBearer says why not, if the app has named no key and so may have none.
	NoBearer string
	// Name and Intent are the app's own words for the delegation.
	Name, Intent string

	lead   store.Party
	person *provider.Identity
}

// Offer works out what an app would get from a person now.
func (e *Endpoints) Offer(ctx context.Context, z Authorization, person *provider.Identity) (o Offer, err error) {
	o.person = person
	if o.lead, err = e.authority.SignInLead(ctx, e.apps.Lead); err != nil {
		return o, err
	}
	user, err := e.providers.Permit(person, o.lead.Name)
	if err != nil {
		return o, err
	}
	// The parameter scope is a wish. What authorization_details asks for is given or refused.
	wished, form := strings.Fields(z.form.Get("scope")), maps.Clone(z.form)
	form.Del("scope")
	ask, err := parseAsk(form)
	if err := cmp.Or(err, ask.CheckName()); err != nil {
		return o, err
	}
	o.Name, o.Intent = ask.Name, ask.Intent
	for _, resource := range ask.Resources {
		if _, err := e.authority.Serving(ctx, resource); err != nil {
			return o, err
		}
	}
	if o.Grant, err = e.authority.Offer(ctx, o.lead.Name, user, ask); api.InvalidTarget.Is(err) && len(ask.Resources) > 0 {
		return o, api.InvalidTarget.Errorf("your permissions do not reach %.300q", strings.Join(ask.Resources, " ")).WithHint(hintAccess)
	} else if err != nil {
		return o, err
	}
	trim, err := toWish(o.Grant, o.lead, wished)
	if err != nil {
		return o, err
	}
	if z.key == "" {
		if o.NoBearer, err = e.whyNoBearer(ctx, ask.Resources, o.Grant); err != nil {
			return o, err
		}
		if o.Bearer = o.NoBearer == ""; o.Bearer {
			trim = trim.WithDepth(0)
		}
	}
	if o.Grant, err = o.Grant.Root(trim); err != nil {
		return o, authority.GrantError(err)
	}
	if isEmpty(o.Grant) {
		return o, api.AccessDenied.Errorf("your permissions hold nothing of what the app asks for").WithHint(hintAccess)
	}
	return o, nil
}

// toWish asks for the tools at a grant's audiences, and for those of the wished scopes that
// it holds. Hosts add scopes of their own, such as offline_access: one that the lead lacks too says nothing.
func toWish(g grant.Grant, lead store.Party, wished []string) (grant.Request, error) {
	ceiling, err := token.ParseGrant(lead.Ceiling)
	if err != nil {
		return grant.Request{}, err
	}
	audiences := g.Audience()
	request := grant.Request{}.WithTools(slices.DeleteFunc(g.Tools(), func(id string) bool {
		verifier, _, _ := strings.Cut(id, "/")
		return !slices.Contains(audiences, verifier) || isExcluded(g, id)
	})...)
	if len(common(ceiling.Scope(), wished)) > 0 {
		request = request.WithScope(common(g.Scope(), wished)...)
	}
	return request, nil
}

func common(held, others []string) []string {
	return slices.DeleteFunc(held, func(item string) bool { return !slices.Contains(others, item) })
}

func isExcluded(g grant.Grant, tool string) bool {
	entry, _ := g.Entry(tool)
	return wording.IsExcluded(entry)
}

func isEmpty(g grant.Grant) bool {
	return len(g.Scope()) == 0 && !slices.ContainsFunc(g.Tools(), func(id string) bool { return !isExcluded(g, id) })
}

func (e *Endpoints) whyNoBearer(ctx context.Context, resources []string, g grant.Grant) (string, error) {
	if !e.apps.Bearer {
		return "sign_in.bearer is off", nil
	}
	if len(resources) == 0 || len(g.Audience()) != 1 {
		return "the app did not name exactly one resource", nil
	}
	verifier, err := e.authority.Serving(ctx, resources[0])
	if err != nil || verifier.AcceptBearer {
		return "", err
	}
	return fmt.Sprintf("the verifier %s was not enrolled with --accept-bearer", verifier.Name), nil
}

// Allow records the mandate of that id for an offer, or for less, and returns the
// URL that takes the code to the app.
func (e *Endpoints) Allow(ctx context.Context, z Authorization, o Offer, id string, less grant.Request) (string, error) {
	allowed, err := o.Grant.Root(less)
	if err != nil {
		return "", authority.GrantError(err)
	}
	if isEmpty(allowed) {
		return "", api.InvalidScope.Errorf("nothing is left to allow").WithHint("keep a tool or a scope, or press Deny")
	}
	text, err := allowed.MarshalJSON()
	if err != nil {
		return "", err
	}
	err = mandate.On(e.authority).Allow(ctx, o.person, hash(z.code), mandate.Terms{
		Mandate: event.Mandate{
			ID: id, Subject: o.person.Subject, Lead: o.lead.DID, Client: z.App.ID, ClientName: z.App.Name,
			RedirectURI: cmp.Or(z.form.Get("redirect_uri"), z.Redirect.String()), Grant: text, Key: z.key, Bearer: o.Bearer,
		},
		RedirectImplied: !z.form.Has("redirect_uri"), Challenge: z.Challenge(),
		Provider: o.person.Provider, Claims: o.person.Claims, Name: cmp.Or(o.Name, fitName(z.App.Name)), Intent: o.Intent,
	})
	if err != nil {
		return "", err
	}
	return z.WithCode(z.code), nil
}

// fitName returns an app's name if a delegation can have it.
func fitName(name string) string {
	if (authority.Ask{Name: name}).CheckName() != nil {
		return ""
	}
	return name
}
