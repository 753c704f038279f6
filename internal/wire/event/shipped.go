package event

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/wire/api"
)

// Above what a token and a proof can hold.
const (
	maxSubjectBytes = 2 << 10
	maxProofBytes   = 8 << 10
)

// CheckShipped returns nil if the named verifier could have made the decision.
func (d *Decision) CheckShipped(verifier string) error {
	// A clipped text may have grown by its replacement characters.
	long := func(text string) bool { return len(text) > 3*maxTextBytes }
	texts := slices.Concat([]string{d.Agent, d.Lead, d.Tool, d.Tier, d.Reason, d.ArgsHash}, d.Scope)
	switch {
	case d.Verifier != verifier || (d.Tool != "" && !strings.HasPrefix(d.Tool, verifier+"/")):
		return fmt.Errorf("the verifier %q can record decisions only in its own name", verifier)
	case d.Supervision != nil:
		return errors.New("only the authority records supervision")
	case !api.DecisionID.Matches(d.ID) || !api.DelegationID.Matches(d.Delegation) || d.Agent == "" || d.Time.Unix() <= 0:
		return errors.New("it lacks its id, time, delegation or agent")
	case (d.Verdict != Allowed || d.Reason != "" || d.Overrules) && (d.Verdict != Denied || d.Reason == ""):
		return errors.New("it must be allowed, or denied with a reason")
	case slices.ContainsFunc(texts, long) || len(d.Scope) > maxScopes || len(d.Subject) > maxSubjectBytes || len(d.Proof) > maxProofBytes:
		return errors.New("a field is too long")
	case d.Micros < 0 || strings.Contains(d.Agent+d.Subject+d.Tool, "\x00"):
		return errors.New("a field is malformed")
	}
	return nil
}
