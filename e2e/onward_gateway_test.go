package e2e

import (
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/sdk"
)

var onwardSecret = regexp.MustCompile(`mandat-onward-[A-Z2-7]+`)

// pythonScript returns the words that run a script in testdata.
func pythonScript(t *testing.T, name string) []string {
	t.Helper()
	python, err := exec.LookPath(testenv.Tool("python/bin/python"))
	testenv.Need(t, "Python with the client's packages", err)
	return []string{python, filepath.Join(testenv.Root(), "e2e", "testdata", name)}
}

func pythonServer(t *testing.T, name string) (*testenv.Process, string) {
	t.Helper()
	script, addr := pythonScript(t, name), testenv.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	server := testenv.Start(t, exec.Command(script[0], script[1], port))
	testenv.Eventually(t, name+" to listen", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return server, "http://" + addr
}

func TestAPythonToolCallsOnUnderItsCallersLimits(t *testing.T) {
	t.Parallel()
	shopServer, shopURL := pythonServer(t, "shop.py")
	bankURL, paid := countingUpstream(t)
	a := e2etest.Serve(t)
	journal := filepath.Join(t.TempDir(), "journal")
	shop, bank := a.Gateway("shop", "--http", shopURL, "--journal", journal), a.Gateway("bank", "--http", bankURL)
	lead := a.Lead("lead", `
tools:
  shop/POST: {onward: [bank/POST], onward_ttl: 10m}
  bank/POST: {args: {path: {equals: /pay}, body: {fields: {amount: {min: 0, max: 10000}}}}, cost: {payments: 1}}`)
	delegate := func(name, limits string) (order func(path, amount string) string) {
		agent := sure(lead.Delegate(t.Context(), sdk.Request{Name: name, Grant: sure(grant.Parse([]byte(limits)))}))
		return func(path, amount string) string {
			resp := sure(agent.Client().Post(shop.URL+path, "application/json", strings.NewReader(`{"amount":`+amount+`}`)))
			defer resp.Body.Close()
			return string(sure(io.ReadAll(resp.Body)))
		}
	}

	buyer := delegate("buyer", "{tools: {shop/POST: {}, bank/POST: {args: {body: {fields: {amount: {max: 50}}}}}}, budget: {payments: 2}}")
	wantText(t, buyer("/buy", "50"), "paid")
	wantText(t, buyer("/buy", "5000"), "403", `"reason":"argument"`, "amount")
	wantText(t, buyer("/buy", "50"), "paid")
	wantText(t, buyer("/buy", "50"), "403", `"reason":"budget"`)
	if paid.Load() != 2 {
		t.Errorf("the bank made %d payments", paid.Load())
	}
	testenv.Eventually(t, "the record to have the bank's decisions under the buyer", func() bool {
		return strings.Count(a.Run("audit", "list", "--under", "buyer"), "bank/POST") == 4
	})

	// What stops more such calls is a stop of the caller. One of the shop would hit all its callers instead.
	payment := regexp.MustCompile(`dec_\w+`).FindString(a.Run("audit", "list", "--verifier", "bank"))
	buyerKey := regexp.MustCompile(`did:key:\w+`).FindString(a.Run("inspect", "buyer"))
	wantText(t, a.Run("inspect", payment), "an onward call for buyer", "mandat revoke "+buyerKey)

	wantText(t, delegate("subscriber", "{}")("/subscribe", "1"), "subscribed")
	testenv.Eventually(t, "payments after the call", func() bool { return paid.Load() > 5 })
	a.Run("revoke", "subscriber")
	// The script pays in turn, so once it has heard a refusal it has nothing under way.
	refusals := func() int { return strings.Count(shopServer.Stdout(), `"reason":"revoked"`) }
	heard := strings.Count(shopServer.Stdout(), "paid")
	testenv.Eventually(t, "the shop to go on trying", func() bool { return refusals() > 20 })
	if now := strings.Count(shopServer.Stdout(), "paid"); now > heard+1 || paid.Load() > int64(2+heard+1) {
		t.Errorf("the shop had made %d payments at the stop, and now has %d, and the bank %d in all", heard, now, paid.Load())
	}

	kept := shop.Output() + bank.Output() + a.Output() + a.Run("audit", "list", "--json") + string(sure(os.ReadFile(journal)))
	if onwardSecret.MatchString(kept) {
		t.Error("a log, the journal or the record has an onward URL")
	}
}

func TestAPythonMCPServerCallsOnThroughItsMeta(t *testing.T) {
	t.Parallel()
	for name, upstream := range map[string]func(*testing.T) []string{
		"stdio": func(t *testing.T) []string { return append([]string{"--"}, pythonScript(t, "shop_mcp.py")...) },
		"HTTP": func(t *testing.T) []string {
			_, url := pythonServer(t, "shop_mcp.py")
			return []string{"--mcp", url + "/mcp"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			flags := upstream(t)
			bankURL, paid := echoServer(t, "pay")
			a := e2etest.Serve(t)
			shop := a.Gateway("shop", flags...)
			a.Gateway("bank", "--mcp", bankURL)
			lead := a.AddLead("lead", "tools: {shop/buy: {onward: [bank/pay]}, bank/pay: {args: {amount: {max: 50}}}}")
			call := mcpHost(t, "--as", lead, shop.URL+"/mcp")

			wantText(t, call("buy", map[string]any{"amount": 50}), `"amount":50`)
			wantText(t, call("buy", map[string]any{"amount": 5000}), "Denied by Mandat (argument)")
			if paid.Load() != 1 {
				t.Errorf("the bank made %d payments", paid.Load())
			}
			// httpx logs each URL, which rich may wrap, and a stdio server's log is the gateway's.
			if log := strings.Join(strings.Fields(shop.Output()), ""); onwardSecret.MatchString(log) || name == "stdio" && !strings.Contains(log, "mandat-onward-hidden") {
				t.Errorf("the gateway's log is:\n%s", log)
			}
		})
	}
}
