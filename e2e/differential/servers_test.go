package differential

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/testenv"
)

// routes is the API that every server offers, with the narrower of two routes first.
var routes = []struct{ name, pattern string }{
	{"file", "GET /files/{value...}"},
	{"internal", "GET /docs/internal"},
	{"page", "GET /docs/{value...}"},
	{"private", "GET /private/{value...}"},
	{"project", "GET /projects/{value}"},
	{"secrets", "GET /users/{value}/secrets"},
	{"admin", "GET /users/admin"},
	{"user", "GET /users/{value}"},
	{"public_key", "GET /keys/public"},
	{"key", "GET /keys/{value}"},
	{"search", "GET /search"},
	{"pay", "POST /pay"},
	{"order", "POST /order"},
	{"note", "POST /notes"},
	{"wipe", "DELETE /notes"},
}

// A reading is what a server understood of a request.
type reading struct {
	Method string         `json:"method"`
	Path   string         `json:"path"`
	Route  string         `json:"route"` // empty if none fits
	Value  string         `json:"value"` // of the route's parameter
	Query  map[string]any `json:"query"`
	Body   any            `json:"body"`
}

type server struct {
	name, addr string
	parse      func(answer string) (reading, error)
	// reads is what a tools file can truly say of it.
	reads string
}

// read reports false if the server turned the request down, or redirected it.
func (s server) read(t *testing.T, wire string) (reading, bool) {
	t.Helper()
	status, answer := exchange(t, s.addr, wire)
	if status != http.StatusOK {
		return reading{}, false
	}
	r, err := s.parse(answer)
	if err != nil {
		t.Fatalf("%s answered %q to %q: %v", s.name, answer, wire, err)
	}
	return r, true
}

//go:embed testdata/nginx.conf
var nginxAPI string

func startServers(t *testing.T) []server {
	t.Helper()
	python, err := exec.LookPath(testenv.Tool("python/bin/python"))
	testenv.Need(t, "Python with the client's packages", err)
	py := startThree(t, exec.Command(python, filepath.Join("testdata", "apis.py")))
	node := startThree(t, testenv.Node(t, "http-apis.js"))
	proxy := func(target string) string { return startNginx(t, "location / { proxy_pass http://"+target+"; }") }
	const (
		usual     = "semicolon: text, backslash: text, decoded: once, "
		byExpress = usual + "query_semicolon: text, body: labelled, "
	)
	return []server{
		{"nginx", startNginx(t, nginxAPI), fromNginx, usual + "query_semicolon: text, escaped_slash: separator, double_slash: merged"},
		{"nginx before Express", proxy(node[0]), fromJSON, byExpress + "escaped_slash: text, double_slash: kept"},
		{"nginx with a URI before Express", proxy(node[1] + "/"), fromJSON, byExpress + "escaped_slash: separator, double_slash: merged"},
		{"Express", node[0], fromJSON, byExpress + "escaped_slash: text, double_slash: kept"},
		{"Express with qs", node[1], fromJSON, byExpress + "escaped_slash: text, double_slash: kept"},
		{"Node", node[2], routed, "semicolon: text, decoded: once, query_semicolon: text, escaped_slash: separator, body: json"},
		{"Go", serve(t, goAPI()), fromJSON, usual + "escaped_slash: text"},
		{"wsgiref", py[0], routed, usual + "query_semicolon: text, escaped_slash: separator"},
		{"http.server", py[1], routed, "backslash: text, decoded: once, query_semicolon: text, escaped_slash: separator"},
		{"Starlette", py[2], fromJSON, usual + "query_semicolon: text, escaped_slash: separator, double_slash: kept"},
		{"a lax stand-in", serve(t, http.AllowQuerySemicolons(http.HandlerFunc(laxAPI))), routed,
			"semicolon: parameter, backslash: separator, decoded: twice, query_semicolon: separator, escaped_slash: separator, double_slash: merged"},
	}
}

