package httpguard

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/mandat/mandat/internal/test/testenv"
)

const publicTools = `
version: 1
tools:
  card: {route: GET /.well-known/agent-card.json, public: true}
  hook: {route: POST /hook, public: true}
  shut: {route: GET /shut, public: false}
  files: {route: "GET /{path...}"}
  DELETE: {}
`

func TestOnlyTheExactPublicRouteNeedsNoToken(t *testing.T) {
	const card = "GET /.well-known/agent-card.json"
	f := start(t, anything, publicTools, mirror)
	f.client = http.DefaultTransport
	f.expect(t, []exchange{
		{card, "", 200, "GET /base/.well-known/agent-card.json "},
		{"GET /.well-known/agent%2Dcard.json?v=1", "", 200, "GET /base/.well-known/agent-card.json?v=1 "},
		{card, "Authorization: DPoP nonsense", 200, "GET /base/"},
		{`POST /hook {"a":1}`, asJSON, 200, `POST /base/hook {"a":1}`},
		{"GET /shut", "", 401, "invalid_token"},
		{"GET /hook", "", 401, "invalid_token"},
		{"DELETE /hook", "", 401, "invalid_token"},
		{card + "/", "", 401, "invalid_token"},
		{card + "/../../shut", "", 401, "invalid_token"},
		{card + ";x", "", 401, "invalid_token"},
		{card + "%3F", "", 401, "invalid_token"},
		{"GET /shut/../.well-known/agent-card.json", "", 401, "invalid_token"},
		{"GET /.well-known%2Fagent-card.json", "", 401, "invalid_token"},
		{"GET /.well-known/Agent-Card.json", "", 401, "invalid_token"},
		{card, "X-Original-Url: /shut", 403, "or the path"},
		{"POST /hook", "X-HTTP-Method-Override: DELETE", 403, "change the method"},
		{"POST /hook?_method=DELETE", "", 403, "change the method"},
		{"POST /hook _method=DELETE", asForm, 403, "change the method"},
		{"POST /hook " + strings.Repeat("x", 1001), "", 413, "too_large"},
	})
}

func TestAPublicRequestIsNobodys(t *testing.T) {
	f := start(t, "tools: [api/DELETE]", publicTools, mirror)
	resp := f.send(t, "POST /hook", "Mandat-Agent: forged", "mandat_onward: forged", "X-Api-Key: forged", "X-Forwarded-For: forged")
	got := text(t, resp)
	if resp.StatusCode != http.StatusOK {
		t.Fatalf("an agent whose grant lacks the route got %s", got)
	}
	for _, unwanted := range []string{"forged", "eyJ", "s3cret", "Mandat"} {
		if strings.Contains(got, unwanted) {
			t.Errorf("the upstream got %q:\n%s", unwanted, got)
		}
	}
}

func TestStrangersHaveOnlyTheirOwnPlaces(t *testing.T) {
	answer := make(chan struct{})
	f := start(t, anything, publicTools, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/base/hook" {
			<-answer
		}
	})
	var strangers sync.WaitGroup
	defer strangers.Wait()
	defer close(answer)
	for range 2 * publicPlaces {
		strangers.Go(func() {
			if resp, err := http.Post(f.url+"/hook", "", nil); err == nil {
				resp.Body.Close()
			}
		})
	}
	testenv.Eventually(t, "the strangers to have their places", func() bool { return f.reached.Load() >= publicPlaces/2 })
	f.expect(t, []exchange{{"GET /shut", "", 200, ""}})
	if n := f.reached.Load() - 1; n != publicPlaces/2 {
		t.Errorf("one address has %d requests at the upstream", n)
	}
}
