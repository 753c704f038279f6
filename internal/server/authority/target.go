package authority

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/revocation"
)

// maxCandidates is how many meanings of an ambiguous name are shown.
const maxCandidates = 8

// target is something that an entry can name.
type target struct {
	kind revocation.Kind
	id   string
	name string
	// audiences is where it could be admitted: see audiencesOf.
	audiences string
	// isClose is set if it is the asker's own.
	isClose bool
	// chainsOnly is set for a subject who is not to be blocked.
	chainsOnly bool
}

// blocks reports whether an operator's stop of the target also refuses it new delegations.
func (t target) blocks() bool {
	return t.kind != revocation.Delegation && t.kind != revocation.SigningKey
}

// Find returns the agent or the delegation that an operator means by a name, a DID or an id.
func (a *Authority) Find(r store.Reader, name string) (kind revocation.Kind, id string, err error) {
	t, err := resolve(r, api.Target{Name: name}, a.liveByName)
	return t.kind, t.id, err
}

// resolve finds what an operator means. A name is looked up by byName.
func resolve(r store.Reader, t api.Target, byName func(store.Reader, string) ([]target, error)) (target, error) {
	name, subject := api.Bare(t.Name), api.Bare(t.Subject)
	if err := CheckText(api.InvalidRequest, "the target", name+subject, maxNoteBytes); err != nil {
		return target{}, err
	}
	switch {
	case t.All && name+subject == "":
		return target{kind: revocation.All}, nil
	case !t.All && name == "" && subject != "":
		return target{kind: revocation.Subject, id: subject}, nil
	case t.All || name == "" || subject != "":
		return target{}, api.InvalidRequest.Errorf("give exactly one of a name, a subject and all")
	case strings.HasPrefix(name, "did:"):
		return agentTarget(r, name)
	case api.DelegationID.Matches(name):
		row, err := r.Delegation(name)
		if errors.Is(err, store.ErrNotFound) {
			err = api.NotFound.Errorf("there is no delegation %s", name).WithHint("\"mandat tree\" lists them")
		}
		return target{kind: revocation.Delegation, id: row.ID, name: row.Name}, err
	}
	candidates, err := byName(r, name)
	switch {
	case err != nil:
		return target{}, err
	case len(candidates) == 0:
		return target{}, api.NotFound.Errorf("no lead or sub-agent is named %q", name).WithHint("\"mandat tree\" lists them")
	case len(candidates) > 1:
		return target{}, errAmbiguous(r, name, candidates)
	}
	return candidates[0], nil
}

// errAmbiguous points out the enrolled, since any sub-agent can take their name.
func errAmbiguous(r store.Reader, name string, candidates []target) error {
	aims, err := describeAims(r, candidates, maxCandidates)
	if err != nil {
		return err
	}
	ids := make([]string, len(aims))
	for i, aim := range aims {
		if ids[i] = aim.Target; aim.Enrolled != "" && aim.Name == name {
			ids[i] += " (the enrolled " + string(aim.Enrolled) + ")"
		} else if aim.For != "" {
			ids[i] += " (for " + aim.For + ")"
		}
	}
	return api.Conflict.Errorf("the name %q is ambiguous", name).
		WithHint("give a DID or a delegation's id instead, such as: %s", strings.Join(ids, " "))
}

// agentTarget accepts a DID that was never seen, so that it can be stopped early.
func agentTarget(r store.Reader, text string) (target, error) {
	if _, err := did.Parse(text); err != nil {
		return target{}, api.InvalidRequest.Errorf("%v", err)
	}
	t := target{kind: revocation.Agent, id: text}
	party, err := r.Party(text)
	enrolled, err := store.Found(err)
	if err != nil || party.Kind == api.Lead {
		t.name = party.Name
		return t, err
	}
	row, err := r.LastHeld(text)
	holds, err := store.Found(err)
	if err == nil && enrolled && !holds {
		err = api.InvalidRequest.Errorf("that is the %s %q, not an agent", party.Kind, party.Name).
			WithHint("\"mandat %s remove\" withdraws its key", party.Kind)
	}
	t.name = row.Name
	return t, err
}

