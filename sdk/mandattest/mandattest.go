// Package mandattest runs a real authority on loopback for the tests of agents
// and tool servers. Everything it starts ends with the test.
package mandattest

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

// Authority is a running authority. Its methods fail the test on an error.
type Authority struct {
	URL string
	// Operator is the path of the admin's credential.
	Operator string

	t        testing.TB
	config   issuer.Config
	operator *client.Client
}

// New starts an authority with SQLite in a temporary folder. Each configure
// function may change its settings first.
func New(t testing.TB, configure ...func(*issuer.Config)) *Authority {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	config := issuer.Config{URL: "http://" + listener.Addr().String(), DataDir: t.TempDir(), Logger: logger(t)}
	for _, change := range configure {
		change(&config)
	}
	server, err := issuer.Open(t.Context(), config)
	if err != nil {
		must(t, errors.Join(err, listener.Close()))
	}
	// Verifiers are closed first, and still need the authority for that.
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx, listener) }()
	t.Cleanup(func() {
		stop()
		must(t, errors.Join(<-served, server.Close()))
	})

	a := &Authority{URL: server.URL(), Operator: filepath.Join(config.DataDir, "operator.json"), t: t, config: config}
	own, err := credential.Load(a.Operator)
	must(t, err)
	a.operator, err = client.New(own.Issuer, own.Key, client.Options{Now: config.Now})
	must(t, err)
	return a
}

// AddLead enrols a lead with a grant in YAML or JSON, and returns the path of
// its credential. The verifiers that the grant names must be enrolled first.
func (a *Authority) AddLead(name, ceiling string) string {
	a.t.Helper()
	request, err := grant.Parse([]byte(ceiling))
	must(a.t, err)
	encoded, err := request.MarshalJSON()
	must(a.t, err)
	return a.enrol(api.Enrolment{Kind: api.Lead, Name: name, Grant: encoded})
}

// Lead is [Authority.AddLead], and loads the credential.
func (a *Authority) Lead(name, ceiling string) *sdk.Agent {
	a.t.Helper()
	lead, err := sdk.Load(a.AddLead(name, ceiling))
	must(a.t, err)
	return lead
}

// AddVerifier enrols a verifier at a URL, and returns the path of its credential.
func (a *Authority) AddVerifier(name, audience string) string {
	a.t.Helper()
	return a.enrol(api.Enrolment{Kind: api.Verifier, Name: name, Audience: audience})
}

// Tool starts a server with the handler that build returns, enrolled as a
// verifier of that name, and returns its URL.
func (a *Authority) Tool(name string, build func(*verify.Verifier) http.Handler, configure ...func(*verify.Config)) string {
	a.t.Helper()
	server := httptest.NewUnstartedServer(nil)
	a.t.Cleanup(server.Close)
	url := "http://" + server.Listener.Addr().String()
	config := verify.Config{Credential: a.AddVerifier(name, url), Stream: a.config.Stream, Logger: logger(a.t), Now: a.config.Now}
	for _, change := range configure {
		change(&config)
	}
	v, err := verify.New(a.t.Context(), config)
	must(a.t, err)
	a.t.Cleanup(func() {
		if err := v.Close(); err != nil { // the test may have cut it off
			a.t.Log(err)
		}
	})
	server.Config.Handler = build(v)
	server.Start()
	return url
}

// Revoke stops a name, a DID or a delegation, and returns once that is final.
func (a *Authority) Revoke(target string) {
	a.t.Helper()
	_, err := client.Call(a.t.Context(), a.operator, api.Revoke, api.StopRequest{Target: api.Target{Name: target}})
	must(a.t, err)
}

func (a *Authority) enrol(e api.Enrolment) string {
	a.t.Helper()
	own := credential.Credential{Issuer: a.URL, Key: did.NewKey()}
	e.DID = own.Key.DID()
	_, err := client.Call(a.t.Context(), a.operator, api.Enrol, e)
	must(a.t, err)
	path := filepath.Join(a.t.TempDir(), e.Name+".json")
	must(a.t, own.Save(path))
	return path
}

func logger(t testing.TB) *slog.Logger {
	return slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
