package authority_test

import (
	"testing"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/api"
	"github.com/mandat/mandat/internal/client"
	"github.com/mandat/mandat/internal/credential"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/sdk/mandattest"
)

func TestRegrantStopsOnlyWhatExceedsIt(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server, ctx := mandattest.New(t), t.Context()
	path := server.AddLead("lead", "tools: [host/Read, host/Write]")
	lead, err := sdk.Load(path)
	check(err)
	wide, err := lead.Delegate(ctx, sdk.Request{})
	check(err)
	narrow, err := lead.Root(ctx, sdk.Request{Tools: []string{"host/Read"}})
	check(err)
	regrant := func(as string) (api.RegrantReply, error) {
		own, err := credential.Load(as)
		check(err)
		c, err := client.New(own.Issuer, own.Key, client.Options{})
		check(err)
		return client.Call(ctx, c, api.Regrant, api.RegrantRequest{Lead: lead.DID(), Grant: []byte(`{"tools":["host/Read","host/Grep"]}`)})
	}
	if _, err := regrant(path); !api.AccessDenied.Is(err) {
		t.Fatalf("a lead changed its own grant: %v", err)
	}
	for _, want := range []int{1, 0} {
		if reply, err := regrant(server.Operator); err != nil || len(reply.Stopped) != want {
			t.Fatalf("got %+v, %v; want %d stopped", reply, err, want)
		}
	}
	fresh, err := lead.Root(ctx, sdk.Request{})
	check(err)
	for _, c := range []struct {
		agent   *sdk.Agent
		tool    string
		allowed bool
	}{{wide, "Read", false}, {narrow, "Read", true}, {fresh, "Grep", true}, {fresh, "Write", false}} {
		if _, err := c.agent.Check(ctx, sdk.Call{Tool: c.tool, Tier: grant.Read}); (err == nil) != c.allowed {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
