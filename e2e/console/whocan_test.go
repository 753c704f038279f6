package console

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
)

const whoCanPermissions = `
    leads: [boss, elsewhere]
    permissions:
      - {group: staff, grant: {tools: ["pay/*"]}}
      - {group: readers, grant: {audience: ["HTTPS://Reports.example:443/"], tools: [reports/read]}}
      - {group: interns, grant: {tools: [pay/list]}}
      - {scope: own, grant: {tools: {pay/send: {args: {from: {equals: "${user.email}"}, amount: {max: "${user.limit}"}}}}}}
`

func TestWhoCan(t *testing.T) {
	t.Parallel()
	policy := filepath.Join(t.TempDir(), "policy.yaml")
	must(0, os.WriteFile(policy, []byte(`{leads: [clerk], rules: [{name: late, when: 'now.getHours() > 23', verdict: deny}]}`), 0o600))
	everywhere(t, func(t *testing.T, c *company) {
		asking := func(name, request string) sdk.Request {
			return sdk.Request{Name: name, Grant: must(grant.Parse([]byte(request)))}
		}
		c.AddVerifier("reports", "https://reports.example")
		clerk := c.Lead("clerk", `
tier: write
tools:
  reports/settle: {onward: [pay/send]}
  pay/*: {}
  pay/s*: {approvers: [group:finance], cases: [{args: {amount: {max: 10}}}, {args: {amount: {}}, approvals: 2}]}`)
		c.Lead("withheld", `tools: {pay/*: {}, pay/send: {cases: []}}`)
		c.Lead("elsewhere", `{audience: [reports], tools: [pay/send, reports/read]}`)
		c.delegate(c.Lead("halted", `tools: [pay/send]`), "gone")
		c.Revoke("halted")
		must(clerk.Root(t.Context(), sdk.Request{Name: "filer"}))
		must(clerk.Root(t.Context(), asking("lister", `tools: [pay/list]`)))
		anns := c.agentFor("ann", "errands"+markup)
		c.fanOut(anns, "kid", 55)
		for _, user := range []string{"bob", "u1", "u2", "u3", "u4", "u5"} {
			c.agentFor(user, "errands-"+user)
		}
		for limit := range 21 {
			must(anns.Delegate(t.Context(), asking("capped", fmt.Sprintf(`tools: {pay/send: {args: {amount: {max: %d}}}}`, limit+1))))
		}
		must(client.Call(t.Context(), c.admin, api.Answer, api.ApprovalAnswer{
			ID: c.call(anns, "send", `{"amount":5}`).Approval, Approve: true,
			Always: &api.Always{Seconds: 3600, SubjectOnly: true, Limit: []byte(`{"tools":{"pay/send":{"args":{"amount":{"max":77}}}}}`)},
		}))

		t.Log("small pages of the route add up to the whole")
		ask := func(q api.WhoCanQuery) api.WhoCanReply {
			q.Tool = " pay/send "
			return must(client.Call(t.Context(), c.admin, api.WhoCan, q))
		}
		whole := ask(api.WhoCanQuery{})
		var paged []api.ChainGroup
		for q := (api.WhoCanQuery{List: api.ListChains, Limit: 7}); ; {
			page := ask(q).Chains
			if paged, q.After = append(paged, page.Items...), page.Next; page.Next == "" {
				break
			}
		}
		if len(paged) != 23 || whole.Chains.Count != 62+21+1 || fmt.Sprint(paged) != fmt.Sprint(whole.Chains.Items) {
			t.Fatalf("%d delegations in %d groups, and %d by pages", whole.Chains.Count, len(whole.Chains.Items), len(paged))
		}
		if critical := ask(api.WhoCanQuery{Tier: grant.Critical}); critical.Leads.Count != 2 || critical.Chains.Count != 62+21 {
			t.Errorf("a critical tool is held by %+v", critical.Leads)
		}
		if auditors := must(client.Call(t.Context(), c.operator("audit", api.Auditor), api.WhoCan, api.WhoCanQuery{Tool: "pay/send"})); auditors.Standing.Count != 1 {
			t.Errorf("an auditor finds the standing approvals %+v", auditors.Standing)
		}
		if reads := must(client.Call(t.Context(), c.admin, api.WhoCan, api.WhoCanQuery{Tool: "reports/read"})); reads.Permissions.Count != 1 {
			t.Errorf("an audience in another spelling gives %+v", reads.Permissions)
		}
		large := slices.MaxFunc(paged, func(x, y api.ChainGroup) int { return x.Count - y.Count })

		t.Log("the command")
		mandat := func(args ...string) string {
			out, _ := e2etest.Command(t, append([]string{"who-can", "--as", c.Operator}, args...)...).CombinedOutput()
			return string(out)
		}
		text := mandat("pay/send")
		for output, wants := range map[string][]string{
			text: {
				"leads: 3", "boss, for itself and users of corp", "a charge of amount to the budget usd", "halted (stopped)", "held as pay/s*", "2 approvals", "finance",
				"tier is at most write", "also called onward by reports/settle", "policy may still refuse", "permissions: 2", `in the group "staff"`,
				`from: exactly "${user.email}"`, "amount: at most ${user.limit}", "live delegations: 84", "more; --full shows them", "for corp:ann", "amount: at most 77",
			},
			mandat("pay/send", "--full"):            {"62 under boss", "and 55 more", "for others: 2 more", "--group " + large.ID},
			mandat("pay/send", "--group", large.ID): {"kid-54.", "corp:u5"},
			mandat("pay/send", "--json"):            {`"match": "pay/s*"`, `"count": 62`},
		} {
			for _, want := range wants {
				if !strings.Contains(output, want) {
					t.Errorf("the output lacks %q: %s", want, output)
				}
			}
		}
		if strings.Contains(text, "withheld") || strings.Contains(text, "elsewhere") || strings.Contains(text, "interns") {
			t.Errorf("it lists who cannot: %s", text)
		}

		t.Log("the page")
		b, admin := newBrowser(t), c.signIn(c.admin)
		for tool, problem := range map[string]string{"pay/*": "is a pattern", "send": "not a tool", "pay/": "not a tool", "pey/send": "no verifier is named", "Pay/send": "lower case"} {
			admin.get("/who-can?tool=" + tool).says(problem)
		}
		admin.get("/who-can?tool=pay/send&list=delegations").is(http.StatusBadRequest)
		admin.get("/who-can?tool=host/Bash").says("nothing can call it")
		b.signInAs(c, "ruth")
		b.press(`#menu a[href$="/who-can"]`)
		b.load(chromedp.SendKeys(chromedp.CSS(`[name="tool"]`), "pay/send"+kb.Enter))
		b.shows("3 leads", "stopped", "2 permissions", "${user.limit}", "84 live delegations", "policy may still refuse", "amount: at most 77")
		b.shot("who-can")
		b.press(`a[href*="list=chains"]`)
		b.shows("62 under boss", "56 for corp:ann", "errands"+markup, "2 for others", "1 under clerk")
		b.press(`a[href*="list=delegations"]`)
		b.shot("who-can-group")
		names := b.textsOf("#delegations .name")
		b.press(`a[rel="next"]`)
		if names = append(names, b.textsOf("#delegations .name")...); len(slices.Compact(slices.Sorted(slices.Values(names)))) != 62 || len(names) != 62 {
			t.Errorf("the group's pages have %q", names)
		}

		t.Log("a person finds only their own")
		bob := c.person("bob")
		bob.get("/who-can?tool=pay/send").says("1 live delegation", "errands-bob", "0 standing approvals").lacks("corp:ann").lacks("clerk").lacks("staff")
		bob.get("/who-can?tool=pay/send&list=delegations&group=" + large.ID).says("1 live delegation in this group").lacks("kid")
		c.person("ann").get("/who-can?tool=pay/send").says("77 live delegations", "amount: at most 77").lacks("corp:bob")
	}, func(c *issuer.Config) { c.PolicyFile = policy }, also(t, func(string) string { return whoCanPermissions }))
}
