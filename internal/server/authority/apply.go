package authority

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

// applyOrder puts verifiers before the leads whose grants name them.
var applyOrder = []api.PartyKind{api.Verifier, api.Lead, api.Operator}

// errDryRun undoes a transaction that was only run to see what it does.
var errDryRun = errors.New("dry run")

// Apply makes the enrolments match a roster, all or not at all. Any operator
// may ask for a dry run.
func (a *Authority) Apply(ctx context.Context, by Requester, roster api.Roster) (api.Changes, error) {
	listed, keys := map[api.PartyName]bool{}, map[string]string{}
	for _, e := range roster.Parties {
		name := api.PartyName{Kind: e.Kind, Name: e.Name}
		if listed[name] {
			return api.Changes{}, api.InvalidRequest.Errorf("the %.20s %.70q is listed twice", e.Kind, e.Name)
		}
		if other, taken := keys[e.DID.String()]; taken && !e.DID.IsZero() {
			return api.Changes{}, api.InvalidRequest.Errorf("%.70q and %.70q have the same DID", other, e.Name).WithHint("give each party a key of its own")
		}
		listed[name], keys[e.DID.String()] = true, e.Name
	}
	slices.SortStableFunc(roster.Parties, func(x, y api.Enrolment) int {
		return cmp.Compare(slices.Index(applyOrder, x.Kind), slices.Index(applyOrder, y.Kind))
	})
	return a.amend(ctx, by, roster.DryRun, func(m *amendment) error {
		for _, kind := range applyOrder {
			if slices.Contains(roster.Prune, kind) {
				if err := m.prune(kind, listed); err != nil {
					return err
				}
			}
		}
		for _, e := range roster.Parties {
			if err := m.put(e); err != nil {
				if refusal, ok := errors.AsType[*api.Error](err); ok {
					refusal.Message = fmt.Sprintf("the %.20s %.70q: %s", e.Kind, e.Name, refusal.Message)
				}
				return err
			}
		}
		for _, lead := range slices.Sorted(maps.Keys(roster.Attributes)) {
			if err := m.setAttributes(lead, roster.Attributes[lead]); err != nil {
				return err
			}
		}
		return nil
	})
}

// Rekey gives a party a new key, and bans the old one.
func (a *Authority) Rekey(ctx context.Context, by Requester, request api.NewKey) (api.Changes, error) {
	if request.DID.IsZero() {
		return api.Changes{}, api.InvalidRequest.Errorf("the request has no did")
	}
	return a.amend(ctx, by, false, func(m *amendment) error {
		old, err := partyNamed(m.tx.Reader, request.PartyName)
		if err != nil {
			return err
		}
		if old.Keyless() {
			return api.InvalidRequest.Errorf("the lead %q has no key to replace", old.Name).WithHint("\"mandat revoke %s\" stops its chains", old.Name)
		}
		rekeyed := old
		rekeyed.DID = request.DID.String()
		return m.replace(old, rekeyed)
	})
}

// Remove ends a party's enrolment, and bans its key.
func (a *Authority) Remove(ctx context.Context, by Requester, request api.PartyName) (api.Changes, error) {
	return a.amend(ctx, by, false, func(m *amendment) error {
		old, err := partyNamed(m.tx.Reader, request)
		if api.NotFound.Is(err) {
			// A repeat changes nothing, but waits like the first.
			if removed, failure := m.tx.NameWasUsed(request.Kind, request.Name); removed || failure != nil {
				return failure
			}
		}
		if err != nil {
			return err
		}
		return m.remove(old)
	})
}

func partyNamed(r store.Reader, name api.PartyName) (store.Party, error) {
	if err := CheckText(api.InvalidRequest, "the name", string(name.Kind)+name.Name, maxNoteBytes); err != nil {
		return store.Party{}, err
	}
	const hint = "someone who signs in has no key: \"mandat revoke --subject\" ends their access"
	if name.Kind == api.Person { // whose roles would be back at the next review
		return store.Party{}, api.InvalidRequest.Errorf("a person is not enrolled by hand").WithHint(hint)
	}
	p, err := r.PartyNamed(name.Kind, name.Name)
	if !errors.Is(err, store.ErrNotFound) {
		return p, err
	}
	missing := api.NotFound.Errorf("no %s is named %q", name.Kind, name.Name)
	if name.Kind == api.Operator && strings.Contains(name.Name, ":") {
		missing = missing.WithHint(hint)
	}
	return p, missing
}

// amend runs changes to parties in one transaction, and waits for their stops.
func (a *Authority) amend(ctx context.Context, by Requester, dryRun bool, fn func(*amendment) error) (api.Changes, error) {
	right := MayEnrol
	if dryRun {
		right = MayLook
	}
	if _, err := a.trusted(a.Store.Read(ctx)); err != nil {
		return api.Changes{}, err
	}
	var m *amendment
	committed, err := a.changeStops(ctx, by, right, func(tx *store.Tx, _ store.State) (err error) {
		if m, err = a.newAmendment(tx, by); err != nil {
			return err
		}
		if err := fn(m); err != nil {
			return err
		}
		for _, change := range m.changes {
			if err := keepKeysApart(by, change.Party().Kind); err != nil && !dryRun {
				return err
			}
		}
		if err = requireAdmin(tx.Reader); err == nil && dryRun {
			return errDryRun
		}
		return err
	})
	if errors.Is(err, errDryRun) {
		return api.Changes{DryRun: true, Changes: m.changes}, nil
	} else if err != nil {
		return api.Changes{}, err
	}
	// Even with nothing new, an earlier attempt's stops may not have landed.
	verifiers, err := a.landAll(ctx, committed)
	return api.Changes{Changes: m.changes, Verifiers: verifiers}, err
}

func requireAdmin(r store.Reader) error {
	if has, err := r.HasAdmin(); has || err != nil {
		return err
	}
	return api.Conflict.Errorf("that would leave no operator with the role admin").
		WithHint("first add another: mandat operator add NAME --role admin --out FILE")
}
