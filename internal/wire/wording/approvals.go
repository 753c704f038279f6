package wording

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/wire/api"
)

// Demands says whom a request asks and, while it is open, who counts so far:
// "1 of 2 by operators: fay (standing approval)".
func Demands(a api.Approval) (lines []string) {
	for _, demand := range a.Demands {
		line := Asked(demand)
		if a.State.IsOpen() {
			line = fmt.Sprintf("%d of %s", min(len(demand.Approved), demand.Approvals), line)
		}
		if len(demand.Approved) > 0 {
			line += ": " + Voters(a, demand.Approved)
		}
		lines = append(lines, line)
	}
	return lines
}

// Asked words one demand of a request.
func Asked(demand api.Quorum) string {
	return fmt.Sprintf("%d by %s", demand.Approvals, Approvers(demand.Approvers))
}

// Voters lists people who approve a request, and marks those who do so in advance, or with a passkey.
func Voters(a api.Approval, names []string) string {
	marked := slices.Clone(names)
	for i, name := range names {
		if slices.Contains(a.Standing, name) {
			marked[i] += " (standing approval)"
		}
		if slices.Contains(a.Signed, name) {
			marked[i] += " (signed)"
		}
	}
	return strings.Join(marked, ", ")
}

// StateCount is how many of a plan's calls are in one state.
type StateCount struct {
	Calls int
	State string
}

func (c StateCount) String() string {
	if c.Calls > 1 {
		c.State = strings.Replace(c.State, "denial", "denials", 1)
	}
	return fmt.Sprintf("%d %s", c.Calls, c.State)
}

// State words a request's state. It is not called denied while a tool may still run the call without asking.
func State(a api.Approval) string {
	if a.State == api.Denied && !a.UnsupervisedUntil.IsZero() {
		return "denial not final"
	}
	return string(a.State)
}

// PlanStates counts the calls of a request's plan by state, in a fixed order.
func PlanStates(a api.Approval) (counts []StateCount) {
	for _, a.State = range []api.ApprovalState{api.Pending, api.Approved, api.Used, api.Denied, api.Expired, api.Cancelled} {
		if n := a.PlanStates[a.State]; n > 0 {
			counts = append(counts, StateCount{n, State(a)})
		}
	}
	return counts
}
