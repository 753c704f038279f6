package console

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

func TestHopShowsWhatItGaveUpAndHasLeft(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	asked := must(grant.Parse([]byte(`{tier: write, depth: 0, ttl: 10m, budget: {usd: 50}, tools: {pay/send: {args: {amount: {max: 20}}}}}`)))
	worker := must(s.lead.Delegate(t.Context(), sdk.Request{Name: "worker", Intent: "pay the rent", Grant: asked}))
	v := s.signIn(s.admin)
	v.post("/approvals/"+s.call(worker, "send", `{"amount":12.5}`).Approval, "answer", "approve").is(http.StatusOK)
	s.expect(worker, "send", `{"amount":12.5}`, "")

	v.get("").says("pay the rent", "37.5 / 50 usd", "987.5 / 1000 usd")
	v.get("/delegations/"+s.id(worker)).says("critical → write", "toolspay/list", "pay/send needs amount: at most 20", "usd 1000 → 50", "3 → 0", "8h → 10m")
}

func TestAlwaysAllowAndWithdraw(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	worker, v := s.delegate(s.lead, "worker"), s.signIn(s.admin)
	page := "/approvals/" + s.call(worker, "send", `{"amount":5,"to":"a"}`).Approval
	v.post(page, "answer", "always", "seconds", "3600", "limits", "to: {}\r\namount: {maxx: 10}").
		is(http.StatusBadRequest).says("line 2", "did you mean max", "amount: {maxx: 10}")
	v.post(page, "answer", "always", "seconds", "3600", "limits", "to: {}\r\namount: {max: 10}\r\n").is(http.StatusOK)
	s.expect(worker, "send", `{"amount":10,"to":"b"}`, "")
	s.expect(worker, "send", `{"amount":11,"to":"b"}`, verify.ReasonApproval)

	standing := v.get("/approvals").says("amount: at most 10").find(`value="(sta_\w+)"`)
	v.post("/withdraw", "id", standing).is(http.StatusOK).says("No standing approvals")
	s.expect(worker, "send", `{"amount":9,"to":"b"}`, verify.ReasonApproval)
}

func TestPlanAndDenial(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	worker, v := s.delegate(s.lead, "worker"), s.signIn(s.admin)
	first, second := `{"amount":1,"to":"first"}`, `{"amount":2,"to":{"deep":[1.5]}}`
	plan := must(worker.RequestPlan(t.Context(), []sdk.PlannedCall{{Tool: "pay/send", Args: []byte(first)}, {Tool: "pay/send", Args: []byte(second)}}))
	v.get("/approvals").says("A plan of 2 calls", "Approvals 1 waiting")
	v.get("/approvals/"+plan).says("first", "deep", "1.5")
	v.post("/approvals/"+plan, "answer", "approve").is(http.StatusOK)
	s.expect(worker, "send", first, "")

	v.post("/approvals/"+plan, "answer", "deny", "note", "enough").says("Denied by operator", "enough").lacks("deep")
	if s.call(worker, "send", second).Reason == "" {
		t.Fatal("a denied call was released")
	}
	s.signIn(s.operator("late", api.Approver)).post("/approvals/"+plan, "answer", "approve").is(http.StatusConflict).says("no longer be answered")
	v.get("/approvals").says("Nothing waits")
}

func TestStopWaitsOutASilentVerifier(t *testing.T) {
	t.Parallel()
	s := newSite(t, func(c *issuer.Config) { c.Lease = 6 * time.Second })
	v := s.signIn(s.admin)
	wire := testenv.Proxy(t, strings.TrimPrefix(s.URL, "http://"))
	s.Tool("far", guard, func(c *verify.Config) {
		c.Transport = &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: wire.Addr})}
	})
	s.delegate(s.lead, "worker")
	wire.Cut()

	v.post("/stop", "kind", "all").says("Not final yet", "waiting", "Everything is stopped").find(`(<noscript><meta http-equiv="refresh")`)
	testenv.Eventually(t, "the lease to end", func() bool { return strings.Contains(v.get("/stops/1").text(), "lease ended") })
	v.get("/stops/1").says("The stop is final", "confirmed", "Halted 2 delegations")
	testenv.Eventually(t, "the verifier to show as offline", func() bool { return strings.Contains(v.get("/verifiers").text(), "far offline") })

	v.post("/resume", "kind", "all", "stop", "1").is(http.StatusOK).lacks("Everything is stopped")
	s.expect(s.Lead("next", ceiling), "list", `{}`, "")
}

func TestRecordAndVerifiers(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	good, bad, v := s.delegate(s.lead, "good"), s.delegate(s.lead, "bad"), s.signIn(s.admin)
	s.expect(good, "list", `{}`, "")
	s.expect(bad, "steal", `{}`, verify.ReasonTool)
	testenv.Eventually(t, "the denial's record", func() bool { return strings.Contains(v.get("/record").text(), "pay/steal") })

	denial := v.get("/record?verdict=denied").says("pay/steal").lacks("pay/list").find(`/record/(dec_\w+)`)
	v.get("/record?id=+"+denial).says("pay/steal", "Chain, as it stands now")
	v.get("/record?under=good").says("pay/list").lacks("pay/steal")
	v.get("/record?until=2001-01-01T00:00").says("No entry matches")
	v.get("/record?since=yesterday").is(http.StatusBadRequest).says("is not a time")
	v.get("/record?under=nobody").is(http.StatusNotFound).find(`(value="nobody")`)
	v.get("/verifiers").says("pay healthy", "pay/steal 11 ", " ms")

	for _, path := range []string{"/nothing", "/stops/9", "/stops/x", "/record/x", "/approvals/x", "/delegations/good", "/stop?target=nobody", "/static/x"} {
		v.get(path).is(http.StatusNotFound)
	}
}

