package supervise

import (
	"slices"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

// A denial holds in its whole tree, or a new sub-agent would get around it. Calls come
// here only under supervised tokens, which the authority gives a tree that has a plan.

// storingPlan outlasts the time from a plan's arrival until tokens are marked for it.
const storingPlan = 15 * time.Second

// hashFor names the call, with one form of its arguments, as one delegation's.
func (wanted request) hashFor(delegation string, args []byte) string {
	hash := hashOf(delegation, wanted.Tool, string(args))
	if wanted.scopesOnly {
		return hashOf(hash, wanted.Scope)
	}
	return hash
}

// inTree returns the requests for the same call that bind it, whichever agent of the tree
// made them: denials, and for a call that needs no approval the plans of its chain.
// A denial binds the call as it is sent too, since policy may modify it differently each time.
func inTree(r store.Reader, wanted request) ([]store.Approval, error) {
	if !wanted.requested {
		return nil, nil
	}
	rows, err := r.Heeded(wanted.Root, wanted.Tool, wanted.CreatedMS)
	known := map[string][]string{} // arguments can be long
	hashes := func(delegation string) []string {
		if known[delegation] == nil {
			known[delegation] = []string{wanted.hashFor(delegation, wanted.args), wanted.hashFor(delegation, wanted.sent)}
		}
		return known[delegation]
	}
	binds := func(a store.Approval) bool {
		if a.State != api.Denied {
			inChain := slices.ContainsFunc(wanted.token.Chain, func(l token.Link) bool { return l.ID == a.Delegation })
			return len(wanted.Demands) == 0 && inChain && hashes(a.Delegation)[0] == a.CallHash
		}
		return (a.Plan != "" || a.Definition == wanted.Definition) && // a plan only guesses the definition
			slices.ContainsFunc(hashes(a.Delegation), func(hash string) bool { return hash == a.CallHash || hash == a.SentHash })
	}
	return slices.DeleteFunc(rows, func(a store.Approval) bool { return !binds(a) }), err
}

func deniedAmong(rows []store.Approval) []store.Approval {
	return slices.DeleteFunc(slices.Clone(rows), func(a store.Approval) bool { return a.State != api.Denied })
}

// heed makes a request for a call that was denied ask those who denied it, and in person.
func heed(a *store.Approval, denials []store.Approval) {
	a.Demands = slices.Clone(a.Demands)
	for _, denial := range denials {
		a.AfterDenial, a.Demands = true, withDemand(a.Demands, quorum(1, denial.DeniedAs))
		if told := "; " + denial.DeniedBy + " denied this call before"; !strings.Contains(a.Why, told) {
			a.Why += told
		}
	}
}

// deniedUntil returns how long a request's denial holds. A planned call may need no approval,
// and would then simply run, so its denial lasts as long as the tree.
func deniedUntil(r store.Reader, a store.Approval) (int64, error) {
	if a.Plan == "" {
		return a.ExpiresMS, nil
	}
	root, err := r.Delegation(a.Root)
	return root.Ends * 1000, err
}

// unsupervisedUntil returns when the last token expires with which a tree could make
// a planned call unseen. It is zero if there can be no such token any more.
func (l *look) unsupervisedUntil(a store.Approval) (never time.Time, err error) {
	until, now := store.Time(a.CreatedMS).Add(token.Lifetime+storingPlan), l.s.a.Now()
	if !now.Before(until) {
		return never, nil
	}
	root, err := l.delegation(a.Root)
	if err != nil || root.Supervised || l.s.a.StateOf(root) != api.Live {
		return never, err
	}
	granted, err := token.ParseGrant(root.Grant)
	if err != nil || slices.Equal(granted.Audience(), []string{authority.HostVerifier}) { // whose calls all come here
		return never, err
	}
	return until, nil
}
