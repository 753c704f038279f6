package frozen

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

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
}

const durableID = "frozen"

// site is an authority on a folder, with a clock of its own.
type site struct {
	*issuer.Server
	t      *testing.T
	dir    string
	now    func() time.Time
	noShip atomic.Bool
}

func open(t *testing.T, dir string, now func() time.Time, configure ...func(*issuer.Config)) *site {
	t.Helper()
	config := issuer.Config{URL: issuerURL, DataDir: filepath.Join(dir, "data"), Now: now}
	for _, change := range configure {
		change(&config)
	}
	s := &site{Server: must(issuer.Open(t.Context(), config))(t), t: t, dir: dir, now: now}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func (s *site) RoundTrip(r *http.Request) (*http.Response, error) {
	if s.noShip.Load() && r.URL.Path == event.Ship.Path {
		return nil, errors.New("held back")
	}
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	return w.Result(), nil
}

func (s *site) load(name string) (*client.Client, credential.Credential) {
	own := must(credential.Load(filepath.Join(s.dir, name)))(s.t)
	return must(client.New(own.Issuer, own.Key, client.Options{Transport: s, Now: s.now}))(s.t), own
}

func (s *site) verifier() *verify.Verifier {
	v := must(verify.New(s.t.Context(), verify.Config{Credential: filepath.Join(s.dir, "files.json"), Transport: s, Now: s.now}))(s.t)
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
