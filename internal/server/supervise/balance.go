package supervise

import (
	"context"
	"slices"

	"github.com/shopspring/decimal"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

// Budgets tells what delegations can still spend. For a person it leaves out the lead's
// budget, which would show what others spend.
func (s *Supervisor) Budgets(ctx context.Context, by authority.Requester, q api.BudgetQuery) (api.BudgetList, error) {
	list := api.BudgetList{Budgets: map[string]map[string]api.Budget{}}
	r, err := s.a.ReadAs(ctx, by, authority.MayLook)
	if err != nil {
		return list, err
	}
	if len(q.Delegations) > 10*pageSize || slices.ContainsFunc(q.Delegations, func(id string) bool { return !api.DelegationID.Matches(id) }) {
		return list, api.InvalidRequest.Errorf("give at most %d delegations' ids", 10*pageSize)
	}
	for _, id := range q.Delegations {
		left, err := s.budgetsLeft(ctx, r, id)
		if err != nil && !isMissing(err) {
			return list, err
		}
		if len(left) > 0 {
			list.Budgets[id] = left
		}
	}
	return list, nil
}

func (s *Supervisor) budgetsLeft(ctx context.Context, r store.Reader, id string) (map[string]api.Budget, error) {
	row, err := r.Delegation(id)
	if err != nil || !row.Supervised {
		return nil, err
	}
	lead, err := s.a.Store.Read(ctx).Party(row.Lead) // only its ceiling tells which budgets are the chain's own
	if err != nil {
		return nil, err
	}
	budgets, err := budgetsOf(r, lead, row.Path)
	if err != nil {
		return nil, err
	}
	if r.Subject() != "" {
		budgets = budgets[1:]
	}
	found, least := map[string]api.Budget{}, map[string]decimal.Decimal{}
	for _, b := range slices.DeleteFunc(budgets, func(b budget) bool { return len(b.limits) == 0 }) {
		account, err := r.Account(b.account)
		if err != nil && !isMissing(err) {
			return nil, err
		}
		opened, err := openBook(b, account, s.a.Now())
		if err != nil {
			return nil, err
		}
		for name, limit := range b.limits {
			left, err := opened.left(name)
			if err != nil {
				return nil, err
			}
			if earlier, seen := least[name]; !seen || left.LessThan(earlier) {
				least[name] = decimal.Max(left, decimal.Zero)
			}
			found[name] = api.Budget{Limit: limit, Left: least[name].String()}
		}
	}
	return found, nil
}
