package issuer_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/issuer"
)

const publicURL = "https://corp.example/mandat"

func openServer(t *testing.T, dir string) *issuer.Server {
	t.Helper()
	s, err := issuer.Open(t.Context(), issuer.Config{URL: publicURL + "/", DataDir: dir})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func wantReply(t *testing.T, s *issuer.Server, r *http.Request, status int, text string) string {
	t.Helper()
	w := httptest.NewRecorder()
	if s.ServeHTTP(w, r); w.Code != status || !strings.Contains(w.Body.String(), text) {
		t.Errorf("%s: got %d %.200s, want %d with %q", r.URL, w.Code, w.Body, status, text)
	}
	return w.Body.String()
}

func getRequest(path string) *http.Request { return httptest.NewRequest(http.MethodGet, path, nil) }

func TestRoutesBelowAPath(t *testing.T) {
	s := openServer(t, t.TempDir())
	for _, path := range []string{api.MetadataPath, api.MetadataPath + "/mandat", "/mandat" + api.MetadataPath} {
		wantReply(t, s, getRequest(path), 200, `"token_endpoint":"`+publicURL+`/token"`)
	}
	for _, path := range []string{api.AuthZENPath, api.AuthZENPath + "/mandat", "/mandat" + api.AuthZENPath} {
		wantReply(t, s, getRequest(path), 200, `"policy_decision_point":"`+publicURL+`"`)
	}
	wantReply(t, s, getRequest("/mandat/readyz"), 200, "ready")
	wantReply(t, s, getRequest("/authorize"), 400, "unsupported_response_type")
	wantReply(t, s, getRequest("/token"), 405, "invalid_request")
	wantReply(t, s, getRequest("/no/such/route"), 404, "not_found")
}

func TestEvery401HasAChallenge(t *testing.T) {
	s := openServer(t, t.TempDir())
	proof, _ := dpop.NewProver(did.NewKey()).Prove(dpop.Request{Method: "POST", URL: publicURL + api.TokenPath}, time.Now())
	for _, c := range []struct{ path, header, value, challenge string }{
		{api.TokenPath, "Dpop", proof, `DPoP error="invalid_client", `},
		{api.EvaluationPath, "Accept", "*/*", `DPoP `},
		{api.EvaluationPath, "Authorization", "DPoP junk", `DPoP error="invalid_token", `},
	} {
		r, w := httptest.NewRequest(http.MethodPost, c.path, strings.NewReader("grant_type=client_credentials")), httptest.NewRecorder()
		r.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, c.header: {c.value}}
		if s.ServeHTTP(w, r); w.Code != 401 || w.Header().Get("WWW-Authenticate") != c.challenge+`algs="EdDSA Ed25519"` {
			t.Errorf("%s with %s: got %d %v", c.path, c.header, w.Code, w.Header())
		}
	}
}

func TestOperatorRequests(t *testing.T) {
	dir := t.TempDir()
	s := openServer(t, dir)
	admin, err := credential.Load(filepath.Join(dir, "operator.json"))
	if err != nil {
		t.Fatal(err)
	}
	prove := func(key did.Key, path, bodyHash string) string {
		proof, _ := dpop.NewProver(key).Prove(dpop.Request{Method: "POST", URL: publicURL + path, BodyHash: bodyHash}, time.Now())
		return proof
	}
	post := func(path, body, proof string) *http.Request {
		r := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
		r.Header = http.Header{"Content-Type": {"application/json"}, "Dpop": {proof}}
		return r
	}
	revoke, all := api.Revoke.Path, `{"all":true}`
	for _, c := range []struct {
		path, body string
		status     int
		text       string
	}{
		{revoke, ``, 400, "JSON"},
		{revoke, `null`, 400, "exactly one"},
		{revoke, `{"all":true,"name":"a"}`, 400, "exactly one"},
		{revoke, `{"all":true,"dryrun":true}`, 400, "unknown field"},
		{revoke, `{"all":false,"all":true}`, 400, "duplicate"},
		{revoke, `{"name":"a\u0000"}`, 400, "control"},
		{revoke, `{"name":"did:key:z"}`, 400, "invalid_request"},
		{revoke, `{"reason":"` + strings.Repeat("x", 4<<20) + `"}`, 413, "bytes"},
		{api.Halted.Path, `{"number":18446744073709551615}`, 404, "no stop"},
		{api.Halted.Path, `{"number":-1}`, 400, "wrong type"},
		{api.Inspect.Path, `{"name":"` + did.NewKey().DID().String() + `"}`, 404, "no delegation"},
		{api.Enrol.Path, `{"kind":"lead","name":"a","grant":null,"did":"` + did.NewKey().DID().String() + `"}`, 400, "invalid_"},
		{api.Sync.Path, `{"instance":"i","nonce":"n"}`, 401, "verifier"},
	} {
		wantReply(t, s, post(c.path, c.body, prove(admin.Key, c.path, dpop.Hash([]byte(c.body)))), c.status, c.text)
	}
	hash := dpop.Hash([]byte(all))
	wantReply(t, s, post(revoke, all, prove(admin.Key, revoke, "")), 400, "bh")
	wantReply(t, s, post(revoke, all, prove(admin.Key, api.Resume.Path, hash)), 400, "htu")
	wantReply(t, s, post(revoke, all, prove(did.NewKey(), revoke, hash)), 403, "access_denied")
	for _, path := range []string{revoke, api.Sync.Path, api.Supervise.Path, api.RequestPlan.Path, event.Ship.Path} {
		long := post(path, "", prove(did.NewKey(), path, hash))
		long.ContentLength, long.Body = 1<<20, io.NopCloser(iotest.ErrReader(io.ErrNoProgress)) // which must stay unread
		wantReply(t, s, long, 403, "access_denied")
	}

	proof := prove(admin.Key, revoke, hash)
	wantReply(t, s, post(revoke, all, proof), 200, `"number":1,`) // so nothing above added an entry
	wantReply(t, s, post(revoke, all, proof), 400, "used before")
	wantReply(t, openServer(t, dir), post(revoke, all, proof), 400, "used before")
}

func TestDataFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "data")
	first := openServer(t, dir)
	keys := wantReply(t, first, getRequest(api.KeysPath), 200, "Ed25519")
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if info, err := file.Info(); err == nil && !info.IsDir() && info.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v", file.Name(), info.Mode())
		}
	}
	_ = first.Close()
	wantReply(t, openServer(t, dir), getRequest(api.KeysPath), 200, keys)

	if err := os.Remove(filepath.Join(dir, "secret")); err != nil {
		t.Fatal(err)
	}
	for text, config := range map[string]issuer.Config{
		"put it back":   {URL: publicURL, DataDir: dir},
		"does not open": {URL: publicURL, DataDir: dir, Secret: []byte(strings.Repeat("x", 32))},
		"URL":           {URL: "corp.example", DataDir: dir},
		"lease":         {URL: publicURL, DataDir: dir, Lease: time.Hour},
		"negative":      {URL: publicURL, DataDir: dir, MaxDelegations: -1},
	} {
		if _, err := issuer.Open(t.Context(), config); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
}
