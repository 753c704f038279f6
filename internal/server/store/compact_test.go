package store

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/revocation"
)

// hopBelow returns a row as the authority makes it, and its chain.
func hopBelow(t *testing.T, above token.Chain, id, granted string) (Delegation, token.Chain) {
	t.Helper()
	chain := append(slices.Clip(above), token.Link{ID: id, Agent: "key-" + id, Ends: 500, Epoch: 7, Scope: new("a{ #1\n")})
	text, err := json.Marshal(chain)
	noError(t, err)
	d := Delegation{
		ID: id, Path: chain.Path(), Lead: chain[0].Agent, Agent: "key-" + id, Subject: "ann", Grant: granted, Chain: string(text),
		Ends: 500, Epoch: 7, RefreshHash: []byte{1},
	}
	if len(above) > 0 {
		d.Parent = above.Last().ID
	}
	return d, chain
}

func testRestoredRows(t *testing.T, from, to Location) {
	root, top := hopBelow(t, nil, "root", `{}`)
	granted := `{"scope":["` + strings.Repeat("x", minSharedGrant) + `"]}`
	before, _ := hopBelow(t, top, "before", granted)
	after, _ := hopBelow(t, top, "after", strings.ToUpper(granted))
	noError(t, from.open(t).Shared(t.Context(), func(tx *Tx) error { return tx.AddDelegation(root, before) }))
	noError(t, to.restore(t, from.backup(t), nil))
	s := to.open(t)
	noError(t, s.Shared(t.Context(), func(tx *Tx) error { return tx.AddDelegation(after) }))
	for _, r := range []Reader{s.Read(t.Context()), s.ReadFor(t.Context(), "ann")} {
		if got, _, err := r.Walk(Walk{Through: "key-root", Limit: 5}); err != nil || !reflect.DeepEqual(got, []Delegation{root, after, before}) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func testRowsReadBackWhole(t *testing.T, open opener) {
	s := open.must(t)
	grantOf := func(tool string) string {
		return fmt.Sprintf(`{"tools":{"%s":{"args":{"a":{"equals":"%s"}}}}}`, tool, strings.Repeat("x", 500))
	}
	root, top := hopBelow(t, nil, "root", grantOf("files/all"))
	parent, middle := hopBelow(t, top, "parent", `{}`)
	first, _ := hopBelow(t, middle, "first", grantOf("files/read"))
	twin, _ := hopBelow(t, middle, "twin", grantOf("files/read"))
	other, _ := hopBelow(t, middle, "other", grantOf("mail/send"))
	odd, _ := hopBelow(t, middle, "odd", `{}`)
	odd.Ends++ // so its chain is not what its columns tell
	added := []Delegation{root, parent, first, twin, other, odd}
	noError(t, s.Shared(t.Context(), func(tx *Tx) error { return tx.AddDelegation(added...) }))

	whole := s.Read(t.Context())
	count := func(r Reader, query string, args ...any) int {
		t.Helper()
		n, err := one(r, single[int], `SELECT count(*) FROM `+query, args...)
		noError(t, err)
		return n
	}
	for _, r := range []Reader{whole, s.ReadFor(t.Context(), "ann")} {
		for _, want := range added {
			if got, err := r.Delegation(want.ID); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, %v; want %+v", got, err, want)
			}
		}
		var holders []string
		noError(t, r.EachHolding("key-root", "mail", 0, func(d *Delegation) error { holders = append(holders, d.Grant); return nil }))
		if len(holders) != 1 || holders[0] != other.Grant {
			t.Errorf("the holders of mail have %q", holders)
		}
	}
	halts, err := whole.Halted(Stop{Entry: revocation.Entry{Number: 8, Kind: revocation.Delegation, Target: "twin"}}, 5, func(Halt) bool { return false })
	if err != nil || len(halts) != 1 || halts[0].Chain != twin.Chain {
		t.Errorf("halted: %+v, %v", halts, err)
	}
	for member, want := range map[string]int{"root": 6, "key-root": 6, "parent": 5, "key-parent": 5, "twin": 1, "key-twin": 1, "win": 0} {
		if got := count(whole, `delegations d WHERE`+inChain(`$1`), member); got != want {
			t.Errorf("%s is in %d chains, want %d", member, got, want)
		}
	}

	// An older replica reads the columns on Postgres as they are.
	wantShared, wantWhole := 0, 1
	if _, local := s.backend.(*sqlite); local {
		wantShared, wantWhole = 2, 0
	}
	if count(whole, `shared_grants`) != wantShared || count(whole, `delegations WHERE chain = $1 OR granted = $2`, twin.Chain, twin.Grant) != 2*wantWhole {
		t.Error("SQLite stores a grant once and a chain in short, and Postgres does neither")
	}
	if count(s.ReadFor(t.Context(), "bob"), `shared_grants`) != 0 {
		t.Error("a person reads another's grants")
	}
	noError(t, s.Background(t.Context(), func(tx *Tx) error { return tx.RemoveDelegation("first") }))
	if got, err := whole.Delegation("twin"); err != nil || got.Grant != twin.Grant {
		t.Errorf("a grant went with a sibling: %v", err)
	}
	noError(t, s.Background(t.Context(), func(tx *Tx) error { return tx.RemoveDelegation("parent") }))
	if count(whole, `shared_grants`) != 0 {
		t.Error("grants outlast their parent")
	}
}
