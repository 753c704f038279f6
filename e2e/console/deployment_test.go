package console

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/issuer"
)

// everywhere runs a test on SQLite, and on Postgres with two replicas that take requests
// in turn. The authority is at localhost, since a passkey needs a name.
func everywhere(t *testing.T, test func(*testing.T, *company), configure ...func(*issuer.Config)) {
	t.Run("SQLite", func(t *testing.T) {
		t.Parallel()
		test(t, companyAt(t, func(c *issuer.Config) { c.URL = named(c.URL) }, configure))
	})
	t.Run("Postgres", func(t *testing.T) {
		t.Parallel()
		var first *httputil.ReverseProxy
		var second atomic.Pointer[issuer.Server]
		var turn atomic.Int64
		front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if replica := second.Load(); replica != nil && turn.Add(1)%2 == 0 {
				replica.ServeHTTP(w, r)
			} else {
				first.ServeHTTP(w, r)
			}
		}))
		database := testenv.Database(t)
		t.Cleanup(func() { // after the verifiers, which still need the authority to close
			front.CloseClientConnections()
			front.Close()
			if replica := second.Load(); replica != nil {
				must(0, replica.Close())
			}
		})
		c := companyAt(t, func(c *issuer.Config) {
			first = httputil.NewSingleHostReverseProxy(must(url.Parse(c.URL)))
			first.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
			front.Start()
			c.URL, c.Postgres, c.Secret = named(front.URL), database, []byte(strings.Repeat("s", 32))
		}, configure)
		second.Store(must(issuer.Open(t.Context(), c.config)))
		test(t, c)
	})
}

func named(address string) string { return strings.Replace(address, "127.0.0.1", "localhost", 1) }
