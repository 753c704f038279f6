package relay_test

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mandat/mandat/internal/gateway/httpguard"
	"github.com/mandat/mandat/internal/gateway/relay"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

const withOnward = "tools: {front/POST: {onward: [back/*]}, front/GET: {}, back/*: {}, other/*: {}}"

// A site has a gateway, front, whose server tells its caller the onward URL, so
// that a test can play that server. Back mirrors what reaches it.
type site struct {
	*mandattest.Authority
	t           *testing.T
	front, back string
	lead        *sdk.Agent
	relay       *relay.Relay
	reached     atomic.Int64
	hungUp      chan struct{}
	// authorityDown fails front's requests to the authority.
	authorityDown atomic.Bool
}

func newSite(t *testing.T, ceiling string) *site {
	t.Helper()
	t.Parallel()
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	s := &site{Authority: mandattest.New(t), t: t, relay: relay.New(log), hungUp: make(chan struct{}, 1)}
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header()[relay.Header] = r.Header[relay.Header]
		fmt.Fprintln(w, strings.Join(r.Header[relay.Header], " "))
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	t.Cleanup(upstream.Close)
	s.front = s.Tool("front", func(v *verify.Verifier) http.Handler {
		return sure(httpguard.New(httpguard.Config{Verifier: v, Upstream: upstream.URL, Transport: &http.Transport{}, Relay: s.relay, MaxBody: 1000, Log: log}))
	}, func(c *verify.Config) { c.Transport = s })
	s.back = s.Tool("back", s.guarded, func(c *verify.Config) { c.RequireBodyHash = true })
	s.Tool("other", s.guarded)
	t.Cleanup(s.relay.Close)
	s.lead = s.Lead("lead", ceiling)
	return s
}

func (s *site) RoundTrip(r *http.Request) (*http.Response, error) {
	if s.authorityDown.Load() && strings.HasPrefix(r.URL.String(), s.URL+"/") {
		return nil, io.ErrUnexpectedEOF
	}
	return http.DefaultTransport.RoundTrip(r)
}

// guarded's waits end only when the sender hangs up, and not by the verifier's own stop.
func (s *site) guarded(v *verify.Verifier) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := v.Check(r, verify.Call{Tool: "any"}); err != nil {
			verify.WriteError(w, err)
			return
		}
		body, _ := io.ReadAll(r.Body)
		s.reached.Add(1)
		switch r.URL.Path {
		case "/stream":
			fmt.Fprintln(w, "first")
			w.(http.Flusher).Flush()
			fallthrough
		case "/slow":
			<-r.Context().Done()
			s.hungUp <- struct{}{}
		case "/a/moved":
			http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusFound)
		default:
			fmt.Fprintf(w, "%s %s %s\n%v", r.Method, r.RequestURI, body, r.Header)
		}
	})
}

// call starts a call of front, and returns its onward URL and the way to end it.
func (s *site) call(method string, header http.Header) (onward string, end func()) {
	s.t.Helper()
	req := sure(http.NewRequestWithContext(s.t.Context(), method, s.front, http.NoBody))
	req.Header = header
	resp := sure(s.lead.Client().Do(req))
	s.t.Cleanup(func() { resp.Body.Close() })
	line, _ := bufio.NewReader(resp.Body).ReadString('\n')
	if resp.StatusCode != http.StatusOK || resp.Header.Get(relay.Header) != "" {
		s.t.Fatalf("the call got %s %v %s", resp.Status, resp.Header, line)
	}
	return strings.TrimSpace(line), func() { resp.Body.Close() }
}

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func answer(resp *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return fmt.Sprint(resp.StatusCode, " ", string(body))
}

func get(url string) string { return answer(http.Get(url)) }

func want(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("want %q in %.600s", part, got)
		}
	}
}

func secretOf(onward string) string { return onward[strings.LastIndex(onward, "-")+1:] }

func TestARequestIsSignedForTheVerifierItNames(t *testing.T) {
	s := newSite(t, withOnward)
	onward, _ := s.call(http.MethodPost, nil)
	want(t, onward, "http://127.0.0.1:")
	for path, parts := range map[string][]string{
		"/back":                 {"200 GET / "},
		"/back/a%2Fb/..c?q=a+b": {"200 GET /a%2Fb/..c?q=a+b "},
		"/back//a%2f;b/.../c?":  {"200 GET //a%2f;b/.../c? "},
		"/back/a?b=go;http&c=%": {"200 GET /a?b=go;http&c=% "},
		"/other/a":              {"403 ", `no tool of a verifier named \"other\"`},
		"/nobody":               {"403 ", "/VERIFIER/PATH"},
		"":                      {"403 ", "/VERIFIER/PATH"},
		"/back/../other":        {"403 ", "dot segment"},
		"/back/a/%2E%2e/b":      {"403 ", "dot segment"},
		"/back/..%2fb":          {"403 ", "dot segment"},
		"/back/%252e%252e/b":    {"403 ", "dot segment"},
		"/back/..;x/b":          {"403 ", "dot segment"},
		`/back/a\..\..\b`:       {"403 ", "dot segment"},
		"A/back":                {"403 ", "no onward URL"},
	} {
		before := s.reached.Load()
		want(t, get(onward+path), parts...)
		if reached := s.reached.Load() > before; reached != strings.HasPrefix(parts[0], "200") {
			t.Errorf("%s reached a tool: %t", path, reached)
		}
	}
	chunked := io.MultiReader(strings.NewReader("in "), strings.NewReader("chunks"))
	want(t, answer(http.Post(onward+"/back/a", "text/plain", chunked)), "200 POST /a in chunks")
}

