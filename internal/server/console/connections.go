package console

import (
	"errors"

	"github.com/mandat/mandat/internal/server/connections"
	"github.com/mandat/mandat/internal/wire/api"
)

func (c *Console) connections(v *visit) error { return c.showConnections(v, nil) }

// showConnections links straight to each provider. A redirect from a form would be
// held to form-action at every further origin that the provider signs people in at.
func (c *Console) showConnections(v *visit, problem *api.Error) error {
	accounts, err := c.links.Accounts(v.ctx, v.person.Subject, c.holder(v))
	if err != nil {
		return err
	}
	p := page{Name: "connections", Title: "Your connections", Section: "connections"}
	if problem != nil {
		p.status = problem.Status
	}
	return c.show(v, p, struct {
		Accounts []connections.Account
		Problem  *api.Error
	}{accounts, problem})
}

func (c *Console) link(v *visit) error {
	err := c.links.Link(v.ctx, v.person, c.holder(v), v.r.PathValue("name"), v.r.Form)
	if problem, ok := errors.AsType[*api.Error](err); ok {
		return c.showConnections(v, problem)
	} else if err != nil {
		return err
	}
	return c.redirect(v, "/connections")
}

func (c *Console) unlink(v *visit) error {
	if err := c.links.Unlink(v.ctx, v.person.Subject, v.r.PathValue("name")); err != nil {
		return err
	}
	return c.redirect(v, "/connections")
}
