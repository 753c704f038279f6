package cli

import (
	"fmt"
	"sort"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/wording"
)

const (
	// maxTreeRows is where the tree starts to sum up siblings.
	maxTreeRows = 200
	maxTreeCell = 80
)

func (a *app) treeCommand() *cobra.Command {
	var query api.DelegationQuery
	var full bool
	cmd := &cobra.Command{
		Use:   "tree [NAME | DID | DELEGATION]",
		Short: "Show who delegated to whom",
		Long: "Show who delegated to whom, everywhere or from one agent down. A large tree shows\n" +
			"the first children of each parent and counts the rest; --json lists them all.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			query.Under = strings.Join(args, "")
			c, err := a.operator()
			if err != nil {
				return err
			}
			all, err := c.Delegations(cmd.Context(), query)
			if err != nil {
				return err
			}
			return a.report(all, func() { a.printTree(all, full) })
		},
	}
	cmd.Flags().BoolVar(&query.Ended, "ended", false, "also show delegations past their end")
	cmd.Flags().BoolVar(&full, "full", false, "show every delegation, however many")
	return cmd
}

// A branch is a delegation with those below it.
type branch struct {
	api.Delegation
	children []*branch
}

// plant returns a nameless branch above all the others. Parents must come first.
func plant(all []api.Delegation) *branch {
	top, byID := &branch{}, make(map[string]*branch, len(all))
	for _, d := range all {
		parent, listed := byID[d.Parent]
		if !listed {
			parent = top
		}
		byID[d.ID] = &branch{Delegation: d}
		parent.children = append(parent.children, byID[d.ID])
	}
	return top
}

// size counts the delegations below b that show with width children a parent.
func (b *branch) size(width int) (n int) {
	for _, child := range b.children[:min(width, len(b.children))] {
		n += 1 + child.size(width)
	}
	return n
}

// rows adds a row for each delegation below b, or for each group of the rest.
func (b *branch) rows(rows [][]string, indent string, width int) [][]string {
	fork, lastFork, below, lastBelow := "├─ ", "└─ ", "│  ", "   "
	if b.ID == "" {
		fork, lastFork, below, lastBelow = "", "", "", ""
	}
	for i, child := range b.children {
		if i == width {
			rest := b.children[i:]
			return append(rows, []string{fmt.Sprintf("%s%s… %d more", indent, lastFork, len(rest)), "", "", "", "", "in all " + tally(rest)})
		}
		if i == len(b.children)-1 {
			fork, below = lastFork, lastBelow
		}
		rows = child.rows(append(rows, child.row(indent+fork, b)), indent+below, width)
	}
	return rows
}

// row shows the subject and the intent where they are not the parent's.
func (b *branch) row(indent string, parent *branch) []string {
	var granted grant.Grant
	_ = granted.UnmarshalJSON(b.Grant) // at worst the cell is empty
	purpose := strings.TrimLeft(strings.TrimPrefix(b.Intent, parent.Intent), " \n;")
	if b.Subject != b.Lead && b.Subject != parent.Subject {
		purpose = strings.TrimSpace("(for " + b.Subject + ") " + purpose)
	}
	if b.Bearer {
		purpose = strings.TrimSpace("(bearer) " + purpose)
	}
	left := "-"
	if b.State == api.Live {
		left = wording.Remaining(b.Ends)
	}
	return []string{indent + b.Name, string(b.State), granted.Tier().String(), left, b.ID, terminal.Shorten(purpose, maxTreeCell)}
}

// tally counts branches and all below them by state.
func tally(branches []*branch) string {
	counts := map[api.State]int{}
	var add func([]*branch)
	add = func(branches []*branch) {
		for _, b := range branches {
			counts[b.State]++
			add(b.children)
		}
	}
	add(branches)
	var parts []string
	for _, state := range []api.State{api.Live, api.Stopped, api.Ended} {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
		}
	}
	return strings.Join(parts, ", ")
}

func (a *app) printTree(all []api.Delegation, full bool) {
	if len(all) == 0 {
		a.printf("no delegations\n")
		return
	}
	top, width := plant(all), len(all)
	if !full && len(all) > maxTreeRows {
		width = max(1, sort.Search(maxTreeRows, func(n int) bool { return top.size(n+1) > maxTreeRows }))
	}
	a.table(top.rows([][]string{{"NAME", "STATE", "TIER", "LEFT", "DELEGATION", "INTENT"}}, "", width))
	if width < len(all) {
		a.printf("%s; to see more: mandat tree NAME, or --full\n", tally(top.children))
	}
}
