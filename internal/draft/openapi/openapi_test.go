package openapi

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/draft"
	"github.com/mandat/mandat/internal/gateway/httpguard"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func tickets() []byte { return must(os.ReadFile("testdata/tickets.yaml")) }

func drafted(description []byte, basePath string, file toolsfile.File, highest grant.Tier) string {
	return string(must(must(draft.FromSchemas("api", must(Read(description, basePath, file)), highest)).YAML()))
}

// expect sends each line, "STATUS METHOD TARGET [TYPE BODY]", through a real gateway.
func expect(t *testing.T, ceiling string, file toolsfile.File, lines string) {
	t.Helper()
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer upstream.Close()
	authority := mandattest.New(t)
	gateway := authority.Tool("api", func(v *verify.Verifier) http.Handler {
		return must(httpguard.New(httpguard.Config{
			Verifier: v, Upstream: upstream.URL, Transport: &http.Transport{}, Tools: file, MaxBody: 1000, Log: slog.New(slog.DiscardHandler),
		}))
	})
	transport := authority.Lead("lead", ceiling).Client().Transport
	types := map[string]string{"json": "application/json", "form": "application/x-www-form-urlencoded", "png": "image/png"}
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		words := append(strings.Fields(line), "", "")
		req := must(http.NewRequestWithContext(t.Context(), words[1], gateway+words[2], strings.NewReader(words[4])))
		if words[3] != "" {
			req.Header.Set("Content-Type", types[words[3]])
		}
		resp := must(transport.RoundTrip(req))
		if resp.Body.Close(); fmt.Sprint(resp.StatusCode) != words[0] {
			t.Errorf("%s: got %d", strings.TrimSpace(line), resp.StatusCode)
		}
	}
	if t.Failed() || testing.Verbose() {
		t.Log("\n" + ceiling)
	}
}

func TestDraftFitsTheGatewaysMethods(t *testing.T) {
	ceiling := drafted(tickets(), "", toolsfile.File{}, 0)
	if warnings := must(draft.Ceiling([]byte(ceiling))).Warnings(); len(warnings) > 0 || !strings.Contains(ceiling, "List tickets") {
		t.Errorf("it lacks its reasons, or has the warnings %v", warnings)
	}
	if !strings.Contains(ceiling, "as POST /v1/tickets does, its other types of body") {
		t.Error("it does not say that XML is refused")
	}
	expect(t, ceiling, toolsfile.File{}, `
		200 GET /v1/tickets
		200 GET /v1/tickets?limit=50&size=10&day=2026-01-01&filter[state]=open&api_key=k
		200 GET /v1/tickets?label=a
		200 GET /v1/tickets?label=a&label=b
		403 GET /v1/tickets?size=11
		403 GET /v1/tickets?filter[state]=closed
		403 GET /v1/tickets?admin=1
		403 GET /tickets
		403 GET /v1/ticketsx
		200 GET /v1/tickets/7
		403 GET /v1/tickets/7?limit=5
		403 GET /v1/tickets/%2e%2e/admin
		200 DELETE /v1/tickets/7
		403 DELETE /v1/tickets
		403 PATCH /v1/tickets/7
		200 POST /v1/tickets json {"title":"a","note":null,"parent":{"title":"b"}}
		403 POST /v1/tickets json {"title":"a","note":"much_too_long"}
		403 POST /v1/tickets json {"title":"a","admin":true}
		403 POST /v1/tickets
		200 POST /v1/tickets/7/refund form amount=5&why=late
		403 POST /v1/tickets/7/refund form why=late
		403 POST /v1/tickets/7/refund json {"title":"a"}
		403 POST /v1/tickets/7/close form amount=5
		200 PUT /v1/tickets/7/photo png picture
		200 GET /reports/orgs/acme/report.csv`)
}

func TestDraftFitsAnotherBasePathAndATier(t *testing.T) {
	expect(t, drafted(tickets(), "/", toolsfile.File{}, grant.Read), toolsfile.File{}, `
		200 GET /tickets/7
		403 GET /v1/tickets/7
		403 DELETE /tickets/7`)
}

