package supervise

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/shopspring/decimal"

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
	depth   int // zero for the lead's, and one for a root's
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
	hops, err := r.Hops(path)
	if err != nil {
		return nil, err
	}
	// By name, so that neither a new root nor a new key refills it.
	budgets := []budget{{"lead:" + lead.Name, "the lead", above.Budget(), above.Period(), stop.Forever, 0}}
	for i, row := range hops {
		own, err := token.ParseGrant(row.Grant)
		if err != nil {
			return nil, err
		}
		limits, inherited := maps.Clone(own.Budget()), above.Budget()
		if own.Period() == above.Period() {
			maps.DeleteFunc(limits, func(name, limit string) bool { return inherited[name] == limit })
		}
		budgets, above = append(budgets, budget{row.ID, strconv.Quote(row.Name), limits, 0, row.Ends, i + 1}), own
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

// books are one call's copies of its accounts. Other calls see no change until they are saved.
type books []*book

func (c *call) labelled() bool { return c.lead.RuleOfTwo && len(c.labels) > 0 }

// accounts lists what a call must lock, from the top down. The root's account also
// guards its tree's labels and approvals. A call that is refused already needs none.
func (c *call) accounts() []budget {
	if !c.verdict.Allowed() {
		return nil
	}
	root, budgets := c.token.Chain[0], c.budgets
	if budgets == nil {
		budgets = []budget{{account: root.ID, until: int64(root.Ends), depth: 1}}
	}
	withRoot := c.labelled() || len(c.demands) > 0 || c.requested
	return slices.DeleteFunc(slices.Clone(budgets), func(b budget) bool {
		return len(b.limits) == 0 && (!withRoot || b.account != root.ID)
	})
}

// lockAccounts locks what any of some calls must, by id. Every transaction locks by depth
// and then by id, so none can deadlock, whichever chains its calls are of.
func lockAccounts(tx *store.Tx, waiting []*waiter) (map[string]store.Account, error) {
	var budgets []budget
	for _, w := range waiting {
		budgets = append(budgets, w.accounts()...)
	}
	slices.SortFunc(budgets, func(a, b budget) int { return cmp.Or(a.depth-b.depth, strings.Compare(a.account, b.account)) })
	var wanted []store.Account
	for _, b := range slices.CompactFunc(budgets, func(a, b budget) bool { return a.account == b.account }) {
		wanted = append(wanted, store.Account{ID: b.account, Until: b.until})
	}
	locked, err := tx.LockAccounts(wanted...)
	byID := map[string]store.Account{}
	for _, account := range locked {
		byID[account.ID] = account
	}
	return byID, err
}

func openBooks(c *call, accounts map[string]store.Account, now time.Time) (bs books, err error) {
	for _, b := range c.accounts() {
		account, locked := accounts[b.account]
		if !locked {
			return nil, fmt.Errorf("the account %s is not locked", b.account)
		}
		opened, err := openBook(b, account, now)
		if err != nil {
			return nil, err
		}
		bs = append(bs, opened)
	}
	return bs, nil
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

func (bs books) save(accounts map[string]store.Account) error {
	for _, b := range bs {
		spent, err := json.Marshal(b.spent, json.Deterministic(true))
		if err != nil {
			return err
		}
		b.Spent = string(spent)
		accounts[b.account] = b.Account
	}
	return nil
}
