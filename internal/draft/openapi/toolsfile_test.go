package openapi

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/gateway/toolsfile"
)

// draftedTools returns a draft as the gateway loads it, and its text and notes.
func draftedTools(t *testing.T, description []byte, earlier string) (file toolsfile.File, text, notes string) {
	t.Helper()
	if earlier != "" {
		file = must(toolsfile.Parse([]byte(earlier)))
	}
	d := must(DraftTools(description, "", file))
	var written bytes.Buffer
	if err := d.WriteYAML(&written); err != nil {
		t.Fatal(err)
	}
	file = must(toolsfile.Parse(written.Bytes()))
	if fromJSON := must(toolsfile.Parse(must(json.Marshal(d)))); !reflect.DeepEqual(fromJSON.Tools, file.Tools) || fromJSON.Reads != file.Reads {
		t.Errorf("the JSON has %v, and the YAML %v", fromJSON, file)
	}
	return file, written.String(), strings.Join(d.Notes, "\n")
}

func wantTools(t *testing.T, file toolsfile.File, want string) {
	t.Helper()
	wanted, all := must(toolsfile.Parse([]byte(want))).Tools, maps.Clone(file.Tools)
	maps.Copy(all, wanted)
	for name := range all {
		if !reflect.DeepEqual(file.Tools[name], wanted[name]) {
			t.Errorf("%s is %+v, want %+v", name, file.Tools[name], wanted[name])
		}
	}
}

func wantIn(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in\n%s", want, text)
		}
	}
}

func TestTheTwoDraftsWorkTogether(t *testing.T) {
	file, _, notes := draftedTools(t, tickets(), "")
	wantTools(t, file, `tools:
  get_tickets: {tier: read, route: GET /v1/tickets}
  post_tickets: {tier: write, route: POST /v1/tickets}
  get_tickets_id: {tier: read, route: "GET /v1/tickets/{id}"}
  delete_tickets_id: {tier: critical, route: "DELETE /v1/tickets/{id}"}
  post_tickets_id_refund: {tier: write, route: "POST /v1/tickets/{id}/refund"}
  put_tickets_id_photo: {tier: write, route: "PUT /v1/tickets/{id}/photo"}
  get_orgs_org_format: {tier: read, route: "GET /reports/orgs/{org}/{format}"}`)
	wantIn(t, notes, "--base-path")
	expect(t, drafted(tickets(), "", file, 0), file, `
		200 GET /v1/tickets?size=10
		403 GET /v1/tickets?size=11
		200 POST /v1/tickets json {"title":"a"}
		200 DELETE /v1/tickets/7
		403 GET /v1/tickets/12345
		403 GET /v1/tickets/7/secrets
		200 POST /v1/tickets/7/refund form amount=5
		200 PUT /v1/tickets/7/photo png picture
		200 GET /reports/orgs/acme/report.csv
		403 GET /reports/orgs/acme/keys`)
}

