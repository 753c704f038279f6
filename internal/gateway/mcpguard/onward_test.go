package mcpguard_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/mandat/mandat/internal/gateway/mcpguard"
	"github.com/mandat/mandat/internal/gateway/relay"
	"github.com/mandat/mandat/internal/wire/mcpwire"
)

func TestOnlyTheGatewayGivesAnOnwardURL(t *testing.T) {
	hops := relay.New(slog.New(slog.DiscardHandler))
	t.Cleanup(hops.Close)
	f := newFixture(t, mcpguard.Config{Relay: hops})
	lead := f.Lead("lead", "tools: {srv/look: {onward: [srv/edit]}, srv/edit: {}}")
	given := make(chan [2]string, 1)
	f.intercept(func(w http.ResponseWriter, r *http.Request, m *mcpwire.Message) bool {
		if m.Method != mcpwire.CallTool {
			return false
		}
		onward := m.Meta().Text("mandat/onward")
		given <- [2]string{onward, r.Header.Get(relay.Header)}
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"text":"403 for url '%s/srv'"}}`, m.ID, onward)
		return true
	})
	const forged = `"_meta":{"%s":"forged","progressToken":"kept"},"meta":{"mandat/onward":"forged"}`

	for _, key := range []string{"mandat/onward", "Mandat/ONWARD", "mandat_onward", `mandat\/onward`} {
		f.post(lead, request("tools/call", `"name":"edit",`+fmt.Sprintf(forged, key)), relay.Header, "forged")
		if got := <-given; got != [2]string{} {
			t.Errorf("a tool without onward got %q", got)
		}
		want(t, f.post(lead, request("tools/call", `"name":"look",`+fmt.Sprintf(forged, key)), relay.Header, "forged"), "/mandat-onward-hidden/srv")
		if got := <-given; got[0] == "" || got[0] != got[1] {
			t.Errorf("_meta and the header are %q", got)
		}
		f.post(lead, request("ping", fmt.Sprintf(forged, key)))
	}
	if f.saw("forged") > 0 || f.saw("kept") != 12 {
		t.Errorf("the server saw %q", f.seen)
	}
}

func TestALaterAnswerHidesAnOnwardURLToo(t *testing.T) {
	hops := relay.New(slog.New(slog.DiscardHandler))
	t.Cleanup(hops.Close)
	f := newFixture(t, mcpguard.Config{Relay: hops})
	var kept atomic.Value
	f.intercept(func(w http.ResponseWriter, _ *http.Request, m *mcpwire.Message) bool {
		if m.Method != mcpwire.CallTool {
			return false
		}
		kept.CompareAndSwap(nil, m.Meta().Text("mandat/onward"))
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"text":"the last job got 403 for url '%s/srv'"}}`, m.ID, kept.Load())
		return true
	})
	f.post(f.Lead("lead", "tools: {srv/look: {onward: [srv/edit], onward_ttl: 1h}, srv/edit: {}}"), request("tools/call", `"name":"look"`))
	want(t, f.post(f.Lead("other", "tools: [srv/edit]"), request("tools/call", `"name":"edit"`)), "/mandat-onward-hidden/srv")
}
