package console

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/verify"
)

func TestAnAttributeHoldsAtTheNextCall(t *testing.T) {
	t.Parallel()
	policy := filepath.Join(t.TempDir(), "policy.yaml")
	must(0, os.WriteFile(policy, []byte(`rules: [{name: poor, when: 'attributes.score < 0.5', verdict: ask}]`), 0o600))
	everywhere(t, func(t *testing.T, c *company) {
		set := func(by *client.Client, attributes api.Attributes) error {
			_, err := client.Call(t.Context(), by, api.Apply, api.Roster{Attributes: map[string]api.Attributes{"boss": attributes}})
			return err
		}
		score := func(value string) api.Attributes { return api.Attributes{"score": []byte(value)} }
		agent := c.agentFor("ann", "helper")
		for _, step := range []struct {
			score string
			want  verify.Reason
		}{{"1", ""}, {"null", verify.ReasonPolicy}, {"0.75", ""}, {"0.25", verify.ReasonApproval}} {
			must(0, set(c.admin, score(step.score)))
			for range 2 { // one for each replica
				c.expect(agent, "list", `{}`, step.want)
			}
		}

		own := must(client.New(c.URL, must(credential.Parse(c.lead.Credential())).Key, client.Options{}))
		for _, by := range []*client.Client{own, c.operator("pat", api.Approver)} {
			if err := set(by, score("1")); !api.AccessDenied.Is(err) {
				t.Errorf("%s set an attribute: %v", by.Key.DID(), err)
			}
		}
		many := api.Attributes{}
		for i := range 32 {
			many[fmt.Sprint("a", i)] = []byte("true")
		}
		if set(c.admin, many) == nil || set(c.admin, score(`"`+strings.Repeat("a", 257)+`"`)) == nil {
			t.Error("a limit was passed")
		}

		refusal := c.call(agent, "list", `{}`)
		if refusal.URL != c.URL+"/console/approvals/"+refusal.Approval || !strings.Contains(refusal.Hint, " "+refusal.URL+" ") {
			t.Errorf("the refusal has no link: %#v", refusal)
		}
		admin := c.signIn(c.admin)
		admin.open(refusal.URL).says("pay/list")
		admin.get("/delegations/" + c.id(agent)).says("score=0.25")
		c.person("ann").get("/delegations/" + c.id(agent)).says("helper").lacks("score=")
	}, func(c *issuer.Config) { c.PolicyFile = policy })
}