func TestOddPathsAndNames(t *testing.T) {
	description := must(os.ReadFile("testdata/odd.yaml"))
	file, text, notes := draftedTools(t, description, "")
	wantTools(t, file, `tools:
  repos/compare: {tier: read, route: "GET /compare/{base_head}"}
  Get_a_call: {tier: read, route: "GET /calls/{sid}"}
  post_jobs_name: {tier: write, route: "POST /jobs/{name}"}
  contents: {tier: read, route: "GET /contents/{path...}"}
  ref: {tier: read, route: "GET /refs/{ref...}"}
  object: {tier: read, route: "GET /objects/{Key...}"}
  book: {tier: read, route: "GET /shelves/{name}/books/{name_2...}"}
  branch: {tier: read, route: "GET /branches/{branch}"}
  protection: {tier: read, route: "GET /branches/{branch}/protection"}
  get_twins_a: {tier: read, route: GET /twins/a}
  get_twins_b: {tier: read, route: GET /twins/b}
  get_twins_b_2: {tier: read, route: GET /twins_b}
  get_users: {tier: read, route: GET /users}
  "true": {tier: read, route: "GET /search/{query_2}/{part_1}/{user_id}"}
  名前: {tier: read, route: "GET /express/{id}"}
  upload: {tier: write, route: POST /uploads}`)
	wantIn(t, notes, "Left out GET /Users:", "Left out GET /users/:", "TRACE /users", "Left out POST /(ref/{ref}/)trigger:", "Left out GET /a//b:",
		"x-ms-paths", "several operations: 1, such as POST /jobs/{name}")
	wantIn(t, text, "# Left out GET /Users:", "# POST /jobs/{name}:purge", "CHECK: sid is the whole segment {sid}.json",
		"CHECK: branch may hold slashes", "has it on uploads.example", `# Wipe\x1b[2J tier: read`)
	expect(t, drafted(description, "", file, 0), file, `
		200 GET /compare/main...next
		200 GET /calls/CA1.json
		403 GET /calls/CA1.xml
		200 POST /jobs/7:cancel
		200 POST /jobs/7:purge
		403 POST /jobs/7:run
		200 GET /contents/src/main.go
		200 GET /refs/heads/main
		200 GET /objects/a/b
		200 GET /shelves/1/books/a/b
		200 GET /branches/main/protection
		403 GET /branches/a/b/protection
		200 GET /search/a/b/c
		200 GET /express/7`)
	if _, again, notes := draftedTools(t, description, text); again != text || strings.Contains(notes, "new:") || strings.Contains(notes, "gone:") {
		t.Errorf("a second draft says %s, and is\n%s", notes, again)
	}
}

func TestAnEarlierFileIsKept(t *testing.T) {
	const kept = `
  renamed: {route: "GET /tickets/{ticket}", tier: critical, scope: [support], labels: [sensitive_data]}
  ours: {route: "GET /repos/acme/{repo}"}
  admin: {route: "POST /admin/{rest...}", tier: critical}
  health: {route: GET /healthz, public: true}
  retired: {route: "DELETE /tickets/{id}", scope: [admin]}
  slashed: {route: GET /users/}
  PUT: {tier: critical}`
	file, text, notes := draftedTools(t, []byte(`
openapi: 3.1.0
paths:
  /tickets/{id}: {get: {operationId: get}, put: {operationId: replace}}
  /tickets/search: {get: {operationId: search}}
  /repos/{owner}/{repo}: {get: {operationId: repo}}
  /admin/users: {post: {}}
  /admin/keys: {post: {}}
  /healthz: {get: {}}
  /users: {get: {}}
  /v2/refunds: {post: {operationId: refund}}
  /notes: {get: {operationId: renamed}}`), "reads: {escaped_slash: text}\ntools:"+kept+`
  refund: {route: POST /v1/refunds, tier: critical, scope: [billing]}`)
	wantTools(t, file, "tools:"+kept+`
  refund: {route: POST /v2/refunds, tier: critical, scope: [billing]}
  search: {route: GET /tickets/search, tier: critical, scope: [support], labels: [sensitive_data]}
  replace: {route: "PUT /tickets/{id}", tier: critical}
  renamed_2: {route: GET /notes, tier: read}`)
	wantIn(t, text, "\nreads: {escaped_slash: text}\n", "no such operation\n  retired:")
	if want := `new: replace, PUT /tickets/{id}. Its requests were those of PUT, whose settings it has
new: search, GET /tickets/search. Its requests were those of renamed, whose settings it has
differs: slashed has GET /users/, so the gateway refuses the description's GET /users
changed: refund was POST /v1/refunds, and is now POST /v2/refunds
new: renamed_2, GET /notes
gone: retired, DELETE /tickets/{id}. Its entry is kept`; notes != want {
		t.Errorf("the notes are\n%s", notes)
	}
}

func TestNoDraftThatTheGatewayWouldRefuse(t *testing.T) {
	huge := []byte("openapi: 3.1.0\npaths:")
	for i := range 2500 {
		huge = fmt.Appendf(huge, "\n  /%s/%d: {get: {}}", strings.Repeat("a", 900), i)
	}
	for want, description := range map[string][]byte{"do not fit": huge, "Left out GET /../a": []byte("openapi: 3.1.0\npaths: {/../a: {get: {}}}")} {
		if _, err := DraftTools(description, "", toolsfile.File{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
