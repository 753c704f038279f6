package frozen

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mandat/mandat/internal/demo/idp"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
)

const (
	providerURL = "https://login.example"
	hubURL      = "https://hub.example"
)

// network stands in for the real one, so that no port gets into a fixture. Tests that use it cannot be parallel.
var network hosts

type hosts struct{ authority atomic.Pointer[site] }

func TestMain(m *testing.M) {
	// Commands copy their transport, so only its dialler can lead them to the authority.
	door := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { network.authority.Load().ServeHTTP(w, r) }))
	defer door.Close()
	dial := func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("tcp", door.Listener.Addr().String())
	}
	http.DefaultTransport, client.Transport = &network, &http.Transport{DialTLSContext: dial}
	for _, variable := range os.Environ() { // commands and the export run in this process
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") || strings.HasPrefix(name, "MANDAT_") && !strings.HasPrefix(name, "MANDAT_TEST_") {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

func (h *hosts) RoundTrip(r *http.Request) (*http.Response, error) {
	switch r.URL.Scheme + "://" + r.URL.Host {
	case issuerURL:
		return h.authority.Load().RoundTrip(r)
	case providerURL:
		return serve(provider(), r), nil
	case hubURL:
		return serve(http.HandlerFunc(hub), r), nil
	}
	return nil, fmt.Errorf("there is no host %s", r.URL.Host)
}

func serve(h http.Handler, sent *http.Request) *http.Response {
	r, w := sent.Clone(sent.Context()), httptest.NewRecorder()
	if r.Host = r.URL.Host; r.Body == nil {
		r.Body = http.NoBody
	}
	h.ServeHTTP(w, r)
	resp := w.Result()
	resp.Request = sent
	return resp
}

var provider = sync.OnceValue(func() *idp.Provider {
	p := idp.New(idp.Config{
		Issuer: providerURL, ClientID: "mandat", ClientSecret: madeUpSecret, RedirectURI: issuerURL + "/sign-in/callback",
		People: []idp.Person{{Sub: "alice", Name: "Alice", Groups: []string{"staff", "legal", "sre"}}},
	})
	p.SignInAs("alice")
	return p
})

// hub is the token endpoint of a linked account's provider.
func hub(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.PostFormValue("code") == "granted":
		api.Write(w, http.StatusOK, map[string]any{"access_token": "hub-first", "refresh_token": "hub-refresh", "token_type": "Bearer", "expires_in": 3600})
	case r.PostFormValue("refresh_token") == "hub-refresh":
		api.Write(w, http.StatusOK, map[string]any{"access_token": "hub-second", "token_type": "Bearer", "expires_in": 3600})
	default:
		api.Write(w, http.StatusBadRequest, map[string]any{"error": "invalid_grant"})
	}
}

// tokenOf returns the provider's token for a person or a workload.
func (s *site) tokenOf(sub string) string {
	now := s.now().Unix()
	return provider().Sign("JWT", map[string]any{
		"iss": providerURL, "aud": "mandat", "sub": sub, "groups": []string{"staff", "legal", "sre"}, "iat": now, "exp": now + 3600,
	})
}