func TestTheSecretGoesNoFurther(t *testing.T) {
	s := newSite(t, withOnward)
	onward, _ := s.call(http.MethodPost, nil)
	path := onward[strings.LastIndex(onward, "/"):]
	req := sure(http.NewRequestWithContext(t.Context(), http.MethodPost, onward+"/back"+path+"?u="+onward, strings.NewReader(onward)))
	req.Header = http.Header{relay.Header: {onward}, "Referer": {onward + "/back"}, "Accept": {"text/csv"}}
	got := answer(http.DefaultClient.Do(req))
	if want(t, got, "200 POST", "text/csv"); strings.Contains(got, secretOf(onward)) {
		t.Errorf("the next tool got the secret: %s", got)
	}
}

func TestARedirectWithinTheVerifierComesBackThroughTheRelay(t *testing.T) {
	s := newSite(t, withOnward)
	onward, _ := s.call(http.MethodPost, nil)
	want(t, get(onward+"/back/a/moved?to=/b/c"), "200 GET /b/c")
	want(t, get(onward+"/back/a/moved?to="+s.back), "200 GET / ")
	want(t, get(onward+"/back/a/moved?to="+s.front), "401 ") // which the server follows unsigned

	resp := sure(http.DefaultTransport.RoundTrip(sure(http.NewRequestWithContext(t.Context(), http.MethodGet, onward+"/back/a/moved?to=/b", http.NoBody))))
	if resp.Body.Close(); strings.Contains(resp.Header.Get("Location"), secretOf(onward)) {
		t.Errorf("the redirect holds the secret: %v", resp.Header)
	}
}

func TestACallerCannotSupplyTheURL(t *testing.T) {
	s := newSite(t, withOnward)
	forged := http.Header{relay.Header: {"forged"}, "mandat-onward": {"forged"}, "Connection": {relay.Header}}
	if onward, _ := s.call(http.MethodGet, forged); onward != "" {
		t.Errorf("a tool without onward got %q", onward)
	}
	if s.relay.Listens() {
		t.Error("the relay listens before any call has needed it")
	}
	onward, _ := s.call(http.MethodPost, forged)
	want(t, get(onward+"/back"), "200 ")
}

func TestTheURLEndsAndCancelsWhatIsUnderWay(t *testing.T) {
	const lasting = "tools: {front/POST: {onward: [back/*], onward_ttl: 10m}, back/*: {}}"
	for name, test := range map[string]struct {
		ceiling, reason string
		end             func(s *site, endCall func())
	}{
		"with the call": {withOnward, "expired", func(_ *site, endCall func()) { endCall() }},
		// The call's end may reach the hop before the stop does.
		"at a stop": {withOnward, "hop has ended", func(s *site, _ func()) { s.Revoke("lead") }},
		"at a stop after the call": {lasting, "revoked", func(s *site, endCall func()) {
			endCall()
			s.Revoke("lead")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, test.ceiling)
			onward, endCall := s.call(http.MethodPost, nil)
			stream := sure(http.Get(onward + "/back/stream"))
			defer stream.Body.Close()
			lines := bufio.NewReader(stream.Body)
			want(t, sure(lines.ReadString('\n')), "first")
			var slow sync.WaitGroup
			slow.Go(func() { want(t, get(onward+"/back/slow"), "403 ", test.reason, "part of its effect") })
			testenv.Eventually(t, "both requests to arrive", func() bool { return s.reached.Load() == 2 })

			test.end(s, endCall)
			if _, err := io.ReadAll(lines); err == nil {
				t.Error("the cut response looks complete")
			}
			slow.Wait()
			<-s.hungUp
			<-s.hungUp
			if want(t, get(onward+"/back"), "403 ", test.reason); s.reached.Load() != 2 {
				t.Error("a request got through afterwards")
			}
		})
	}
}

func TestOnwardTTLLetsTheURLOutlastTheCall(t *testing.T) {
	s := newSite(t, "tools: {front/POST: {onward: [back/*], onward_ttl: 5s}, back/*: {}}")
	onward, endCall := s.call(http.MethodPost, nil)
	endCall()
	s.call(http.MethodPost, nil) // by now the gateway has seen the first one end
	want(t, get(onward+"/back"), "200 ")
	testenv.Eventually(t, "the URL to end", func() bool { return strings.Contains(get(onward+"/back"), "hop has ended") })
}

func TestACallWithoutItsHopGoesOnAndItsURLSaysWhy(t *testing.T) {
	t.Run("no depth", func(t *testing.T) {
		s := newSite(t, "depth: 1\n"+withOnward)
		s.lead = sure(s.lead.Delegate(t.Context(), sdk.Request{Name: "last"}))
		onward, _ := s.call(http.MethodPost, nil)
		want(t, get(onward+"/back"), "403 ", "got no hop", "depth")
	})
	t.Run("no place", func(t *testing.T) {
		s := newSite(t, withOnward)
		s.relay.SetPlaces(1)
		first, endFirst := s.call(http.MethodPost, nil)
		second, _ := s.call(http.MethodPost, nil)
		want(t, get(first+"/back"), "200 ")
		want(t, get(second+"/back"), "503 ", "got no hop", "for this lead")
		endFirst()
		testenv.Eventually(t, "the place to be free", func() bool {
			next, _ := s.call(http.MethodPost, nil)
			return strings.HasPrefix(get(next+"/back"), "200 ")
		})
	})
	t.Run("no authority", func(t *testing.T) {
		s := newSite(t, withOnward)
		s.authorityDown.Store(true)
		onward, _ := s.call(http.MethodPost, nil)
		s.authorityDown.Store(false)
		want(t, get(onward+"/back"), "503 ", "got no hop")
	})
}
