package frozen

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/cli"
	"github.com/mandat/mandat/internal/test/softkey"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/verify"
)

// Requests for these URLs are served in the process, and reach no network.
const (
	issuerURL = "https://authority.example"
	filesURL  = "https://files.example"
)

// facts is what a folder must still show.
type facts struct {
	Frozen   time.Time `json:"frozen"`
	Recorded string    `json:"recorded"` // a decision in the log
	Spooled  string    `json:"spooled"`  // a decision that only the spool has
	Approval string    `json:"approval"` // a pending request
	Entries  int64     `json:"entries"`  // in the export

	// The rest is from schema 12 on.
	Sent     int64             `json:"sent,omitzero"`     // entries that the collector has
	Cookies  map[string]string `json:"cookies,omitzero"`  // of Alice's browser
	Passkey  softkey.Device    `json:"passkey,omitzero"`  // hers
	Requests []string          `json:"requests,omitzero"` // pending, for her and for her group
	App      app               `json:"app,omitzero"`
}

const (
	durableID = "frozen"
	traceID   = "0af7651916cd43dd8448eb211c80319c"
)

// site is an authority on a folder, with a clock of its own.
type site struct {
	*issuer.Server
	t      *testing.T
	dir    string
	now    func() time.Time
	noShip atomic.Bool
	known  *facts
}

func open(t *testing.T, dir string, now func() time.Time, configure ...func(*issuer.Config)) *site {
	t.Helper()
	config := issuer.Config{URL: issuerURL, DataDir: filepath.Join(dir, "data"), Now: now}
	if exists(dir, "mandat.yaml") {
		config.File, config.PolicyFile = filepath.Join(dir, "mandat.yaml"), filepath.Join(dir, "policy.yaml")
	}
	for _, change := range configure {
		change(&config)
	}
	s := &site{Server: must(issuer.Open(t.Context(), config))(t), t: t, dir: dir, now: now}
	t.Cleanup(func() { _ = s.Close() })
	network.authority.Store(s)
	return s
}

func (s *site) RoundTrip(r *http.Request) (*http.Response, error) {
	if s.noShip.Load() && r.URL.Path == event.Ship.Path {
		return nil, errors.New("held back")
	}
	return serve(s, r), nil
}

func (s *site) path(name string) string        { return filepath.Join(s.dir, name) }
func (s *site) read(name string) []byte        { return must(os.ReadFile(s.path(name)))(s.t) }
func (s *site) write(name string, data []byte) { ok(s.t, os.WriteFile(s.path(name), data, 0o600)) }

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

// ask calls a route as the first operator.
func ask[In, Out any](s *site, route api.Route[In, Out], in In) Out {
	s.t.Helper()
	operator, _ := s.load("data/operator.json")
	return must(client.Call(s.t.Context(), operator, route, in))(s.t)
}

// mandat runs a command as the first operator, in this process since only it can reach the authority.
func (s *site) mandat(args ...string) string {
	s.t.Helper()
	out := must(os.Create(filepath.Join(s.t.TempDir(), "out")))(s.t)
	defer out.Close()
	ownArgs, stdout := os.Args, os.Stdout
	os.Args, os.Stdout = append([]string{"mandat", "--as", s.path("data/operator.json")}, args...), out
	code := cli.Main()
	if os.Args, os.Stdout = ownArgs, stdout; code != 0 {
		s.t.Fatalf("mandat %v ended with %d", args, code)
	}
	return string(must(os.ReadFile(out.Name()))(s.t))
}

// renew returns a new token for the delegation in a credential.
func (s *site) renew(holder string) string {
	s.t.Helper()
	c, own := s.load(holder)
	return must(c.Token(s.t.Context(), url.Values{"grant_type": {"refresh_token"}, "refresh_token": {own.RefreshToken}}))(s.t).AccessToken
}

// expect makes a call with a new token.
func (s *site) expect(v *verify.Verifier, holder, tool, args string, want verify.Reason) verify.Error {
	s.t.Helper()
	got := s.call(v, holder, s.renew(holder), tool, args)
	if got.Reason != want {
		s.t.Fatalf("%s %s %s: got %q (%s), want %q", holder, tool, args, got.Reason, got.Message, want)
	}
	return got
}

func (s *site) has(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Fatalf("no %s in:\n%.5000s", part, text)
		}
	}
}

func (s *site) load(name string) (*client.Client, credential.Credential) {
	own := must(credential.Load(filepath.Join(s.dir, name)))(s.t)
	return must(client.New(own.Issuer, own.Key, client.Options{Transport: s, Now: s.now}))(s.t), own
}

func (s *site) verifier() *verify.Verifier {
	v := must(verify.New(s.t.Context(), verify.Config{Credential: s.path("files.json"), Journal: s.path("journal.jsonl"), Transport: s, Now: s.now}))(s.t)
	s.t.Cleanup(func() { _ = v.Close() })
	return v
}

// call returns the refusal, or for an admitted call only its decision.
func (s *site) call(v *verify.Verifier, holder, token, tool, args string) verify.Error {
	c, _ := s.load(holder)
	r := httptest.NewRequest(http.MethodPost, filesURL+"/call", strings.NewReader(args))
	signed := dpop.Request{Method: r.Method, URL: filesURL + "/call", TokenHash: dpop.Hash([]byte(token))}
	r.Header.Set("Authorization", "DPoP "+token)
	r.Header.Set("DPoP", must(c.Prover.Prove(signed, s.now()))(s.t))
	r.Header.Set("Traceparent", "00-"+traceID+"-b7ad6b7169203331-01")
	caller, err := v.Check(r, verify.Call{Tool: tool, Args: []byte(args)})
	if refusal, refused := errors.AsType[*verify.Error](err); refused {
		return *refusal
	}
	return verify.Error{Decision: caller.Decision}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		ok(t, err)
		return value
	}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