func startNginx(t *testing.T, locations string) string {
	t.Helper()
	addr := testenv.FreeAddr(t)
	testenv.NginxAt(t, addr, "server { listen "+addr+";\n"+locations+"}")
	return addr
}

// startThree runs a script that takes three ports, and returns their addresses.
func startThree(t *testing.T, cmd *exec.Cmd) []string {
	t.Helper()
	addrs := []string{testenv.FreeAddr(t), testenv.FreeAddr(t), testenv.FreeAddr(t)}
	cmd.Args = append(cmd.Args, port(addrs[0]), port(addrs[1]), port(addrs[2]))
	testenv.Start(t, cmd)
	testenv.Eventually(t, cmd.Args[1]+" to listen", func() bool {
		conn, err := net.Dial("tcp", addrs[2])
		return err == nil && conn.Close() == nil
	})
	return addrs
}

func serve(t *testing.T, handler http.Handler) string {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s.Listener.Addr().String()
}

func goAPI() http.Handler {
	mux := http.NewServeMux()
	for _, route := range routes {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			understood := reading{Method: r.Method, Path: r.URL.Path, Route: route.name, Value: r.PathValue("value"), Query: lists(r.URL.Query())}
			var payment struct {
				To     any `json:"to,omitempty"`
				Amount any `json:"amount,omitempty"`
				Admin  any `json:"admin,omitempty"`
			}
			if route.name == "pay" && json.NewDecoder(r.Body).Decode(&payment) == nil {
				understood.Body = payment
			} else if route.name == "order" {
				r.FormValue("item") // fills r.Form from the query and the body
				understood.Body = r.Form
			}
			_ = json.NewEncoder(w).Encode(understood)
		})
	}
	return mux
}

var pathParameter = regexp.MustCompile(`;[^/]*`)

// laxAPI takes the readings that none of the real servers here does: it drops a segment's
// parameters, decodes twice, and splits at a backslash.
func laxAPI(w http.ResponseWriter, r *http.Request) {
	target := pathParameter.ReplaceAllString(cmp.Or(r.URL.RawPath, r.URL.EscapedPath()), "")
	target = strings.ReplaceAll(decode(decode(target)), `\`, "/")
	_ = r.ParseForm() // it keeps the fields that it can read
	_ = json.NewEncoder(w).Encode(reading{Method: r.Method, Path: path.Clean(target), Query: lists(r.URL.Query()), Body: r.PostForm})
}

func lists(values url.Values) map[string]any {
	fields := map[string]any{}
	for name, list := range values {
		fields[name] = list
	}
	return fields
}

func fromJSON(answer string) (r reading, err error) {
	err = json.Unmarshal([]byte(answer), &r)
	return r, err
}

var routePatterns = func() (patterns []*regexp.Regexp) {
	syntax := strings.NewReplacer("{value...}", "(.*)", "{value}", "([^/]+)")
	for _, route := range routes {
		patterns = append(patterns, regexp.MustCompile("(?s)^"+syntax.Replace(route.pattern)+"()$"))
	}
	return patterns
}()

// routed is for a server without a router, whose application would match the decoded path.
func routed(answer string) (reading, error) {
	r, err := fromJSON(answer)
	for i, pattern := range routePatterns {
		if match := pattern.FindStringSubmatch(r.Method + " " + r.Path); match != nil {
			r.Route, r.Value = routes[i].name, match[1]
			break
		}
	}
	return r, err
}

func fromNginx(answer string) (reading, error) {
	parts := strings.Split(answer, "<>")
	r := reading{Route: parts[0], Value: parts[1], Method: parts[2], Path: parts[3], Query: map[string]any{}}
	for i, name := range []string{"owner", "tag", "all"} {
		if value := parts[4+i]; value != "" {
			r.Query[name] = decode(strings.ReplaceAll(value, "+", " ")) // nginx leaves that to the application
		}
	}
	return r, nil
}
