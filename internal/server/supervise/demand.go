package supervise

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/internal/wire/wording"
)

// demand notes that the call needs so many of these approvers, and why.
func (c *call) demand(approvals int, approvers grant.Approvers, why string) {
	c.demands, c.why = withDemand(c.demands, quorum(approvals, approvers)), append(c.why, why)
}

// quorum asks operators unless others are named.
func quorum(approvals int, approvers grant.Approvers) api.Quorum {
	if len(approvers) == 0 {
		approvers = grant.Approvers{api.ByOperators}
	}
	return api.Quorum{Approvals: approvals, Approvers: approvers}
}

// withDemand keeps demands in order, and of those with the same approvers only the largest.
func withDemand(demands []api.Quorum, added api.Quorum) []api.Quorum {
	i, found := slices.BinarySearchFunc(demands, added, func(a, b api.Quorum) int { return slices.Compare(a.Approvers, b.Approvers) })
	if !found {
		return slices.Insert(demands, i, added)
	}
	demands[i].Approvals = max(demands[i].Approvals, added.Approvals)
	return demands
}

func sameDemands(a, b []api.Quorum) bool {
	return slices.EqualFunc(a, b, func(a, b api.Quorum) bool {
		return a.Approvals == b.Approvals && slices.Equal(a.Approvers, b.Approvers)
	})
}

func largest(demands []api.Quorum) (approvals int) {
	for _, demand := range demands {
		approvals = max(approvals, demand.Approvals)
	}
	return approvals
}

func approversOf(demands []api.Quorum) (all grant.Approvers) {
	for _, demand := range demands {
		all = append(all, demand.Approvers...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func people(n int) string {
	if n == 1 {
		return "one person"
	}
	return fmt.Sprintf("%d people", n)
}

// whom words demands, as in `the agent's user and 2 people among the group "finance"`.
func whom(demands ...api.Quorum) string {
	words := make([]string, len(demands))
	for i, demand := range demands {
		switch listed := wording.Approvers(demand.Approvers); {
		case listed == api.ByOperators && len(demands) == 1:
			words[i] = people(demand.Approvals)
		case slices.Equal(demand.Approvers, grant.Approvers{api.BySubject}) && demand.Approvals == 1:
			words[i] = listed
		default:
			words[i] = people(demand.Approvals) + " among " + listed
		}
	}
	return strings.Join(words, " and ")
}

// unanswerable refuses a call with a demand that is known to lack the people to meet it.
func (s *Supervisor) unanswerable(r store.Reader, t *token.Token, demands []api.Quorum) (*api.Refusal, error) {
	for _, demand := range demands {
		var all int
		var causes, hints []string
		for _, approver := range demand.Approvers {
			found, err := s.supplyOf(r, t, approver)
			if err != nil {
				return nil, err
			}
			all, causes, hints = all+found.people, append(causes, found.cause), append(hints, found.hint)
		}
		if all < demand.Approvals {
			message := fmt.Sprintf("the call needs the approval of %s, and %s", whom(demand), strings.Join(slices.Compact(causes), ", and "))
			return api.Refuse(api.ReasonPolicy, message, strings.Join(slices.Compact(hints), "; or ")), nil
		}
	}
	return nil, nil
}

// supply is the most people whom an approver can stand for, and what to say if they are too few.
type supply struct {
	people      int
	cause, hint string
}

// uncounted stands for a group at a provider, whose members are known only once they sign in.
const uncounted = 1 << 16

func (s *Supervisor) supplyOf(r store.Reader, t *token.Token, approver string) (supply, error) {
	const signInHint = "an operator can set up sign-in, with a provider's client_id in the authority's --config file"
	providers := s.a.Providers
	provider, _, _ := strings.Cut(t.Subject, ":")
	switch {
	case approver == api.BySubject && t.Subject == t.Lead():
		return supply{0, "the chain acts for no user, only for its lead or a workload", "start the chain for a user, or have other approvers named"}, nil
	case approver == api.BySubject && !providers.SignsIn(provider):
		return supply{0, fmt.Sprintf("the users of provider %q cannot sign in here", provider), signInHint}, nil
	case approver == api.BySubject:
		return supply{1, "the subject is only one person", "have fewer approvals demanded, or more approvers named"}, nil
	case approver != api.ByOperators && len(providers.SignInProviders()) == 0:
		return supply{0, "no group's members can sign in here", signInHint}, nil
	case approver != api.ByOperators || providers.GivesRole(api.Approver) || providers.GivesRole(api.Admin):
		return supply{people: uncounted}, nil
	}
	operators, err := r.Parties(api.Operator, "", 100*pageSize)
	operators = slices.DeleteFunc(operators, func(p store.Party) bool { return !MayApprove.HeldBy(p) || t.Chain.Names(p.DID) })
	return supply{len(operators), "there are not that many approvers", "an admin can add one with \"mandat operator add NAME --role approver\""}, err
}
