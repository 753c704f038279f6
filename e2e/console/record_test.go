package console

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
)

// recordHas checks what a query finds, oldest first. Each entry is its step, verdict or kind, and whom it is for.
func (c *company) recordHas(q event.Query, want string) {
	c.t.Helper()
	var got []string
	for _, e := range slices.Backward(must(client.Call(c.t.Context(), c.admin, event.List, q)).Entries) {
		what := string(e.Kind)
		if e.Event.Approval != nil {
			what = e.Event.Approval.Step
		} else if e.Event.Decision != nil {
			what = "call-" + string(e.Verdict)
		}
		got = append(got, strings.TrimSuffix(what+":"+strings.TrimPrefix(e.For(), "corp:"), ":"))
	}
	if strings.Join(got, " ") != want {
		c.t.Errorf("%+v\nfinds %s\nwant  %s", q, strings.Join(got, " "), want)
	}
}

// shipped waits for a decision to leave its verifier's spool.
func (c *company) shipped(decision string) string {
	testenv.Eventually(c.t, "the entry of "+decision, func() bool {
		_, err := client.Call(c.t.Context(), c.admin, event.Explain, event.Reference{ID: decision})
		return err == nil
	})
	return decision
}

func (c *company) audit(t *testing.T, args ...string) *testenv.Process {
	return testenv.Start(t, e2etest.Command(t, slices.Concat([]string{"audit"}, args, []string{"--as", c.Operator})...))
}

func (b browser) enter(field, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`(e => (e.value = "", true))(document.querySelector('[name=%q]'))`, field))
	b.load(chromedp.SendKeys(chromedp.CSS(fmt.Sprintf(`[name=%q]`, field)), text+kb.Enter))
}

func TestTheRecordFindsAllWhoHadAName(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		ended, live := c.delegate(c.agentFor("ann", "errands"), "scout"), c.delegate(c.agentFor("bob", "errands"), "scout")
		lead := c.Lead("scout", ceiling)
		for _, agent := range []*sdk.Agent{ended, live, c.delegate(live, "helper"), lead} {
			c.shipped(c.call(agent, "erase", "{}").Decision)
		}
		must(0, ended.End(t.Context()))
		c.Revoke(live.DID().String())
		must(client.Call(t.Context(), c.admin, api.Resume, api.ResumeRequest{Target: api.Target{Name: "scout"}}))
		must(client.Call(t.Context(), c.admin, api.Rekey, api.NewKey{PartyName: api.PartyName{Kind: api.Lead, Name: "scout"}, DID: did.NewKey().DID()}))

		c.recordHas(event.Query{Agent: "scout", Verdict: event.Denied}, "call-denied:ann call-denied:bob call-denied:scout")
		c.recordHas(event.Query{Under: " scout ", Verdict: event.Denied}, "call-denied:ann call-denied:bob call-denied:bob call-denied:scout")
		c.recordHas(event.Query{Under: "errands", Agent: "helper"}, "delegation:bob call-denied:bob")
		c.recordHas(event.Query{Subject: "scout"}, "delegation:scout call-denied:scout")
		c.recordHas(event.Query{Subject: "corp:ann"}, "delegation:ann delegation:ann call-denied:ann stop:ann")
		c.recordHas(event.Query{Subject: "corp:bob", Agent: "scout"}, "delegation:bob call-denied:bob stop:bob resumption:bob")

		b := newBrowser(t)
		b.signInAs(c, "sam")
		b.open(c.URL + api.ConsolePath + "/record")
		b.shows("What did an agent or a user do?", "What was refused, and by whom?", "Who approved this?")
		b.shot("record")
		b.enter("who", "scout")
		b.press("#refusals")
		b.shows("What was refused · scout and all below", "corp:ann", "corp:bob", "helper")
		b.await(`document.querySelectorAll("#entries tbody tr").length == 4`)
		b.shot("record-refusals")
		b.enter("who", "corp:ann")
		b.shows("Everything · for corp:ann")
		b.await(`document.querySelectorAll("#entries tbody tr").length == 4`)
		b.shot("record-user")
		b.enter("who", "nobody")
		b.shows(`lead or sub-agent is named "nobody"`)

		show := c.audit(t, "show", c.shipped(c.call(c.Lead("chief", ceiling), "erase", "{}").Decision))
		if err := show.Wait(); err != nil || !strings.Contains(show.Stdout(), "  the lead chief [") {
			t.Errorf("of a lead's own call: %v: %s", err, show.Output())
		}
		c.person("ann").get("/record?under=scout").is(http.StatusOK).says("pay/erase").lacks("corp:bob").lacks("helper")
	})
}

