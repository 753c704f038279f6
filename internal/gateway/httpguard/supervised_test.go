package httpguard

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

func TestAPolicyRuleThatUsesAnAmbiguousPartDenies(t *testing.T) {
	rules := filepath.Join(t.TempDir(), "policy.yaml")
	must(t, os.WriteFile(rules, []byte(`rules: [{name: keys, when: 'tool == "api/GET" && args.path == "/admin/keys"', verdict: deny}]`), 0o600))
	start(t, anything, "", mirror, func(c *issuer.Config) { c.PolicyFile = rules }).expect(t, []exchange{
		{"GET /admin/keys", "", 403, `"policy"`},
		{"GET /admin//keys", "", 403, "double_slash"},
		{"GET /other?tagged=go;http", "", 200, ""},
		{"PUT /admin//keys", "", 200, ""},
	})
}

func TestAnApprovalReleasesOnlyTheBytesThatWereShown(t *testing.T) {
	f := start(t, "tools: {api/POST: {approvals: 1}}", "", mirror)
	own, err := credential.Load(f.authority.Operator)
	must(t, err)
	operator, err := client.New(own.Issuer, own.Key, client.Options{})
	must(t, err)
	const sent = `POST /a//b?x=1;y {"a":1,"a":2}`
	var refusal api.Refusal
	must(t, json.Unmarshal([]byte(text(t, f.send(t, sent, asJSON))), &refusal))
	_, err = client.Call(t.Context(), operator, api.Answer, api.ApprovalAnswer{ID: refusal.Approval, Approve: true})
	must(t, err)
	f.expect(t, []exchange{
		{strings.Replace(sent, "//", "///", 1), asJSON, 403, "approv"},
		{strings.Replace(sent, ";y", ";z", 1), asJSON, 403, "approv"},
		{strings.Replace(sent, ":2", ":3", 1), asJSON, 403, "approv"},
		{sent, asForm, 403, "approv"},
		{sent, asJSON, 200, ""},
	})
}

func TestABodyThatInflatesPastWhatTheAuthorityReadsIsUnread(t *testing.T) {
	authority, upstream := mandattest.New(t), httptest.NewServer(http.HandlerFunc(mirror))
	defer upstream.Close()
	f := &fixture{url: authority.Tool("api", func(v *verify.Verifier) http.Handler {
		gateway, err := New(Config{Verifier: v, Upstream: upstream.URL, Transport: &http.Transport{}, MaxBody: 8 << 20, Log: slog.Default()})
		must(t, err)
		return gateway
	})}
	f.client = authority.Lead("lead", "{budget: {usd: 9}, tools: {api/POST: {}, api/PUT: {cost: {usd: body.amount}}}}").Client().Transport
	sent := gzipped(`{"amount":1,"logs":"` + strings.Repeat("x", api.MaxSupervisedArgs) + `"}`)
	for method, want := range map[string]string{"POST": sent, "PUT": "more than the authority reads"} {
		if got := text(t, f.send(t, method+" / "+sent, asJSON, "Content-Encoding: gzip")); !strings.Contains(got, want) {
			t.Errorf("%s got %.300q", method, got)
		}
	}
}
