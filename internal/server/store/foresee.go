package store

import (
	"github.com/go-json-experiment/json"
)

// Footing names the rows that are read before a token is signed. Only a new delegation needs more than Root.
type Footing struct{ Root, Parent, Agent, Subject string }

// usual holds the answers that nearly every token gets.
type usual map[answer]bool

type answer struct{ kind, about string }

const (
	noBlock   = "no block"
	noPlan    = "no plan"
	rowExists = "row exists"
)

// Foresee asks in one query what Blocking, HasPlan and HasDelegation will each ask about these.
// The reader that it returns gives the usual answers from memory, and looks any other up.
func (tx *Tx) Foresee(footings []Footing) (Reader, error) {
	r, about := tx.Reader, map[string][]string{}
	r.usual = usual{}
	expect := func(kind, key string) {
		if a := (answer{kind, key}); !r.usual[a] {
			r.usual[a], about[kind] = true, append(about[kind], key)
		}
	}
	for _, f := range footings {
		if expect(noPlan, f.Root); f.Parent != "" {
			expect(rowExists, f.Parent)
			expect(noBlock, f.Agent)
			expect(noBlock, f.Subject)
			expect(noBlock, "") // all agents
		}
	}
	var lists []any
	for _, kind := range []string{noBlock, noPlan, rowExists} {
		list, err := json.Marshal(about[kind])
		if err != nil {
			return Reader{}, err
		}
		lists = append(lists, string(list))
	}
	keys := ` FROM json_each`
	if tx.remote() {
		keys = ` FROM json_array_elements_text`
	}
	// As values, and not in EXISTS, the subqueries are planned as one look into an index for each key.
	err := each(tx.Reader, func(a *answer) []any { return []any{&a.kind, &a.about} }, func(a *answer) error { delete(r.usual, *a); return nil },
		`SELECT '`+noBlock+`', k.value`+keys+`($1) k WHERE (SELECT 1 FROM blocks WHERE target = k.value LIMIT 1) = 1
		UNION ALL SELECT '`+noPlan+`', k.value`+keys+`($2) k WHERE (SELECT 1 FROM approvals WHERE root = k.value AND`+isHeeded+`LIMIT 1) = 1
		UNION ALL SELECT '`+rowExists+`', k.value`+keys+`($3) k WHERE (SELECT 1 FROM delegations WHERE id = k.value) IS NULL`, lists...)
	if err != nil {
		return Reader{}, err
	}
	return r, nil
}
