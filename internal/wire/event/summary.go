package event

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
)

// Summary says in a few words what happened, with the reason or note if there is one.
func (e Event) Summary() (what, detail string) {
	switch {
	case e.Decision != nil:
		return cmp.Or(e.Decision.Tool, strings.Join(append([]string{e.Decision.Verifier}, e.Decision.Scope...), " ")), e.Decision.detail()
	case e.Delegation != nil && e.Delegation.Onward != "":
		return "from " + e.Delegation.Parent, "onward, for the call " + e.Delegation.Onward
	case e.Delegation != nil && e.Delegation.Origin != nil && e.Delegation.Bearer:
		return "from " + e.Delegation.Parent, "a bearer, for " + e.Delegation.Origin.Words()
	case e.Delegation != nil && e.Delegation.Origin != nil:
		return "from " + cmp.Or(e.Delegation.Parent, "its ceiling"), "for " + e.Delegation.Origin.Words()
	case e.Mandate != nil:
		return e.Mandate.Subject + " allowed an app", strings.TrimSpace(e.Mandate.ClientName + " at " + e.Mandate.RedirectURI)
	case e.Delegation != nil:
		return "from " + cmp.Or(e.Delegation.Parent, "its ceiling"), e.Delegation.Intent
	case e.Reissue != nil:
		return e.Reissue.Delegation + " resumed", "by the holder of " + e.Reissue.Under
	case e.Approval != nil:
		return strings.TrimSpace(e.Approval.Step + " " + e.Approval.Tool), strings.Trim(e.Approval.Operator+": "+e.Approval.Note, ": ")
	case e.Passkey != nil:
		return e.Passkey.summary()
	case e.Connection != nil:
		return e.Connection.summary()
	case e.Enrolment != nil:
		return fmt.Sprintf("%s %s", e.Enrolment.Kind, e.Enrolment.Name), describePerson(e.Enrolment)
	case e.Change != nil && e.Change.After != nil:
		return fmt.Sprintf("%s %s changed", e.Change.After.Kind, e.Change.After.Name), describePerson(e.Change.After)
	case e.Change != nil && e.Change.Before != nil:
		return fmt.Sprintf("%s %s removed", e.Change.Before.Kind, e.Change.Before.Name), ""
	case e.Signal != nil:
		return e.Signal.Cause(), e.Signal.outcome()
	case e.Provider != nil:
		return "provider " + e.Provider.Name, e.Provider.detail()
	case e.Stop != nil:
		return strings.TrimSpace(string(e.Stop.Kind) + " " + cmp.Or(e.Stop.Name, e.Stop.Target)), e.Stop.Reason
	case e.Repeat != nil:
		return fmt.Sprintf("stop %d again: %s", e.Repeat.Number, cmp.Or(e.Repeat.Name, e.Repeat.Target, "everything")), e.Repeat.Reason
	case e.Resumption != nil:
		return strings.TrimSpace(string(e.Resumption.Kind) + " " + cmp.Or(e.Resumption.Name, e.Resumption.Target)), ""
	case e.Confirmation != nil:
		return fmt.Sprintf("stop %d is final", e.Confirmation.Stop), fmt.Sprintf("verifier processes: %d", len(e.Confirmation.Verifiers))
	case e.Key != nil:
		return fmt.Sprintf("the %s key is %s", e.Key.Purpose, e.Key.State), ""
	case e.Resealing != nil:
		return "the keys are under a new secret", ""
	case e.Restore != nil:
		return fmt.Sprintf("generation %d begins", e.Restore.Generation), ""
	case e.Removal != nil:
		return "entries from before " + e.Removal.Before.Format(time.RFC3339), ""
	}
	return "", ""
}

func (p *Provider) detail() string {
	var parts []string
	if len(p.Removed) > 0 {
		parts = append(parts, "removed: "+strings.Join(p.Removed, ", "))
	}
	if len(p.Added) > 0 {
		parts = append(parts, "added: "+strings.Join(p.Added, ", "))
	}
	return fmt.Sprintf("%.500s", cmp.Or(strings.Join(parts, "; "), "its permissions are in another order"))
}

// describePerson says who stands behind a subject, which may be opaque, and with what roles.
func describePerson(e *api.Enrolment) string {
	switch {
	case e.Kind != api.Person && e.Kind != api.PersonKey:
		return ""
	case len(e.Roles) == 0:
		return e.Owner + " has no role"
	}
	return e.Owner + " is " + strings.Trim(fmt.Sprint(e.Roles), "[]")
}
