package exchange_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/api"
)

// A malformed grant shows whether it was parsed: then that is the refusal.
func TestNoGrantIsParsedForWhoHasNothingToNarrow(t *testing.T) {
	e := newEndpoint(t)
	malformed := details(`"tools":{"files/sh":{"args":{"line":{"command":["(("]}}}}`)
	root, stranger := e.root(), did.NewKey()
	child, stopped := e.delegate(root), e.delegate(root)
	e.Revoke(stopped.Delegation)

	e.root(malformed).is(t, "invalid_authorization_details", "command")
	e.delegate(child, malformed).is(t, "invalid_authorization_details", "command")

	for _, key := range []did.Key{stranger, child.key, e.files} {
		e.ask(key, rootForm, malformed).is(t, "invalid_client", "not an enrolled lead")
	}
	e.delegate(holder{root.answer, stranger}, malformed).is(t, "invalid_request", "another key")
	e.delegate(holder{root.answer, stranger}, malformed, "subject_token=junk").is(t, "invalid_request", "subject_token")
	e.delegate(stopped, malformed).is(t, "invalid_request", "revoked")
	e.refresh(holder{root.answer, stranger}, malformed).is(t, "invalid_authorization_details", "a refresh narrows only")
}

func TestOnlyAKnownKeySendsALongForm(t *testing.T) {
	e := newEndpoint(t)
	padding := "padding=" + strings.Repeat("x", 100<<10)
	e.delegate(e.delegate(e.root(padding), padding), padding).is(t, "", "")
	e.ask(did.NewKey(), rootForm, padding).is(t, "invalid_request", "over 32768 bytes")

	// Without a proof, the sender is not known until the form is read.
	revoke := func(token string) answer {
		return e.send(api.RevocationPath, formType, url.Values{
			"token": {token}, "client_assertion": {e.statement(e.lead, "JWT", nil)},
			"client_assertion_type": {"urn:ietf:params:oauth:client-assertion-type:jwt-bearer"},
		}.Encode())
	}
	revoke(strings.Repeat("x", 64<<10)).is(t, "", "")
	revoke(padding).is(t, "invalid_request", "is over")
}