func TestTheRecordSaysWhoApprovedAndWhoRefused(t *testing.T) {
	t.Parallel()
	policy := filepath.Join(t.TempDir(), "policy.yaml")
	must(0, os.WriteFile(policy, []byte(`rules: [{name: no-sevens, when: 'tool == "pay/send" && args.amount == 7', verdict: deny}]`), 0o600))
	everywhere(t, func(t *testing.T, c *company) {
		limited := must(grant.Parse([]byte(`tools: {pay/send: {args: {amount: {max: 100}}}}`)))
		errands := c.agentFor("ann", "errands")
		payer := must(errands.Delegate(t.Context(), sdk.Request{Name: "payer", Intent: "pay the rent" + markup, Grant: limited}))
		amount := func(n int) string { return fmt.Sprintf(`{"amount":%d}`, n) }
		ask := func(n int) string { return c.call(payer, "send", amount(n)).Approval }
		answer := func(a api.ApprovalAnswer) api.ApprovalList {
			return must(client.Call(t.Context(), c.admin, api.Answer, a))
		}
		pay := func(n int) string {
			c.expect(payer, "send", amount(n), "")
			return must(client.Call(t.Context(), c.admin, event.List, event.Query{Verdict: event.Allowed})).Entries[0].ID
		}
		refused := func(n int) string { return c.shipped(c.call(payer, "send", amount(n)).Decision) }

		denied := ask(1)
		answer(api.ApprovalAnswer{ID: denied, Note: "not that account"})
		byPerson, byRule, byGrant := refused(1), refused(7), refused(101)
		plan := must(payer.RequestPlan(t.Context(), []sdk.PlannedCall{{Tool: "pay/send", Args: []byte(amount(2))}, {Tool: "pay/send", Args: []byte(amount(3))}}))
		answer(api.ApprovalAnswer{ID: plan, Approve: true})
		once := pay(2)
		standing := answer(api.ApprovalAnswer{ID: ask(4), Approve: true, Always: &api.Always{Seconds: 60}}).Standing[0].ID
		always := pay(5)
		must(client.Call(t.Context(), c.admin, api.Withdraw, api.ApprovalRef{ID: standing}))

		c.recordHas(event.Query{Verdict: event.Denied, Kind: event.KindApproval}, "denied:ann")
		c.recordHas(event.Query{Verdict: event.Denied, About: denied}, "call-denied:ann denied:ann call-denied:ann")
		c.recordHas(event.Query{Verdict: event.Denied, About: denied, Kind: event.KindDecision}, "call-denied:ann call-denied:ann")
		c.recordHas(event.Query{About: plan}, "requested:ann requested:ann approved:ann approved:ann call-allowed:ann")
		c.recordHas(event.Query{About: standing}, "standing call-allowed:ann withdrawn")
		steps := func(q event.Query) int {
			q.Kind = event.KindApproval
			return len(must(client.Call(t.Context(), c.admin, event.List, q)).Entries)
		}
		if got := [...]int{
			steps(event.Query{Subject: "corp:ann"}), steps(event.Query{Agent: "payer"}), steps(event.Query{Verifier: "pay"}), steps(event.Query{Under: "boss"}),
			steps(event.Query{Subject: "corp:bob"}),
		}; got != [...]int{8, 8, 10, 10, 0} {
			t.Errorf("by subject, agent, verifier, lead and another's subject there are %v steps", got)
		}
		health := must(client.Call(t.Context(), c.admin, event.Health, event.HealthQuery{})).Verifiers
		if tools := health[len(health)-1].Tools; len(tools) != 1 || tools[0].Calls != 7 || tools[0].Denied != 5 {
			t.Errorf("health counts more or less than the calls: %+v", tools)
		}
		t.Log("a denial holds in the whole tree, and so its calls are sought there")
		c.expect(errands, "send", amount(1), "policy")
		c.recordHas(event.Query{About: denied, Kind: event.KindDecision}, "call-denied:ann call-denied:ann call-denied:ann")

		must(client.Call(t.Context(), c.admin, api.Revoke, api.StopRequest{Target: api.Target{Name: "payer"}, Reason: "it overpays"}))
		byStop := refused(6)

		b, sam := newBrowser(t), c.person("sam")
		b.signInAs(c, "sam")
		for id, words := range map[string][]string{
			byPerson: {"payer was refused a call of pay/send", "operator, who denied the request with their key", "not that account"},
			byRule:   {"the policy rule no-sevens"},
			byGrant:  {"its grant, which does not allow this for the argument amount", "amount: at most 100"},
			byStop:   {"operator stopped the agent payer", "it overpays"},
			once:     {"payer was allowed to call pay/send", "corp:ann", "pay the rent" + markup, "operator, once, with their key"},
			always:   {"operator, by a standing approval, with their key"},
			plan:     {"The plan's steps", "Its calls"},
			standing: {"operator gave a standing approval of pay/send", "operator withdrew", "Its calls"},
		} {
			show := c.audit(t, "show", id)
			if err := show.Wait(); err != nil || slices.ContainsFunc(words, func(text string) bool { return !strings.Contains(show.Stdout(), text) }) {
				t.Fatalf("want %q, got %v: %s", words, err, show.Output())
			}
			if id != once && id != plan { // which the browser shows
				sam.get("/record/" + id).is(http.StatusOK).says(words...)
				continue
			}
			b.open(c.URL + api.ConsolePath + "/record?id=" + id)
			b.shows(words...)
			b.await(`!document.body.innerText.includes('"version"')`)
			b.shot("entry-" + id[:3])
		}

		t.Log("every line leads to a page, and its subject sees the same words")
		for _, link := range regexp.MustCompile(`/record/[\w-]+`).FindAllString(sam.get("/record").is(http.StatusOK).html, -1) {
			sam.get(link).is(http.StatusOK).lacks("does not know")
		}
		sam.get("/record/0").says("entry 0")
		ann := c.person("ann")
		ann.get("/record/" + once).is(http.StatusOK).says("operator, once, with their key")
		ann.get("/record?about="+plan).is(http.StatusOK).says("approved", "allowed")
		c.person("bob").get("/record/" + plan).is(http.StatusNotFound)

		t.Log("what did they do themselves?")
		must(client.Call(t.Context(), c.commandLineOf("sam").Client, api.Revoke, api.StopRequest{Target: api.Target{Name: "errands"}, Reason: "it is done"}))
		c.recordHas(event.Query{By: "corp:sam", Kind: event.KindStop}, "stop:ann")
		c.recordHas(event.Query{By: "corp:s_m"}, "")
		c.recordHas(event.Query{By: " operator ", Subject: "corp:ann"}, "denied:ann approved:ann approved:ann approved:ann stop:ann")
		c.recordHas(event.Query{By: "operator", Verdict: event.Denied}, "denied:ann")
		sam.get("/record?subject=corp:sam").says("What they approved, denied or stopped")
		sam.get("/record?by=corp:sam").says("by corp:sam", "it is done").lacks("it overpays")
		sam.get("/record?by=sam").says("PROVIDER:SUB")
		sam.get("/record?by=operator&verdict=allowed").says("by agents, not by people")
		c.person("bob").get("/record?by=corp:sam").is(http.StatusOK).lacks("it is done")
	}, func(config *issuer.Config) { config.PolicyFile = policy })
}

