package console

import (
	"context"
	"database/sql"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
)

// setCeiling enrols or changes a lead, to hold some tools.
func setCeiling(t testing.TB, admin *client.Client, lead api.Enrolment, tools ...string) {
	lead.Kind, lead.Grant = api.Lead, must(grant.Request{}.WithTools(tools...).MarshalJSON())
	must(client.Call(t.Context(), admin, api.Apply, api.Roster{Parties: []api.Enrolment{lead}}))
}

func TestGaveUpIsAgainstTheParentAsItWas(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		b, base := newBrowser(t), c.URL+api.ConsolePath
		b.signIn(c.link(c.admin, ""))
		boss := api.Enrolment{Name: "boss", DID: c.lead.DID()}
		pods := api.Enrolment{Name: "pods", Workload: &api.Workload{Provider: "corp", Claims: map[string]string{"sub": "pod"}}}
		only := func(name string, tools ...string) sdk.Request { return sdk.Request{Name: name, Tools: tools} }

		setCeiling(t, c.admin, boss, "pay/a", "pay/b", "pay/c")
		setCeiling(t, c.admin, pods, "pay/a", "pay/b")
		whole := must(c.lead.Root(t.Context(), sdk.Request{Name: "whole"}))
		durable := only("durable", "pay/a", "pay/b")
		durable.Resume = "run-1"
		pod := must(sdk.Workload(c.URL, "pods", func(context.Context) (string, error) { return c.tokenOf("pod"), nil }))
		want := map[string][]string{ // what each hop of a chain gave up
			c.id(whole): {""},
			c.id(must(whole.Delegate(t.Context(), durable))):                             {"", "pay/c"},
			c.id(must(c.lead.RootFor(t.Context(), c.tokenOf("ann"), only("", "pay/a")))): {"pay/b, pay/c"},
			c.id(must(pod.Root(t.Context(), only("pod", "pay/a")))):                      {"pay/b", ""},
		}
		check := func(after string) {
			t.Helper()
			for id, hops := range want {
				b.open(base + "/delegations/" + id)
				got := b.textsOf(".gave-up")
				for i := range got {
					_, got[i], _ = strings.Cut(got[i], "tools")
				}
				if !slices.Equal(got, hops) {
					t.Errorf("after %s, %s gave up %q, want %q", after, b.textsOf("h1"), got, hops)
				}
			}
			b.open(base + "?show=all&q=whole")
			if got := b.textsOf(`td[data-label="Gave up"]`); !slices.Equal(got, []string{"nothing"}) {
				t.Errorf("after %s, the tree says %q", after, got)
			}
		}

		setCeiling(t, c.admin, boss, "pay/a", "pay/b", "pay/c", "pay/d")
		setCeiling(t, c.admin, pods, "pay/a", "pay/b", "pay/d")
		want[c.id(must(c.lead.Root(t.Context(), only("later", "pay/a", "pay/b"))))] = []string{"pay/c, pay/d"}
		check("widening")
		b.open(base + "/delegations/" + c.id(whole))
		b.shows("Ceiling when this tree began", "Ceiling now")
		b.shot("hop-widened")

		setCeiling(t, c.admin, boss, "pay/a")
		must(client.Call(t.Context(), c.admin, api.Rekey, api.NewKey{PartyName: api.PartyName{Kind: api.Lead, Name: "boss"}, DID: did.NewKey().DID()}))
		must(client.Call(t.Context(), c.admin, api.Remove, api.PartyName{Kind: api.Lead, Name: "pods"}))
		check("narrowing, a new key and removal")
	})
}

func TestWhatTheReleaseStoredIsFoundAndCompared(t *testing.T) {
	t.Parallel()
	database, secret := testenv.Database(t), filepath.Join(t.TempDir(), "secret")
	must(0, os.WriteFile(secret, []byte(strings.Repeat("0123456789abcdef", 2)), 0o600))
	old := e2etest.Released(t).Serve(t, "--postgres", database, "--secret-file", secret)
	lead := must(sdk.Load(old.AddLead("elder", "tools: [host/a]")))
	must(lead.Root(t.Context(), sdk.Request{Name: "\u00c9mile"}))
	setCeiling(t, old.Client, api.Enrolment{Name: "elder", DID: lead.DID()}, "host/a", "host/b")

	s := newSite(t, func(c *issuer.Config) { c.Postgres, c.Secret, c.DataDir = database, must(os.ReadFile(secret)), old.Dir })
	v, search := s.signIn(s.admin), "?q="+url.QueryEscape("e\u0301MILE")
	hop := v.get(search).says("1 match", "\u00c9mile", "1 tool rule nothing").find(`/console(/delegations/\w+)`)

	t.Log("without the root's entry, nothing says which ceiling it had")
	db := must(sql.Open("pgx", database))
	defer db.Close()
	must(db.ExecContext(t.Context(), `DELETE FROM entries WHERE kind = 'delegation'`))
	v.get(search).says("1 tool rule not known")
	v.get(hop).says("Not known")
}
