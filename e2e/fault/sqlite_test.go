//go:build linux

package fault

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/sdk"
)

// On Postgres an authority writes no file, so this one has SQLite.
func TestAuthorityWithAFullDiskAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	tool := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer tool.Close()
	a := e2etest.Serve(t, "--lease", "2s")
	g := a.Gateway("files", "--http", tool.URL)
	lead := a.Lead("lead", "tools: {files/GET: {}}")
	kept, err := lead.Delegate(t.Context(), sdk.Request{Name: "kept"})
	must(t, err)
	victim, err := lead.Delegate(t.Context(), sdk.Request{Name: "victim"})
	must(t, err)
	await := func(call func(string) string, want string) {
		testenv.Eventually(t, want, func() bool { return call(g.URL) == want })
	}
	live, stopped := e2etest.Stubborn(t, kept), e2etest.Stubborn(t, victim)

	fillDisk(t, a.Pid())
	if _, err := lead.Delegate(t.Context(), sdk.Request{}); !api.Unavailable.Is(err) {
		t.Errorf("a delegation: %v", err)
	}
	if _, err := client.Call(t.Context(), a.Client, api.Revoke, api.StopRequest{Target: api.Target{Name: "victim"}}); !api.Unavailable.Is(err) {
		t.Errorf("a stop: %v", err)
	}
	await(live, "unavailable")

	freeDisk(t, a.Pid())
	await(live, e2etest.Admitted)
	a.Revoke("victim")
	a.Kill()
	a.Start()
	await(stopped, api.ReasonRevoked)
	_, err = kept.Delegate(t.Context(), sdk.Request{})
	must(t, err)
}