func TestFollowingGivesAllAndACursor(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		agent := c.agentFor("ann", "errands")
		var calls []string
		refuse := func(times int) {
			for range times {
				calls = append(calls, c.call(agent, "erase", "{}").Decision)
			}
		}
		follow := func(want []string, args ...string) *testenv.Process {
			t.Helper()
			p := c.audit(t, append([]string{"list", "--follow", "--kind", "decision"}, args...)...)
			testenv.Eventually(t, "the last call", func() bool { return strings.Contains(p.Stdout(), want[len(want)-1]) })
			p.Signal(os.Interrupt)
			if err := p.Wait(); err != nil || !slices.Equal(slices.Compact(regexp.MustCompile(`dec_\w+`).FindAllString(p.Stdout(), -1)), want) {
				t.Fatalf("%v: want %d calls in order, got %v: %s", args, len(want), err, p.Output())
			}
			return p
		}
		refuse(55)
		cursor := regexp.MustCompile(`--cursor (\S+)`).FindStringSubmatch(follow(calls, "--since", "1h").Output())[1]
		refuse(3)
		var first event.Entry
		line, _, _ := strings.Cut(follow(calls[55:], "--cursor", cursor, "--json").Stdout(), "\n")
		must(0, json.Unmarshal([]byte(line), &first))
		follow(calls[56:], "--cursor", first.Cursor)

		for args, says := range map[string]string{
			"--since 1h":                       "there is more: for older entries, add --after",
			"--limit 1 --cursor " + cursor:     "there is more: for the next entries, give --cursor",
			"--since 1h --cursor " + cursor:    "--cursor takes the place of --since",
			"--follow --cursor " + cursor[:12]: "is not a cursor",
		} {
			p := c.audit(t, append([]string{"list"}, strings.Fields(args)...)...)
			if _ = p.Wait(); !strings.Contains(p.Output(), says) {
				t.Errorf("%s: %s", args, p.Output())
			}
		}
	})
}
