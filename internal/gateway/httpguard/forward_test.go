package httpguard

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/wire/audience"
	"github.com/mandat/mandat/internal/wire/urlpath"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

const (
	onePart = "--b\r\nContent-Disposition: form-data; name=%s\r\n\r\nDELETE\r\n--b--\r\n"
	asParts = "Content-Type: multipart/form-data; boundary=b"
	zipped  = "\nContent-Encoding: gzip"
)

func TestAnOpenGrantForwardsWhatWasSent(t *testing.T) {
	requests := [][2]string{
		{`POST /issues {"title":"C++ build; 100%"}`, asForm},
		{"POST /issues b=%7e+x&&a", asForm},
		{"POST /issues a=caf%E9", asForm + "; charset=ISO-8859-1"},
		{"POST /issues " + gzipped(`{"a":1}`), asJSON + zipped},
		{"POST /issues " + gzipped("a=1"), asForm + zipped},
		{"POST /issues not gzip", asJSON + zipped},
		{"POST /metrics \x01\x02", "Content-Type: application/x-protobuf\nContent-Encoding: snappy"},
		{"POST /bulk {\"a\":1}\n{\"a\":2}\n", asJSON},
		{"POST /bulk " + strings.Repeat("{}", 200), asJSON},
		{"POST /bulk " + strings.Repeat("{}\n", 200) + `{"params":{"_method":"patch"},"key":"_method"}`, "Content-Type: application/x-ndjson"},
		{`POST /run {"env":{"HTTP_PROXY":"a","http_proxy":"a"}}`, asJSON},
		{`POST /run {"a":1,"a":2}`, asJSON},
		{`POST /run 1,"path":"/x"`, asJSON},
		{`POST /run {"$httpMethod":"GET",".method":1,"a":{"_method":"x"}}`, asJSON},
		{"POST /run {\x00}\x00", asJSON + "; charset=utf-16le"},
		{"POST /run {}", "Content-Type: Application/JSON ;Charset=\"UTF-8\""},
		{"POST /run {}", "Content-Type: json"},
		{"POST /run untyped", ""},
		{"POST /run a=%82%A0&b=+", asForm + "; charset=Shift_JIS"},
		{"POST /run \uFEFF" + `{"a":{"_method":"x"},"a":1}`, asJSON},
		{"POST /run", asJSON},
		{"POST /run cut short", asParts},
		{"POST /run " + fmt.Sprintf(onePart, `"payment_method"; filename="my .method"`), asParts},
		{"GET /a", "Client_id: 7\nApp.version: 2\nDestination: Paris"},
	}
	for _, target := range []string{
		"/bucket/libstdc%2B%2B.rpm", "/a+b/%7e%c3%A9", "/api/vhosts/%2F/permissions", "/app//graphql", "//a", "/a;v=1/b", "/a%5Cb",
		"/a%252Fb", "/caf%E9", "/a%0Ab", "/pkg/.../x", "/a...b/.c", "/" + strings.Repeat("x", maxPathBytes), "/a;b//c%2Fd;e%5C%252F%3Bf//g",
		"/a?", "/?tagged=go;http", "/?q=100%", "/?a_b=1&A.b=2", "/?a=1&a[x]=2&a[_method]=3", "/?=&&x", "/?b=%2b+&a",
	} {
		requests = append(requests, [2]string{"GET " + target, ""})
	}
	for _, ceiling := range []string{anything, "{tools: [api/*], budget: {calls: 1000}}"} {
		f := start(t, ceiling, "", mirror)
		for _, request := range requests {
			words := append(strings.SplitN(request[0], " ", 3), "")
			headers := strings.Split(request[1], "\n")
			got := text(t, f.send(t, request[0], headers...))
			if !strings.HasPrefix(got, fmt.Sprintf("%s /base%s %s\n", words[0], words[1], words[2])) ||
				slices.ContainsFunc(headers, func(header string) bool { return !strings.Contains(got, header+"\r\n") }) ||
				strings.Contains(got, "Content-Type") != strings.Contains(request[1], "Content-Type") {
				t.Errorf("under %s, %.80q arrived as %.400q", ceiling, request, got)
			}
		}
	}
}

