package httpguard

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/wire/intake"
)

const limited = `
tools:
  api/GET:
    args:
      path: {path_under: [/repo], path_not_match: [.git]}
      query: {optional: true}
  api/REPORT:
    args:
      path: {}
      query: {nullable: true, other_fields: allow, fields: {user: {prefix: al}, role: {optional: true, none_of: [root]}}}
  api/OPTIONS: {args: {path: {none_of: [/admin, /admin/keys]}}}
  api/PUT: {args: {path: {path_under: [/repo]}, query: {optional: true}, body: {}}}
  api/MOVE: {args: {path: {path_under: [/repo]}}}
  api/POST:
    args:
      path: {}
      body:
        other_fields: allow
        fields: {to: {optional: true, equals: bob}, opts: {optional: true, nullable: true, fields: {dry: {equals: true}}}}
`

func TestEveryReadingMustBeAllowed(t *testing.T) {
	f := start(t, limited, "", mirror)
	f.expect(t, []exchange{
		{"GET /repo/a//b", "", 200, "/base/repo/a//b "},
		{"GET /repo/a%2Fb;v=1/c%2520d?a=%;b", "", 200, "/base/repo/a%2Fb;v=1/c%2520d?a=%;b "},
		{"GET /repo%2Fa", "", 403, "escaped_slash: text or separator"},
		{"GET /repo;v=1/a", "", 403, "semicolon: text or parameter"},
		{"GET /repo/a%5Cb", "", 403, "backslash: text or separator"},
		{"GET /repo/a%2F.git", "", 403, "excluded name"},
		{"GET /repo/caf%E9", "", 403, "not plain UTF-8"},
		{"GET /repo/.../a", "", 403, "only dots and spaces"},
		{"GET /repo/a;b//c%2Fd;e%5C%252F%3Bf//g;h%2F%2Fi%255C;j/k", "", 403, "cannot be read"},
		{"OPTIONS /other//a;b", "", 200, ""},
		{"OPTIONS /admin//keys", "", 403, "double_slash: kept or merged"},
		{"OPTIONS //host/admin", "", 403, "double_slash"},
		{"OPTIONS /admin%2fkeys", "", 403, "excluded"},
		{"OPTIONS /admin%25%32%46keys", "", 403, "decoded: once or twice"},
		{"OPTIONS /admin%5ckeys", "", 403, "excluded"},
		{"OPTIONS /admin;x/keys", "", 403, "excluded"},
		{"OPTIONS /admin;x/other", "", 403, "excluded"},
		{"OPTIONS /admin%3Bx", "", 403, "excluded"},
		{"OPTIONS /admin/;x/keys", "", 403, "excluded"},

		{"REPORT /a%00?user=al&tagged=go;http&q=100%", "", 200, ""},
		{"REPORT /?user=al&x=1;role=root", "", 403, "query_semicolon: text or separator"},
		{"REPORT /?user=al;x", "", 403, "is missing"},
		{"REPORT /?user=al&a%5Bb%5D=1&q=c[d]=e", "", 200, ""},
		{"REPORT /?user=al%5d=x", "", 403, "where Express ends the name"},
		{"REPORT /?%75ser=al", "", 403, "needless escape"},
		{"REPORT /?user=al&%72ole=root", "", 403, "excluded"},
		{"REPORT /?user=al%", "", 403, "not percent-encoded"},
		{"REPORT /?user=al&USER=x", "", 403, "two ways"},
		{"REPORT /?user=al&user[x]=1", "", 403, "brackets"},
		{"REPORT /??role=root&user=al", "", 403, "not plain text"},
		{"REPORT /?" + strings.Repeat("&", maxFields) + "user=al", "", 403, "over 1000 fields"},

		{"PUT /repo/a?x=;%zz " + gzipped("a"), "Content-Type: text/plain" + zipped, 200, ""},
		{`POST / {"to":"bob","env":{"HTTP_PROXY":"a","http_proxy":"a"}}`, asJSON, 200, "http_proxy"},
		{`POST / {"to":"eve","env":{"HTTP_PROXY":"a","http_proxy":"a"}}`, asJSON, 403, "not the allowed"},
		{`POST / {"opts":{"dry":true,"DRY":false}}`, asJSON, 403, "duplicate name"},
		{`POST / {"to":"bob","to":"eve"}`, asJSON, 403, "duplicate name"},
		{`POST / {"to":"bob"} {"to":"bob"}`, asJSON, 200, ""},
		{`POST / {"to":"bob"} {"to":"eve"}`, asJSON, 403, "more data"},
		{`POST / {"to":"bob"},"path":"/x"`, asJSON, 403, "cannot be read"},
		{"POST / \uFEFF{\"to\":\"bob\"}", asJSON, 200, ""},
		{"POST / " + gzipped(`{"to":"bob"}`), asJSON + zipped + "\nConnection: Content-Encoding", 200, "Content-Encoding: gzip"},
		{"POST / " + gzipped(`{"to":"eve"}`), asJSON + zipped, 403, "not the allowed"},
		{"POST / " + gzipped(`{"to":"bob"}`) + "junk", asJSON + zipped, 403, "Content-Encoding"},
		{"POST / " + gzipped("to=bob"), asForm + zipped, 403, "Content-Encoding"},
		{`POST / {"to":"eve"}`, asForm, 403, "body: json or labelled"},
		{`POST / {"to":"bob"}`, asForm, 200, ""},
		{`POST / {"to":"eve"}&to=bob`, asForm, 403, "body: json"},
		{`POST / {"to":"bob","x":"&to=eve&"}`, asForm, 403, "body: json"},
		{"POST / \uFEFFto=eve", asForm, 403, "not plain text"},
		{`POST / {"x":"&to=eve&"}`, asForm + "+json", 403, "one valid Content-Type"},
		{"POST / to=bob", asForm + "; charset=ISO-8859-1", 200, ""},
		{"POST / to=bob&x=%C3%A9", asForm + "; charset=ISO-8859-1", 403, "not in UTF-8"},
		{`POST / {"to":"bob"}`, asJSON + "; charset=utf-7", 403, "not in UTF-8"},
		{`POST / {"to":"bob"}`, asJSON + "\n" + asForm, 403, "one valid Content-Type"},

		{"MOVE /repo/a", "Destination: " + f.url + "/repo/b", 200, "Destination: " + f.upstream.URL + "/base/repo/b"},
		{"MOVE /repo/a", "Destination: /repo/b", 200, "Destination: /base/repo/b"},
		{"MOVE /repo/a", "Destination: /etc/b", 403, "outside"},
		{"MOVE /repo/a", "Destination: /repo/../b", 403, "dot segment"},
		{"MOVE /repo/a", "Destination: " + f.upstream.URL + "/repo/b", 403, "one URL below"},
	})
}

