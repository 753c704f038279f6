package authority

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

// Ask is what a request to the token endpoint wants.
type Ask struct {
	Name   string
	Intent string
	Grant  grant.Request
	// Resources are RFC 8707 URLs. The verifiers that serve them join the
	// request's audiences.
	Resources []string
	// ByApp marks a refresh by an app that a person signed in to.
	ByApp bool
}

// ofHeld drops the scopes that a grant lacks: at a refresh, apps repeat those of their
// sign-in, of which they may have got only some.
func (ask Ask) ofHeld(g grant.Grant) Ask {
	wished, asks := ask.Grant.Scope()
	if !asks {
		return ask
	}
	held := slices.DeleteFunc(g.Scope(), func(scope string) bool { return !slices.Contains(wished, scope) })
	if len(held) == 0 {
		held = g.Scope()
	}
	ask.Grant = ask.Grant.WithScope(held...)
	return ask
}

// step says whether narrowing spends a hop of the grant's depth.
type step bool

const (
	sameHop step = false // a root, or one token
	nextHop step = true
)

// narrowing is all that a narrowed grant depends on. The siblings of a fan-out
// mostly ask the same of the same parent.
type narrowing struct {
	parent  string // a source's key
	request string // as JSON
	step    step
}

// source is a grant to narrow, or one that has been.
type source struct {
	grant.Grant
	// key is its JSON, or the hash of that. If it is empty the JSON is written, which
	// for a thousand tools takes longer than the rest of an exchange.
	key string
}

// narrow tries the cached verifiers first, and SQL's before it refuses.
func (a *Authority) narrow(ctx context.Context, parent source, s step, ask Ask) (source, error) {
	narrowed, err := a.cache.latest().narrow(parent, s, ask)
	if !api.InvalidTarget.Is(err) {
		return narrowed, err
	}
	v, err := a.current(a.Store.Read(ctx))
	if err != nil {
		return source{}, err
	}
	return v.narrow(parent, s, ask)
}

// narrow spells both sides' audiences alike, and then applies the request.
func (d *directory) narrow(parent source, s step, ask Ask) (source, error) {
	v := d.verifiers
	request := ask.Grant.MapAudience(v.canonical)
	if len(ask.Resources) > 0 {
		audiences, _ := request.Audience()
		for _, resource := range ask.Resources {
			audiences = append(audiences, v.serving(resource))
		}
		request = request.WithAudience(audiences...)
	}
	if parent.key == "" {
		held, err := parent.MarshalJSON()
		if err != nil {
			return source{}, err
		}
		parent.key = string(held)
	}
	asked, err := request.MarshalJSON()
	if err != nil {
		return source{}, GrantError(err)
	}
	key := narrowing{parent.key, string(asked), s}
	if narrowed, known := d.narrowed.Get(key); known {
		return narrowed, nil
	}
	apply := grant.Grant.Root
	if s == nextHop {
		apply = grant.Grant.Narrow
	}
	narrowed, err := apply(parent.MapAudience(v.canonical), request)
	if err != nil {
		return source{}, GrantError(err)
	}
	text, err := narrowed.MarshalJSON()
	if err != nil {
		return source{}, err
	}
	result := source{narrowed, string(text)}
	d.narrowed.Add(key, result, len(key.parent)+len(key.request)+2*len(text))
	return result, nil
}

// name gives a new delegation its name and intent. It starts with the defaults.
func (ask Ask) name(d *token.Delegation) error {
	if name := strings.TrimSpace(ask.Name); name != "" {
		d.Name = name
	}
	d.Intent = addIntent(d.Intent, ask.Intent)
	if err := checkName(api.InvalidDetails, d.Name); err != nil {
		return err
	}
	return CheckText(api.InvalidDetails, "the intent, with the parent's,", d.Intent, maxIntentBytes)
}

// GrantError gives an error from package grant the OAuth code for its field.
func GrantError(err error) error {
	e, ok := errors.AsType[*grant.Error](err)
	if !ok {
		return api.InvalidDetails.Errorf("%v", err)
	}
	code := api.InvalidDetails
	switch {
	case strings.HasPrefix(e.Field, "scope"):
		code = api.InvalidScope
	case strings.HasPrefix(e.Field, "audience"):
		code = api.InvalidTarget
	}
	message := e.Message
	if !errors.Is(err, grant.ErrWider) && e.Field != "" && !strings.Contains(message, e.Field) {
		message = e.Field + ": " + message
	}
	return code.Errorf("%s", message).WithHint("%s", e.Hint)
}