func TestDotSegmentsAndOverridesNeverPass(t *testing.T) {
	var exchanges []exchange
	refuse := func(want, header string, lines ...string) {
		for _, line := range lines {
			exchanges = append(exchanges, exchange{line, header, http.StatusForbidden, want})
		}
	}
	refuse("dot segment", "", "GET /a/../b", "GET /a/./b", "GET /a/%2e%2E/b", "GET /a/..;/b", "GET /a/%252e", "GET /a%2F..%2Fb",
		"GET /a%5C..%5Cb", "GET /..%20/b", "GET /..%00", "GET /%c0%ae%c0%ae/b", "GET /%25%32%65./b", "GET /a/..%3Bx")
	const changes = "change the method"
	refuse(changes, "", "POST /?_method=DELETE", "POST /?[_method]=DELETE", "POST /?_method[]=DELETE", "POST /?a=%zz;%5FMETHOD=DELETE",
		"POST /?+.method=DELETE", "POST /?_method%00x=DELETE", "POST / _method=DELETE")
	refuse(changes, asForm, "POST / _method=DELETE", "POST / a=%;_method=DELETE", `POST / {"_method":"DELETE"}`)
	refuse(changes, asJSON, `POST / {"_method":"DELETE"}`, `POST / {}{"\u005fmethod" :"DELETE"}`, `POST / {"a":1,"a":1,"_method":"DELETE"}`)
	refuse(changes, asJSON+"; charset=utf-16le", "POST / "+strings.Join(strings.Split(`{"_method":"DELETE"}`, ""), "\x00")+"\x00")
	for _, charset := range []string{"utf-7", "utf--7", "utf-7-imap", "utf-8; charset=utf-7"} {
		refuse("its charset", asJSON+"; charset="+charset, `POST / {"+AF8-method":"DELETE"}`, `POST / {"_method+":"DELETE"}`, `POST / {"&AF8-method":"DELETE"}`)
	}
	refuse(changes, asJSON+"\n"+asForm, "POST / _method=DELETE")
	refuse(changes, asForm+zipped, "POST / "+gzipped("_method=DELETE"), "POST / _method=DELETE", "POST / "+gzipped("_method=DELETE")+"junk")
	refuse(changes, asJSON+zipped, "POST / "+gzipped(`{"_method":"DELETE"}`))
	refuse(changes, asForm, "POST / \x00&_method\x00x=DELETE")
	refuse(changes, asJSON, "POST / "+strings.Repeat("{}", 200)+`{"_method":"DELETE"}`)
	for _, name := range []string{"_method", "a; name=_method", "_method; name*=utf-8''a", `"\_method"`, "a; name*=utf-8''%5Fmethod", "\"_met\r\nhod\"", "a; name*0=_me; name*1=thod"} {
		refuse(changes, asParts, "POST / "+fmt.Sprintf(onePart, name))
	}
	refuse(changes, "Content-Type: multipart/form-data; xboundary=b; boundary=c", "POST / \r\n\r\n"+fmt.Sprintf(onePart, "_method"))
	refuse(changes, "X-HTTP-Method-Override: DELETE", "POST /")
	refuse(changes, "X.HTTP.Method: DELETE", "POST /")
	refuse("or the path", "x_original_url: /admin", "GET /")
	refuse("never forwarded", "", "delete /", "TRACE /")
	refuse("WebSockets are not supported", "Connection: Upgrade\nUpgrade: WebSocket", "GET /")
	start(t, anything, "reads: {escaped_slash: text, semicolon: text, query_semicolon: text, decoded: once}", mirror).expect(t, exchanges)
}

func TestNoHeaderIsAddedAndAnOfferOfHTTP2IsDropped(t *testing.T) {
	f := start(t, anything, "", mirror)
	got := text(t, f.send(t, "GET /", "User-Agent: ", "Range: bytes=0-", "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AA", "Content_Type: a/b"))
	for _, unwanted := range []string{"user-agent", "accept-encoding", "upgrade", "http2", "content_type"} {
		if !strings.HasPrefix(got, "GET /base/ ") || strings.Contains(strings.ToLower(got), unwanted) {
			t.Errorf("%q, in:\n%s", unwanted, got)
		}
	}
}