func TestTheToolsFileSaysHowTheAPIReads(t *testing.T) {
	start(t, limited, "reads: {escaped_slash: separator, semicolon: parameter, double_slash: merged, backslash: separator, decoded: twice, body: json}", mirror).expect(t, []exchange{
		{"GET //repo;v=1%5Ca", "", 200, ""},
		{"GET /repo%252Fa", "", 200, ""},
		{"OPTIONS /admin;a//keys", "", 403, "excluded"},
		{`POST / {"to":"bob","x":"&to=eve&"}`, asForm, 200, asForm},
		{`POST / {"to":"bob"}`, "", 200, ""},
		{`POST / {"to":"eve"}`, "Content-Type: text/plain", 403, "not the allowed"},
		{`POST / {"_method":"PUT"}`, "Content-Type: text/plain", 403, "change the method"},
	})
	start(t, limited, "reads: {escaped_slash: text, semicolon: text, double_slash: kept, backslash: text, decoded: once, query_semicolon: text, field_names: standard, body: labelled}", mirror).expect(t, []exchange{
		{"OPTIONS /admin%2Fkeys", "", 200, ""},
		{"OPTIONS /admin%252Fkeys", "", 200, ""},
		{"OPTIONS /admin;x", "", 200, ""},
		{"OPTIONS /admin//keys", "", 200, ""},
		{"GET /repo%2Fa", "", 403, "outside"},
		{`POST / {"to":"eve"}`, asForm, 200, ""},
		{"POST / x=1;to=eve", asForm, 200, ""},
		{"REPORT /?%75ser=al[0]=x", "", 200, "?%75ser=al[0]=x "},
	})
}

const projects = `
tools:
  project: {route: "GET /projects/{id}"}
  hooks: {route: "GET /projects/{id}/hooks"}
  me: {route: GET /users/me}
  user: {route: "GET /users/{id}"}
`

