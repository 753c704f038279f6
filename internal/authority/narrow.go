package authority

import (
	"errors"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/api"
	"github.com/mandat/mandat/internal/token"
)

// Ask is what a request to the token endpoint wants.
type Ask struct {
	Name   string
	Intent string
	Grant  grant.Request
	// Resources are RFC 8707 URLs. The verifiers that serve them join the
	// request's audiences.
	Resources []string
}

// narrow applies step, which is Narrow or Root, with both sides' audiences
// spelled alike.
func (v verifiers) narrow(parent grant.Grant, step func(grant.Grant, grant.Request) (grant.Grant, error), ask Ask) (grant.Grant, error) {
	request := ask.Grant.MapAudience(v.canonical)
	if len(ask.Resources) > 0 {
		audiences, _ := request.Audience()
		for _, resource := range ask.Resources {
			audiences = append(audiences, v.serving(resource))
		}
		request = request.WithAudience(audiences...)
	}
	narrowed, err := step(parent.MapAudience(v.canonical), request)
	if err != nil {
		return grant.Grant{}, GrantError(err)
	}
	return narrowed, nil
}

// label gives a new delegation its name and intent. It starts with the defaults.
func (ask Ask) label(d *token.Delegation) error {
	if name := strings.TrimSpace(ask.Name); name != "" {
		d.Name = name
	}
	d.Intent = addIntent(d.Intent, ask.Intent)
	if err := checkName(api.InvalidDetails, d.Name); err != nil {
		return err
	}
	return checkText(api.InvalidDetails, "the intent, with the parent's,", d.Intent, maxIntentBytes)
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
