package authority

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

// partyName is also the form of a verifier's name in a tool's id.
var partyName = lazy.Regexp(`^[a-z0-9][a-z0-9._-]{0,62}$`)

// CheckText refuses what could not be shown faithfully on one line.
func CheckText(code api.Code, field, text string, maxBytes int) error {
	hidden := func(r rune) bool {
		return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
	}
	switch {
	case len(text) > maxBytes:
		return code.Errorf("%s has %d bytes, and the limit is %d", field, len(text), maxBytes)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, hidden):
		return code.Errorf("%s holds a control character, or is not UTF-8", field)
	}
	return nil
}

// checkName refuses a name that "revoke" would take for something else.
func checkName(code api.Code, name string) error {
	if strings.HasPrefix(name, "did:") || api.DelegationID.Matches(name) || api.DecisionID.Matches(name) {
		return code.Errorf("a name must not look like a DID or an id")
	}
	return CheckText(code, "the name", name, maxNameBytes)
}

// intentSeparator shows where a child added to the intent.
const intentSeparator = " > "

// addIntent returns the parent's intent with the child's after it.
func addIntent(parent, child string) string {
	child = strings.Join(strings.Fields(child), " ")
	switch {
	case child == "" || child == parent:
		return parent
	case parent == "" || strings.HasPrefix(child, parent+intentSeparator):
		return child
	}
	return parent + intentSeparator + child
}

// CheckName refuses a name or an intent that a root could not have.
func (ask Ask) CheckName() error { return ask.name(new(token.Delegation)) }

// CheckSubject refuses a user's subject that a stop could not name.
func CheckSubject(subject string) error {
	return CheckText(api.InvalidRequest, "the user's subject", subject, maxNoteBytes)
}
