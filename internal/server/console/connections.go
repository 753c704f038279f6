package console

import (
	"context"
	"errors"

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
	p := page{Name: "connections", Title: "Your connections", Section: "connections", Problem: problem}
	return c.show(v, p, accounts)
}

func (c *Console) link(v *visit) error {
	// After a double click at the provider, the browser has left the request that does the work.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(v.ctx), formTimeout)
	defer cancel()
	name := v.r.PathValue("name")
	return c.endAtConnections(v, c.links.Link(ctx, v.person, c.holder(v), name, v.r.Form), "Your account at "+name+" is linked.")
}

func (c *Console) unlink(v *visit) error {
	name := v.r.PathValue("name")
	return c.endAtConnections(v, c.links.Unlink(v.ctx, v.person.Subject, name, v.field("account")), "Your account at "+name+" is unlinked.")
}

func (c *Console) endAtConnections(v *visit, err error, outcome string) error {
	if problem, ok := errors.AsType[*api.Error](err); ok {
		return c.showConnections(v, problem)
	} else if err != nil {
		return err
	}
	return c.done(v, "/connections", outcome)
}