func TestDraftFitsNamedRoutes(t *testing.T) {
	file := must(toolsfile.Parse([]byte(`
version: 1
tools:
  get: {route: "GET /v1/tickets/{ticket}"}
  refund: {route: "POST /v1/tickets/{id}/refund", tier: critical, scope: [billing]}
  report: {route: "GET /reports/orgs/acme/{rest...}"}
  stray: {route: "GET /v2/tickets"}
  PUT: {}`)))
	ceiling := drafted(tickets(), "", file, 0)
	for _, want := range []string{"Left out stray", "Left out 3 of 7 operations"} {
		if !strings.Contains(ceiling, want) {
			t.Errorf("it should say %q", want)
		}
	}
	expect(t, ceiling, file, `
		200 GET /v1/tickets/7
		403 GET /v1/tickets/12345
		403 GET /v1/tickets/7/secrets
		200 POST /v1/tickets/7/refund form amount=5
		200 GET /reports/orgs/acme/report.csv
		403 GET /reports/orgs/acme/keys
		200 PUT /v1/tickets/7/photo png picture
		403 GET /v2/tickets`)
}

func TestWhatIsOpenInACaseIsFound(t *testing.T) {
	text := drafted([]byte(strings.Replace(string(tickets()), "note:", "link:", 1)), "", toolsfile.File{}, 0)
	if warnings := draft.Unlimited([]byte(text)); len(warnings) != 1 || warnings[0].Field != "tools.api/POST.cases.0.args.body.fields.link" {
		t.Errorf("got %v", warnings)
	}
}

func TestAFileAsSavedOnWindows(t *testing.T) {
	saved := must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(string(tickets()), "\n", "\r\n")))
	if got := drafted([]byte(saved), "", toolsfile.File{}, 0); got != drafted(tickets(), "", toolsfile.File{}, 0) {
		t.Errorf("got\n%s", got)
	}
}

func TestNothingElseIsRead(t *testing.T) {
	const schema = `{"type":"object","properties":{"fetched":{}}}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		t.Error("a reference was fetched")
		fmt.Fprint(w, schema)
	}))
	defer server.Close()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("s.json", []byte(schema), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, ref := range []string{server.URL + "/s.json", "s.json", must(filepath.Abs("s.json"))} {
		text := drafted(fmt.Appendf(nil, `{"openapi":"3.2.0","$self":"%s/api.json","components":{"schemas":{"S":{"$ref":%[2]q}}},"paths":{"/a":{"post":{
			"responses":{"200":{"$ref":%[2]q}},"requestBody":{"content":{"application/json":{"schema":{"$ref":%[2]q}}}}}}}}`, server.URL, ref), "", toolsfile.File{}, 0)
		if strings.Contains(text, "fetched") || !strings.Contains(text, "OPEN nested value: its $ref") {
			t.Errorf("%s gives\n%s", ref, text)
		}
	}
}

func TestBadDescriptionsNameTheCause(t *testing.T) {
	const head = "openapi: 3.1.0\n"
	laughs := head + "x-0: &a0 " + strings.Repeat("ha", 1<<10)
	for i := range 30 {
		laughs += fmt.Sprintf("\nx-%d: &a%[1]d [*a%[2]d, *a%[2]d]", i+1, i)
	}
	for description, want := range map[string]string{
		"":                         "not an OpenAPI description",
		"tools: [a/b]":             `no key "openapi"`,
		head + "paths: [":          "line",
		`swagger: "2.0"`:           "Swagger 2.0",
		head + "paths: {}":         "no operation",
		laughs:                     "aliases",
		head + "paths: &a {/: *a}": "aliases",
		head + "paths: {/a: {get: {$ref: a.yaml}}}":                      `line 2: the $ref to "a.yaml"`,
		head + "paths: {/a: {get: {parameters: [{$ref: '#/nowhere'}]}}}": "#/nowhere",
	} {
		if _, err := Read([]byte(description), "", toolsfile.File{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %q", description, err, want)
		}
	}
}

func TestAPublicRouteIsLeftOutOfADraft(t *testing.T) {
	file := must(toolsfile.Parse([]byte(`
version: 1
tools:
  list: {route: "GET /v1/tickets", public: true}
  health: {route: "GET /healthz", public: true}
  get: {route: "GET /v1/tickets/{id}"}`)))
	ceiling := drafted(tickets(), "", file, 0)
	if !strings.Contains(ceiling, "Left out list: its route is public") || strings.Contains(ceiling, "api/list") || strings.Contains(ceiling, "health") {
		t.Errorf("the draft is:\n%s", ceiling)
	}
	expect(t, ceiling, file, `
		200 GET /v1/tickets
		200 GET /v1/tickets/7`)
}
