package authority

import (
	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

const (
	// maxKeylessDepth leaves room in a token for the holder's link, which spends none.
	maxKeylessDepth = token.MaxLinks - 2
	maxClaims       = 32
)

// settleProof checks what is to prove a lead. One without a key keeps its DID, or
// gets one whose key nobody has.
func (m *amendment) settleProof(p *store.Party, e api.Enrolment) error {
	old, err := m.tx.PartyNamed(api.Lead, e.Name)
	if _, err := store.Found(err); err != nil {
		return err
	}
	ceiling, err := token.ParseGrant(p.Ceiling)
	keepsDID := old.Keyless() && old.DID == p.DID
	switch {
	case err != nil:
		return err
	case !e.Keyless() && keepsDID:
		return api.InvalidRequest.Errorf("nobody has the key of that DID").WithHint("keep the lead's workload or sign_in, or give it a new key")
	case !e.Keyless():
		return nil
	case (e.Workload != nil && e.SignIn) || (p.DID != "" && !keepsDID):
		return api.InvalidRequest.Errorf("a lead is proved by exactly one of a key, a workload and sign-in")
	case e.UsersOnly:
		return api.InvalidRequest.Errorf("users_only is for a lead with a key").WithHint("with sign-in a lead always acts for a user, and a workload never does")
	case ceiling.Depth() > maxKeylessDepth:
		return api.InvalidDetails.Errorf("the depth of a lead without a key is at most %d", maxKeylessDepth)
	}
	if p.DID = old.DID; !old.Keyless() {
		p.DID = did.NewKey().DID().String()
	}
	if e.Workload == nil {
		return nil
	}
	if err := m.checkWorkload(e.Workload, old.Provider); err != nil {
		return err
	}
	claims, err := json.Marshal(e.Workload.Claims, json.Deterministic(true))
	p.Provider, p.Claims = e.Workload.Provider, string(claims)
	return err
}

// checkWorkload lets a lead keep the provider that it had, even if that is gone.
func (m *amendment) checkWorkload(w *api.Workload, had string) error {
	if w.Provider == "" || (w.Provider != had && !m.a.Providers.Has(w.Provider)) {
		return api.InvalidRequest.Errorf("the authority has no provider named %.70q", w.Provider).
			WithHint("list it under providers in the authority's --config file, with its issuer and audience")
	}
	if len(w.Claims) == 0 || len(w.Claims) > maxClaims {
		return api.InvalidRequest.Errorf("a workload needs 1 to %d claims", maxClaims).
			WithHint("with none, every token of the provider would prove the lead; sub is the usual one")
	}
	for name, value := range w.Claims {
		if name == "" || value == "" {
			return api.InvalidRequest.Errorf("a workload's claim needs a name and a value")
		}
		if err := CheckText(api.InvalidRequest, "a claim", name+"="+value, maxNoteBytes); err != nil {
			return err
		}
	}
	return nil
}