// fanOut adds n delegations directly below parent.
func (s *site) fanOut(parent *sdk.Agent, prefix string, n int) {
	var adding errgroup.Group
	adding.SetLimit(16)
	for i := range n {
		adding.Go(func() error {
			_, err := parent.Delegate(s.t.Context(), sdk.Request{Name: fmt.Sprintf("%s-%d.", prefix, i)})
			return err
		})
	}
	must(0, adding.Wait())
}

func TestWideTreeIsPaged(t *testing.T) {
	t.Parallel()
	const width = 120
	s := newSite(t)
	parent, v := s.delegate(s.lead, "parent"), s.signIn(s.admin)
	s.fanOut(parent, "kid", width)
	v.get("").says("112 more below")
	v.get("?q=KID-77.").says("1 match", "under parent")
	v.get("?q=%25").says("0 matches")
	v.get("/stop?target=parent").says("halt 121 delegations", "and 71 more")

	path, seen := "/delegations/"+s.id(parent), ""
	for page := v.get(path); ; page = v.get(path + html.UnescapeString(page.find(`href="([^"]+)" rel="next"`))) {
		if seen += page.html; !strings.Contains(page.html, `rel="next"`) {
			break
		}
	}
	for i := range width {
		if n := strings.Count(seen, fmt.Sprintf(`"><bdi>kid-%d.`, i)); n != 1 {
			t.Errorf("child %d is listed %d times", i, n)
		}
	}
}

// BenchmarkPages has 10,000 delegations with budgets: half under one parent, and
// half under 50.
func BenchmarkPages(b *testing.B) {
	s := newSite(b)
	wide := s.delegate(s.lead, "wide")
	s.fanOut(wide, "kid", 5000)
	for i := range 50 {
		s.fanOut(s.delegate(must(s.lead.Root(b.Context(), sdk.Request{})), "team"), fmt.Sprint("member-", i), 100)
	}
	v := s.signIn(s.admin)
	for _, page := range [][2]string{
		{"tree", ""}, {"children", "/delegations/" + s.id(wide)}, {"search", "?q=member-7"}, {"who-can", "/who-can?tool=pay/send"},
		{"preview", "/stop?kind=all"}, {"record", "/record"},
	} {
		b.Run(page[0], func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(float64(len(v.get(page[1]).is(http.StatusOK).html)), "bytes")
			}
		})
	}
}

func TestAPlanGivesEachCallsReasonAndOwnPage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	plan := must(s.lead.RequestPlan(t.Context(), []sdk.PlannedCall{{Tool: "pay/list"}, {Tool: "pay/send", Args: []byte(`{"amount":1}`)}}))
	v := s.signIn(s.admin)
	first := v.get("/approvals/"+plan).says("asks in advance", "the grant requires it").find(`href="/console(/approvals/apr_\w+)"`)
	v.get(first).says("A call of pay/list")
}

func TestNestingCannotInflateARequestsPage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	args := `{"amount":1,"deep":` + strings.Repeat("[", 60) + strings.Repeat("1,", 100_000) + "7" + strings.Repeat("]", 60) + "}"
	if page := s.signIn(s.admin).get("/approvals/" + s.call(s.lead, "send", args).Approval); len(page.html) > 2*len(args) {
		t.Errorf("%d bytes of arguments make a page of %d", len(args), len(page.html))
	} else {
		page.says("1,7]]")
	}
}

func TestARequestForScopesAlone(t *testing.T) {
	t.Parallel()
	policy := filepath.Join(t.TempDir(), "policy.yaml")
	must(0, os.WriteFile(policy, []byte(`rules: [{name: all, when: 'true', verdict: ask}]`), 0o600))
	s := newSite(t, func(c *issuer.Config) { c.PolicyFile = policy })
	s.pay = s.Tool("plain", func(v *verify.Verifier) http.Handler {
		return v.Guard(func(r *http.Request) (verify.Call, error) {
			args, err := io.ReadAll(r.Body)
			return verify.Call{Scope: []string{"write"}, Args: args}, err
		})(http.NotFoundHandler())
	})
	writer, v := s.Lead("writer", "{audience: [plain], scope: [write]}"), s.signIn(s.admin)
	v.get("/approvals/" + s.call(writer, "", ``).Approval).says("any one request that needs these scopes")
	v.get("/approvals/" + s.call(writer, "", `["no object"]`).Approval).is(http.StatusOK).says("no object")
}

func TestAKeysEntryHasWords(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	key := must(client.Call(t.Context(), s.admin, api.Rotate, api.RotateRequest{Compromised: true})).Key
	s.signIn(s.admin).get("/record/" + key).says("key is signing")
}
