package client

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/api"
)

func TestHedging(t *testing.T) {
	// A replica answers with its name after a time, or fails if it has none.
	type replica struct {
		name  string
		after time.Duration
	}
	const slow, frozen = firstHedge * 3 / 2, time.Hour
	for name, c := range map[string]struct {
		grantType string
		replicas  []replica // in the order in which they get the request
		want      string
	}{
		"a frozen replica is passed over": {api.GrantRefreshToken, []replica{{"a", frozen}, {"b", 0}}, "b"},
		"a slow one is still heard":       {api.GrantRefreshToken, []replica{{"a", slow}, {"b", frozen}}, "a"},
		"and outlasts a copy's failure":   {api.GrantRefreshToken, []replica{{"a", slow}, {"", 0}}, "a"},
		"an exchange is sent once":        {api.GrantTokenExchange, []replica{{"a", slow}, {"b", 0}}, "a"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var asked atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				to := c.replicas[min(int(asked.Add(1)), len(c.replicas))-1]
				if Sleep(r.Context(), to.after) && to.name != "" {
					api.Write(w, http.StatusOK, api.TokenReply{Delegation: to.name})
				} else {
					w.WriteHeader(http.StatusBadGateway)
				}
			}))
			defer server.Close()
			client, err := New(server.URL, did.NewKey(), Options{})
			if err != nil {
				t.Fatal(err)
			}
			if reply, err := client.Token(t.Context(), url.Values{"grant_type": {c.grantType}}); err != nil || reply.Delegation != c.want {
				t.Errorf("want the answer of %s, got %q: %v", c.want, reply.Delegation, err)
			}
		})
	}
}