// liveByName returns the lead, the verifier with hops and the live delegations of a
// name, or else the last delegation that had it. A keyless lead's name means no delegation.
func (a *Authority) liveByName(r store.Reader, name string) (candidates []target, err error) {
	lead, err := r.PartyNamed(api.Lead, name)
	if isLead, err := store.Found(err); err != nil {
		return nil, err
	} else if isLead {
		candidates = append(candidates, target{kind: revocation.Agent, id: lead.DID, name: name})
	}
	// A verifier's hops come and go, and can fill the page, so they are not looked for in it.
	verifier, err := verifierWithHops(r, name)
	if err != nil {
		return nil, err
	} else if verifier != "" {
		candidates = append(candidates, target{kind: revocation.Agent, id: verifier, name: name})
	}
	if lead.Keyless() {
		return candidates, nil
	}
	rows, err := r.LiveNamed(name, a.Now().Unix(), [2]string{lead.DID, verifier}, pageSize)
	if err == nil && len(candidates) > 0 {
		rows, err = belowKeys(r, rows)
	}
	if err != nil {
		return nil, err
	}
	// Stamps lag behind stops, and a stop must not wait for them.
	rows = slices.DeleteFunc(rows, a.isStopped)
	if len(rows)+len(candidates) == 0 {
		last, err := r.LastNamed(name)
		if exists, err := store.Found(err); err != nil || !exists {
			return nil, err
		}
		rows = append(rows, last)
	}
	// A sub-agent's name means its key. The name of a root, or of what an agent
	// narrowed for itself, means that delegation alone.
	agents := map[string]bool{}
	for _, row := range rows {
		if broughtKey(row) && !agents[row.Agent] {
			agents[row.Agent] = true
			candidates = append(candidates, target{kind: revocation.Agent, id: row.Agent, name: name})
		}
	}
	for _, row := range rows {
		if !agents[row.Agent] {
			candidates = append(candidates, target{kind: revocation.Delegation, id: row.ID, name: name})
		}
	}
	return candidates, nil
}

// belowKeys keeps the delegations whose lead has a key. In other trees any app or pod
// names itself, which must not get in the way of stopping what is enrolled.
func belowKeys(r store.Reader, rows []store.Delegation) ([]store.Delegation, error) {
	keyless := map[string]bool{}
	for _, row := range rows {
		if _, known := keyless[row.Lead]; !known {
			lead, err := r.Party(row.Lead)
			if _, err := store.Found(err); err != nil {
				return nil, err
			}
			keyless[row.Lead] = lead.Keyless()
		}
	}
	return slices.DeleteFunc(rows, func(row store.Delegation) bool { return keyless[row.Lead] }), nil
}

// verifierWithHops returns the DID of a name's verifier, or "" unless it has held an onward hop.
func verifierWithHops(r store.Reader, name string) (string, error) {
	verifier, err := r.PartyNamed(api.Verifier, name)
	if enrolled, err := store.Found(err); !enrolled {
		return "", err
	}
	last, err := r.LastHeld(verifier.DID)
	if held, err := store.Found(err); !held || last.Name != name {
		return "", err
	}
	return verifier.DID, nil
}

// broughtKey reports whether a delegation is its agent's first in the chain,
// and not a root.
func broughtKey(row store.Delegation) bool {
	return row.Parent != "" && strings.Count(row.Chain, fmt.Sprintf(`"agent":%q`, row.Agent)) == 1
}

// isStopped asks the cache, which may be a moment behind.
func (a *Authority) isStopped(row store.Delegation) bool {
	d, err := chainOf(row)
	return err == nil && errors.Is(a.cache.check(d.Marks(d.Chain.Last().Ends)), stop.ErrRevoked)
}

// blockedByName returns the stopped agents of a name, or else what is live.
func (a *Authority) blockedByName(r store.Reader, name string) (candidates []target, err error) {
	blocks, err := r.BlocksNamed(name, maxCandidates)
	for _, block := range blocks {
		candidates = append(candidates, target{kind: block.Kind, id: block.Target, name: block.Name})
	}
	if err != nil || len(candidates) > 0 {
		return candidates, err
	}
	return a.liveByName(r, name)
}
