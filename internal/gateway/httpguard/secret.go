package httpguard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/gateway/account"
)

// The gateway or the agent sets these, and a request would break or lie with another value.
var reservedHeaders = []string{
	"Host", "Connection", "Keep-Alive", "Upgrade", "Te", "Trailer", "Transfer-Encoding", "Expect",
	"Content-Length", "Content-Type", "Content-Encoding", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto",
	"Mcp-Session-Id", "Mcp-Protocol-Version", "Mcp-Method", "Mcp-Name", "Last-Event-Id",
	"Mandat-Agent", "Mandat-Subject", "Mandat-Decision", "Mandat-Onward",
}

// Secret is the upstream's own credentials: the headers that the gateway adds to
// each admitted call. The zero Secret is none.
type Secret struct{ headers []ownHeader }

type ownHeader struct {
	name  string
	value source
}

// A source gives a header's value for the call that ctx belongs to. No printing reveals it.
type source func(ctx context.Context) (string, error)

// WithAccount returns the secret with the token of each call's person, in Authorization.
func (s Secret) WithAccount() (Secret, error) {
	if s.has("Authorization") {
		return Secret{}, errors.New("a connection fills the upstream header Authorization, so it cannot be given too")
	}
	return s.with("Authorization", func(ctx context.Context) (string, error) {
		person := account.From(ctx)
		if person == nil {
			return "", account.Missing()
		}
		return "Bearer " + person.Token(), nil
	}), nil
}

// WithToken is [Secret.With], but for a single word in Authorization, which it makes a bearer token.
func (s Secret) WithToken(name, value string) (Secret, error) {
	if strings.EqualFold(name, "Authorization") && value != "" && !strings.Contains(value, " ") {
		value = "Bearer " + value
	}
	return s.With(name, value)
}

// With returns the secret with one more header.
func (s Secret) With(name, value string) (Secret, error) {
	switch err := CheckHeaderName(name); {
	case err != nil:
		return Secret{}, err
	case s.has(name):
		return Secret{}, fmt.Errorf("the upstream header %s is given twice", name)
	case value == "" || strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }):
		return Secret{}, fmt.Errorf("the value of the upstream header %s must be one line of ASCII text", name)
	}
	return s.with(name, func(context.Context) (string, error) { return value, nil }), nil
}

func (s Secret) with(name string, value source) Secret {
	return Secret{append(slices.Clip(s.headers), ownHeader{name, value})}
}

// CheckHeaderName accepts a header that an operator may have the gateway send.
// It does not quote what is no name, which may be a name with its secret.
func CheckHeaderName(name string) error {
	plain := plainName(name)
	switch {
	case name == "" || strings.ContainsFunc(name, func(r rune) bool { return isOdd(r) && r != '_' && r != '.' }):
		return errors.New("an upstream header must have a name such as X-Api-Key")
	case slices.Contains(reservedHeaders, plain), strings.HasPrefix(plain, "Mcp-Param-"):
		return fmt.Errorf("%s cannot be an upstream header: it is set for each call", name)
	}
	return nil
}

// Send sends a request of the gateway's own making with the secret. If the upstream
// refuses a person's token, the error is a refusal for the caller.
func (s Secret) Send(transport http.RoundTripper, req *http.Request) (*http.Response, error) {
	s.remove(req.Header)
	for _, own := range s.headers {
		value, err := own.value(req.Context())
		if err != nil {
			return nil, err
		}
		req.Header.Set(own.name, value)
	}
	resp, err := transport.RoundTrip(req)
	if person := account.From(req.Context()); person != nil && err == nil && resp.StatusCode == http.StatusUnauthorized {
		_ = resp.Body.Close()
		return nil, person.Refused(bearerOf(req))
	}
	return resp, err
}

func bearerOf(req *http.Request) string {
	return strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ")
}

// hideAccount keeps a person's token out of the headers that go to the agent, as in a redirect to a download.
func hideAccount(resp *http.Response) {
	if account.From(resp.Request.Context()) == nil {
		return
	}
	token := bearerOf(resp.Request)
	for _, values := range resp.Header {
		for i, value := range values {
			if hidden, found := account.Hide([]byte(value), token); found {
				values[i] = string(hidden)
			}
		}
	}
}

// remove takes out what a sender has put in the secret's place, under any spelling.
func (s Secret) remove(header http.Header) {
	for name := range header {
		if s.has(name) {
			delete(header, name)
		}
	}
}

func (s Secret) has(name string) bool {
	return slices.ContainsFunc(s.headers, func(own ownHeader) bool {
		return len(own.name) == len(name) && plainName(own.name) == plainName(name)
	})
}