// The audience has a path here, and the upstream a base path.
func TestPathsAndLinksCrossBothPrefixes(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		own := "http://" + r.Host + "/v3"
		w.Header()["Link"] = []string{
			`<` + own + `/p/a%2fb?page=2,3>; rel="next"; title="a, </v3/b>", </v3?page=9>; rel=last`,
			`<https://docs.example/v3/x>; rel=help, </v30>; rel=other, <?page=1>; rel=first`,
		}
		w.Header().Set("Location", "//"+r.Host+"/v3/a|b%2F#top")
		w.Header().Set("Content-Location", "/v3/a//b")
		fmt.Fprint(w, r.RequestURI)
	}))
	defer upstream.Close()
	authority := mandattest.New(t)
	front := httptest.NewUnstartedServer(nil)
	public := "http://" + front.Listener.Addr().String() + "/gh"
	verifier, err := verify.New(t.Context(), verify.Config{Credential: authority.AddVerifier("api", public)})
	must(t, err)
	defer verifier.Close()
	gateway, err := New(Config{Verifier: verifier, Upstream: upstream.URL + "/v3", Transport: &http.Transport{}, MaxBody: 1000, Log: slog.Default()})
	must(t, err)
	front.Config.Handler = gateway
	front.Start()
	defer front.Close()
	client := authority.Lead("lead", anything).Client()
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for sent, want := range map[string]string{"": "", "/": "/", "//a": "//a", "/a%2fb;c": "/a%2fb;c", "/a%2Fb|c d": "/a%2Fb%7Cc%20d", "/gh/é%2B": "/gh/%C3%A9%2B"} {
		resp, err := client.Get(public + sent)
		must(t, err)
		if got := text(t, resp); got != "/v3"+want {
			t.Errorf("%q arrived as %q", sent, got)
		}
		links := slices.Concat(resp.Header["Link"], resp.Header["Location"], resp.Header["Content-Location"])
		if !slices.Equal(links, []string{
			`<` + public + `/p/a%2fb?page=2,3>; rel="next"; title="a, </v3/b>", <` + public + `?page=9>; rel=last`,
			`<https://docs.example/v3/x>; rel=help, </v30>; rel=other, <?page=1>; rel=first`,
			public + "/a|b%2F#top", public + "/a//b",
		}) {
			t.Errorf("the links are %q", links)
		}
	}
}

func TestAPathThatNetURLWouldRewriteIsSentAsItIs(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(mirror))
	defer upstream.Close()
	for _, path := range []string{`/a%2fb|c`, `/a\b`, "/é%2B", "//a", "/{x}"} {
		req := &http.Request{URL: &url.URL{Scheme: "http", Host: upstream.Listener.Addr().String()}}
		urlpath.Set(req.URL, path)
		resp, err := upstream.Client().Do(req)
		must(t, err)
		if got := text(t, resp); !strings.HasPrefix(got, "GET "+path+" ") {
			t.Errorf("%s arrived as %q", path, got)
		}
	}
}

func TestATargetThatHTTP1CannotCarryIsEscaped(t *testing.T) {
	targets := make(chan string, 1)
	g := &gateway{Config: Config{Upstream: "http://api.example/v3/"}}
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		targets <- g.sentPath(r) + "?" + sentQuery(r)
	}))
	front.EnableHTTP2 = true
	front.StartTLS()
	defer front.Close()
	var err error
	g.public, err = audience.Parse(front.URL + "/gh")
	must(t, err)
	for sent, want := range map[string]string{"/gh/admin ?a=b c#d": "/admin%20?a=b%20c%23d", "/gh?a": "/?a"} {
		path, query, _ := strings.Cut(sent, "?")
		resp, err := front.Client().Do(&http.Request{URL: &url.URL{Scheme: "https", Host: front.Listener.Addr().String(), Opaque: path, RawQuery: query}})
		must(t, err)
		if text(t, resp); resp.StatusCode != http.StatusOK {
			t.Fatalf("%q got %s", sent, resp.Status)
		}
		if got := <-targets; got != want {
			t.Errorf("%q goes on as %q", sent, got)
		}
	}
}
