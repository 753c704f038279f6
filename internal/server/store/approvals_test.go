package store

import (
	"errors"
	"testing"

	"github.com/mandat/mandat/internal/wire/api"
)

func testVotersClaims(t *testing.T, open opener) {
	s, kept := open.must(t), map[string]bool{"open": true, "standing": true, "used": false, "idle": false}
	noError(t, s.Exclusive(t.Context(), func(tx *Tx) (err error) {
		for name := range kept {
			err = errors.Join(err, tx.PutLastClaims(Vouched{Subject: name, CreatedMS: 1}), tx.AddParty(Party{DID: "did:" + name, Kind: api.Person, Name: name}))
		}
		legal := ApprovalTerms{Demands: []api.Quorum{{Approvals: 2, Approvers: []string{"group:legal"}}}}
		for name, state := range map[string]api.ApprovalState{"open": api.Pending, "used": api.Used} {
			a := Approval{ID: name, State: state, ApprovedBy: "did:other did:" + name, ApprovalTerms: legal}
			err = errors.Join(err, tx.AddApproval(a, nil), tx.PutApproval(a))
		}
		return errors.Join(err, tx.AddStanding(Standing{ID: "s", Operator: "did:standing"}), tx.ForgetPersons(2, 2))
	}))
	for name, want := range kept {
		if _, err := s.Read(t.Context()).Person(name); (err == nil) != want {
			t.Errorf("the claims of %q: %v", name, err)
		}
	}
}
