package provider_test

import (
	"cmp"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/demo/idp"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
)

const discoveryPath = "/.well-known/openid-configuration"

var otherSigner = sync.OnceValue(func() *idp.Provider { return idp.New(idp.Config{}) })

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func writeCA(t *testing.T, dir string, server *httptest.Server) string {
	return write(t, dir, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
}

// wantVerified wants a token to pass, or with a cause to be unavailable for it.
func (w *world) wantVerified(t *testing.T, token, cause string) {
	t.Helper()
	_, err := w.Verify(t.Context(), token)
	if cause == "" && err != nil || cause != "" && (!api.Unavailable.Is(err) || !strings.Contains(w.log.String(), cause)) {
		t.Errorf("got %v, want %q; the log has: %s", err, cause, &w.log)
	}
}

func TestAPrivateProviderThatNeedsALogin(t *testing.T) {
	var login atomic.Value
	login.Store("first-secret")
	server := serve(t, httptest.NewTLSServer, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer "+login.Load().(string):
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == discoveryPath:
			fmt.Fprintf(w, `{"issuer":"https://%s","jwks_uri":"https://%[1]s/jwks"}`, r.Host)
		default:
			signer().ServeHTTP(w, r)
		}
	}))
	dir, token := t.TempDir(), sign(signer(), "", server.URL, "")
	ca := writeCA(t, dir, server)
	write(t, dir, "token", "\ufefffirst-secret\r\n")
	settings := fmt.Sprintf("issuer: %q", server.URL)

	newWorld(t, settings, provider.Options{}).wantVerified(t, token, "certificate")
	newWorld(t, settings, provider.Options{CAFile: ca}).wantVerified(t, token, "discovery_token_file")
	newWorld(t, settings+", discovery_token_file: token", provider.Options{Dir: dir, CAFile: ca}).wantVerified(t, token, "")
	w := newWorld(t, settings+", discovery_token_file: token, ca: ca.pem", provider.Options{Dir: dir})
	w.wantVerified(t, token, "")
	if _, err := w.Client().Get(server.URL); err == nil {
		t.Error("one provider's CA is trusted for everything")
	}

	login.Store("second-secret")
	w.now = w.now.Add(6 * time.Minute)
	w.wantVerified(t, token, "HTTP 401")
	write(t, dir, "token", "second-secret")
	w.wantVerified(t, token, "")
	if strings.Contains(w.log.String(), "secret") {
		t.Errorf("the log has the token: %s", &w.log)
	}
}

func TestWhereAProviderMayLead(t *testing.T) {
	var loginsElsewhere atomic.Int32
	elsewhere := serve(t, httptest.NewTLSServer, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		loginsElsewhere.Add(int32(len(r.Header.Values("Authorization"))))
		signer().ServeHTTP(w, r)
	}))
	for _, c := range []struct{ keys, redirect, login, cause string }{
		{keys: elsewhere.URL + "/jwks"},
		{redirect: elsewhere.URL + "/jwks", login: ", discovery_token_file: token"},
		{keys: strings.Replace(elsewhere.URL, "https", "ftp", 1), cause: "not https"},
		{redirect: strings.Replace(elsewhere.URL, "https", "ftp", 1), cause: "leaves https"},
		{redirect: "/again", cause: "too many"},
	} {
		server := serve(t, httptest.NewTLSServer, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != discoveryPath {
				http.Redirect(w, r, c.redirect, http.StatusFound)
				return
			}
			fmt.Fprintf(w, `{"issuer":"https://%s","jwks_uri":%q}`, r.Host, cmp.Or(c.keys, "https://"+r.Host+"/moved"))
		}))
		dir := t.TempDir()
		write(t, dir, "token", "secret")
		w := newWorld(t, fmt.Sprintf("issuer: %q%s", server.URL, c.login), provider.Options{Dir: dir, CAFile: writeCA(t, dir, server)})
		w.wantVerified(t, sign(signer(), "", server.URL, ""), c.cause)
		if resp, err := w.Client().Get(server.URL); err != nil || resp.StatusCode != http.StatusFound {
			t.Errorf("the shared client followed a redirect, or failed: %v", err)
		}
	}
	if loginsElsewhere.Load() > 0 {
		t.Error("the login followed a redirect to another host")
	}
}

func TestForgedTokensDoNotHammerTheProvider(t *testing.T) {
	var requests atomic.Int32
	var keys atomic.Pointer[idp.Provider] // nil while it is down
	server := serve(t, httptest.NewServer, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch requests.Add(1); {
		case keys.Load() == nil:
			w.WriteHeader(http.StatusBadGateway)
		case r.URL.Path == discoveryPath:
			fmt.Fprintf(w, `{"issuer":"http://%s","jwks_uri":"http://%[1]s/jwks"}`, r.Host)
		default:
			keys.Load().ServeHTTP(w, r)
		}
	}))
	w := newWorld(t, fmt.Sprintf("issuer: %q", server.URL), provider.Options{})
	good, other := sign(signer(), "", server.URL, ""), sign(otherSigner(), "", server.URL, "")
	flood := func(want api.Code) {
		t.Helper()
		requests.Store(0)
		var senders sync.WaitGroup
		for range 4 {
			senders.Go(func() {
				for range 100 {
					if _, err := w.Verify(t.Context(), other); !want.Is(err) {
						t.Errorf("got %v, want %v", err, want)
						return
					}
				}
			})
		}
		if senders.Wait(); requests.Load() > 10 {
			t.Errorf("400 tokens made %d requests", requests.Load())
		}
	}

	// go-oidc hands out a fetch's result for a moment after it ends, which the jump of the clock does not outlast.
	soonVerified := func(token string) {
		t.Helper()
		w.now = w.now.Add(5 * time.Second)
		testenv.Eventually(t, "the new key is fetched", func() bool { _, err := w.Verify(t.Context(), token); return err == nil })
	}

	flood(api.Unavailable)
	keys.Store(signer())
	soonVerified(good)
	flood(api.InvalidRequest)
	w.wantVerified(t, good, "")

	keys.Store(otherSigner())
	soonVerified(other)
}
