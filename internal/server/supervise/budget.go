package supervise

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/shopspring/decimal"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

// callsBudget is the budget that every call costs one of.
const callsBudget = "calls"

// budget is one account's limits.
type budget struct {
	account string
	holder  string // for messages
	limits  map[string]string
	period  time.Duration // zero for a delegation's, which never refills
	until   int64
}

// budgetsOf returns the lead's budget and then each hop's, down a path.
//
// A hop that only inherits a limit needs no account for it: all that it spends,
// its parent spends too.
func budgetsOf(r store.Reader, lead store.Party, path string) ([]budget, error) {
	above, err := token.ParseGrant(lead.Ceiling)
	if err != nil {
		return nil, err
	}
	// By name, so that neither a new root nor a new key refills it.
	budgets := []budget{{"lead:" + lead.Name, "the lead", above.Budget(), above.Period(), stop.Forever}}
	for id := range strings.SplitSeq(path, "/") {
		row, err := r.Delegation(id)
		if err != nil {
			return nil, err
		}
		own, err := token.ParseGrant(row.Grant)
		if err != nil {
			return nil, err
		}
		limits, inherited := maps.Clone(own.Budget()), above.Budget()
		if own.Period() == above.Period() {
			maps.DeleteFunc(limits, func(name, limit string) bool { return inherited[name] == limit })
		}
		budgets, above = append(budgets, budget{id, fmt.Sprintf("%q", row.Name), limits, 0, row.Ends}), own
	}
	return budgets, nil
}

// book is an account as one transaction sees it.
type book struct {
	budget
	store.Account
	spent map[string]decimal.Decimal
}

func openBook(b budget, account store.Account, now time.Time) (*book, error) {
	opened := &book{b, account, map[string]decimal.Decimal{}}
	if account.SinceMS == 0 || (b.period > 0 && now.Sub(store.Time(account.SinceMS)) >= b.period) {
		opened.SinceMS = now.UnixMilli()
		return opened, nil
	}
	return opened, json.Unmarshal([]byte(account.Spent), &opened.spent)
}

func (b *book) left(name string) (decimal.Decimal, error) {
	limit, err := decimal.NewFromString(b.limits[name])
	return limit.Sub(b.spent[name]), err
}

// books are a chain's locked accounts. Nothing is stored until save.
type books []*book

func (c *call) labelled() bool { return c.lead.RuleOfTwo && len(c.labels) > 0 }

// accounts lists what a call must lock, from the top down, so that calls cannot
// deadlock. The root's account also guards its tree's labels and approvals.
func (c *call) accounts() []budget {
	root, budgets := c.token.Chain[0], c.budgets
	if budgets == nil {
		budgets = []budget{{account: root.ID, until: int64(root.Ends)}}
	}
	withRoot := c.labelled() || len(c.demands) > 0 || c.requested
	return slices.DeleteFunc(slices.Clone(budgets), func(b budget) bool {
		return len(b.limits) == 0 && (!withRoot || b.account != root.ID)
	})
}

// topAccount is empty if the call locks none.
func (c *call) topAccount() string {
	if accounts := c.accounts(); len(accounts) > 0 && c.verdict.Allowed() {
		return accounts[0].account
	}
	return ""
}

func (s *Supervisor) lock(tx *store.Tx, c *call) (locked books, err error) {
	for _, b := range c.accounts() {
		account, err := tx.LockAccount(b.account, b.until)
		if err != nil {
			return nil, err
		}
		opened, err := openBook(b, account, s.a.Now())
		if err != nil {
			return nil, err
		}
		locked = append(locked, opened)
	}
	return locked, nil
}

// charge adds a call's price to every account, or refuses it.
func (bs books) charge(c *call) (*api.Refusal, error) {
	price := map[string]decimal.Decimal{callsBudget: decimal.NewFromInt(1)}
	for name, text := range c.amounts {
		amount, err := decimal.NewFromString(text)
		if err != nil {
			return nil, fmt.Errorf("the amount for %q is not a decimal", name)
		}
		price[name] = price[name].Add(amount)
	}
	charged := map[string]bool{}
	for _, b := range bs {
		for _, name := range slices.Sorted(maps.Keys(b.limits)) {
			amount, priced := price[name]
			if !priced {
				continue
			}
			left, err := b.left(name)
			if err != nil {
				return nil, err
			}
			if amount.GreaterThan(left) {
				return b.refusal(name), nil
			}
			b.spent[name], charged[name] = b.spent[name].Add(amount), true
		}
	}
	c.trail.Charged = slices.Sorted(maps.Keys(charged))
	return nil, nil
}

// refusal leaves out what is left, which would give away earlier arguments.
func (b *book) refusal(name string) *api.Refusal {
	hint := "it does not refill; ask the parent to delegate again"
	if b.period > 0 {
		hint = "it refills at " + store.Time(b.SinceMS).Add(b.period).Format(time.RFC3339)
	}
	return api.Refuse(api.ReasonBudget, fmt.Sprintf("the call would exceed the budget of %s %s that %s holds", b.limits[name], name, b.holder), hint)
}

// touch adds labels to a root's, and reports whether that makes all three.
func (bs books) touch(root string, labels []string) bool {
	b := bs[slices.IndexFunc(bs, func(b *book) bool { return b.account == root })]
	touched := slices.Compact(slices.Sorted(slices.Values(append(strings.Fields(b.Labels), labels...))))
	b.Labels = strings.Join(touched, " ")
	return len(touched) == len(api.Labels)
}

func (bs books) save(tx *store.Tx) error {
	for _, b := range bs {
		spent, err := json.Marshal(b.spent, json.Deterministic(true))
		if err != nil {
			return err
		}
		b.Spent = string(spent)
		if err := tx.PutAccount(b.Account); err != nil {
			return err
		}
	}
	return nil
}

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