func TestReadingsMayTakeDifferentRoutes(t *testing.T) {
	const ceiling = "tools: {api/project: {args: {id: {prefix: group}}}, api/me: {}}"
	start(t, ceiling, projects, mirror).expect(t, []exchange{
		{"GET /projects/group%2Fproject", "", 403, "escaped_slash"},
		{"GET /projects/group%2Fhooks", "", 403, "api/hooks"},
		{"GET /projects/group;v=1", "", 200, ""},
		{"GET /projects/%FF", "", 403, "which route"},
		{"GET /users/%6De", "", 403, "until its escapes are decoded"},
	})
	start(t, "tools: {api/project: {args: {id: {equals: group/project}}}}", projects+"reads: {escaped_slash: text}", mirror).expect(t, []exchange{
		{"GET /projects/group%2Fproject", "", 200, "GET /base/projects/group%2Fproject "},
		{"GET /projects/group%2Fother", "", 403, "not the allowed"},
	})
	start(t, "{tools: [api/*], budget: {calls: 9}}", projects, mirror).expect(t, []exchange{
		{"GET /projects/group;v=1", "", 200, ""},
		{"GET /projects/group%2Fhooks", "", 403, "must fit one route"},
	})
}

func TestASupervisedCallHasOneReadingOrIsUnread(t *testing.T) {
	start(t, `
budget: {usd: 100}
tools:
  api/GET: {args: {path: {path_under: [/repo]}, query: {optional: true}}}
  api/POST: {cost: {usd: body.amount}}
  api/PUT:
    cases:
      - args: {path: {none_of: [/admin/keys]}}
      - approvals: 1
`, "", mirror).expect(t, []exchange{
		{"GET /repo/a%2Bb?a=1;b", "", 200, ""},
		{"GET /repo/a//b", "", 403, "double_slash"},
		{`POST /a//b {"amount":1,"env":{"A":1,"a":1}}`, asJSON, 200, ""},
		{"POST / " + gzipped(`{"amount":500}`), asJSON + zipped, 403, "budget"},
		{`POST / {"amount":1,"Amount":500}`, asJSON, 403, "duplicate name"},
		{`POST / {"amount":1}{"amount":500}`, asJSON, 403, "more data"},
		{"PUT /admin/other", "", 200, ""},
		{"PUT /admin//keys", "", 403, "approv"},
	})
}

func TestManyPartsTakeNoMemory(t *testing.T) {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat("--b\r\n\r\n\r\n", 900_000)+"--b--\r\n"))
	r.Header.Set("Content-Type", "multipart/form-data; boundary=b")
	body := intake.Hold(nil, r, intake.NewRoom(8<<20), 8<<20)
	_, err := body.Bytes()
	must(t, err)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err = openContent(r, body, toolsfile.Reads{})
	if runtime.ReadMemStats(&after); err != nil || after.TotalAlloc-before.TotalAlloc > 4<<20 {
		t.Errorf("it took %d bytes: %v", after.TotalAlloc-before.TotalAlloc, err)
	}
}

// FuzzReadingsHoldGos compares with what net/url and path make of a request.
func FuzzReadingsHoldGos(f *testing.F) {
	f.Add("/a%20b//%3F%2f;x", "a=1&a=+&b;c&%C3%A9=%26")
	g := &gateway{habits: habitsOf(toolsfile.Reads{})}
	f.Fuzz(func(t *testing.T, escaped, rawQuery string) {
		paths, _, _ := g.readPath(escaped)
		if decoded, err := url.PathUnescape(escaped); err == nil && paths != nil && escaped != "" {
			if !slices.ContainsFunc(paths, func(p []string) bool { return "/"+strings.Join(p, "/") == decoded }) ||
				slices.Contains(strings.Split(decoded, "/"), "..") || !path.IsAbs(decoded) {
				t.Fatalf("%q is not among %q", decoded, paths)
			}
		}
		parsed, _ := url.ParseQuery(rawQuery)
		if !slices.ContainsFunc(readFields("", rawQuery, toolsfile.Reads{}).readings, func(r reading) bool {
			return r.unread || equalFields(r.json, parsed)
		}) {
			t.Fatalf("%q is not among the readings", parsed)
		}
	})
}

func equalFields(object []byte, want url.Values) bool {
	var got map[string]any
	if object != nil && json.Unmarshal(object, &got) != nil {
		return false
	}
	return maps.EqualFunc(got, want, func(value any, list []string) bool {
		return value == any(list[0]) && len(list) == 1 || fmt.Sprint(value) == fmt.Sprint(list)
	})
}
