package supervise

import (
	"slices"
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

// hashFor names the call as one delegation's.
func (wanted request) hashFor(delegation string) string {
	hash := hashOf(delegation, wanted.Tool, string(wanted.args))
	if wanted.scopesOnly {
		return hashOf(hash, wanted.Scope)
	}
	return hash
}

// inTree returns the requests for the same call that bind it, whichever agent of the tree
// made them: denials, and for a call that needs no approval the plans of its chain.
func inTree(r store.Reader, wanted request) ([]store.Approval, error) {
	if !wanted.requested {
		return nil, nil
	}
	rows, err := r.Heeded(wanted.Root, wanted.Tool, wanted.CreatedMS)
	hashes := map[string]string{} // arguments can be long
	return slices.DeleteFunc(rows, func(a store.Approval) bool {
		// A plan only guesses the tool's definition.
		binds := a.Plan != "" || a.Definition == wanted.Definition
		if a.State != api.Denied {
			binds = len(wanted.Demands) == 0 && slices.ContainsFunc(wanted.token.Chain, func(l token.Link) bool { return l.ID == a.Delegation })
		}
		if binds && hashes[a.Delegation] == "" {
			hashes[a.Delegation] = wanted.hashFor(a.Delegation)
		}
		return !binds || a.CallHash != hashes[a.Delegation]
	}), err
}

// noteDenial tells the approvers of a planned call that it was denied before. They must then answer in person.
func (wanted *request) noteDenial(r store.Reader) error {
	rows, err := inTree(r, *wanted)
	if i := slices.IndexFunc(rows, func(a store.Approval) bool { return a.State == api.Denied }); i >= 0 {
		wanted.AfterDenial, wanted.Why = true, wanted.Why+"; "+rows[i].DeniedBy+" denied this call before"
	}
	return err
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
