package client

import (
	"context"

	"github.com/mandat/mandat/internal/wire/api"
)

// Parties returns all the parties of one kind, from every page.
func (c *Client) Parties(ctx context.Context, kind api.PartyKind) (all []api.Party, err error) {
	for query := (api.PartyQuery{Kind: kind}); ; {
		page, err := Call(ctx, c, api.Parties, query)
		all = append(all, page.Parties...)
		if query.After = page.Next; err != nil || page.Next == "" {
			return all, err
		}
	}
}

// Delegations returns all that a query finds, from every page.
func (c *Client) Delegations(ctx context.Context, query api.DelegationQuery) (all []api.Delegation, err error) {
	for {
		page, err := Call(ctx, c, api.Delegations, query)
		all = append(all, page.Delegations...)
		if query.After = page.Next; err != nil || page.Next == "" {
			return all, err
		}
	}
}
