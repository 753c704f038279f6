package draft_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/draft"
)

func TestMovesToolsWithTheirLimits(t *testing.T) {
	prefixes := []string{"a/"}
	for _, from := range []string{
		"tools:\n  a/x:  # why\n    args:\n      n: {max: 1}\n",
		"tools:\r\n    b/y: &shared {args: {n: {max: 1}}}\r\n    a/x: *shared\r\n",
		`{"tools": {"a/x": {"args": {"n": {"max": 1}}}, "b/y": {}}}`,
		"tools: {b/y: {}, a/x: {args: {n: {max: 1}}}}",
	} {
		for _, to := range []string{"ttl: 1h\n", "audience: [c]\ntools: [c/z]\n", "tools:\n  {}\n", `{"tools": {"c/z": {}}}`} {
			moved, left, err := draft.CopyTools([]byte(from), []byte(to), prefixes)
			g, _ := draft.Ceiling(moved)
			allows := func(args string) bool { return g.Allows(grant.Call{Tool: "a/x", Args: []byte(args)}) == nil }
			if err != nil || left != nil || !allows(`{"n":1}`) || allows(`{"n":2}`) || slices.Contains(g.Tools(), "b/y") {
				t.Errorf("%q to %q: %s, %v, %v", from, to, moved, left, err)
			}
		}
		rest, err := draft.DropTools([]byte(from), prefixes)
		if err != nil || strings.Contains(string(rest), "a/x") || strings.Contains(from, "b/y") != strings.Contains(string(rest), "b/y") {
			t.Errorf("%q: %s, %v", from, rest, err)
		}
	}
	if _, left, _ := draft.CopyTools([]byte("tier: read\ntools: [a/x]\n"), []byte("ttl: 1h\n"), prefixes); !slices.Equal(left, []string{"tier"}) {
		t.Errorf("left %v", left)
	}
}
