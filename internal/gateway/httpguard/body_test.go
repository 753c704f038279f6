package httpguard

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

func TestLongBodies(t *testing.T) {
	authority, upstream := mandattest.New(t), httptest.NewServer(http.HandlerFunc(mirror))
	defer upstream.Close()
	read := make(chan int, 1)
	url := authority.Tool("api", func(v *verify.Verifier) http.Handler {
		gateway, err := New(Config{Verifier: v, Upstream: upstream.URL, Transport: &http.Transport{}, MaxBody: 1 << 20, Log: slog.Default()})
		must(t, err)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			source := strings.NewReader(string(body))
			r.Body = io.NopCloser(source)
			gateway.ServeHTTP(w, r)
			read <- len(body) - source.Len()
		})
	})
	writer := authority.Lead("writer", "tools: {api/POST: {args: {path: {}, body: {fields: {to: {one_of: [bob]}, text: {}}}}}}")
	long := strings.Repeat("x", 100<<10)
	toBob := `{"to":"bob","text":"` + long + `"}`
	for name, c := range map[string]struct {
		agent           *sdk.Agent
		mediaType, body string
		want            string
		unread          bool
	}{
		"JSON":              {writer, "application/json", toBob, toBob, false},
		"a form":            {writer, "application/x-www-form-urlencoded", "to=bob&text=" + long, "to=bob&text=" + long, false},
		"an empty form":     {authority.Lead("any", anything), "application/x-www-form-urlencoded", strings.Repeat("&", len(long)), "POST / &&&", false},
		"a wrong argument":  {writer, "application/json", strings.Replace(toBob, "bob", "eve", 1), `"reason":"argument"`, false},
		"a read-only agent": {authority.Lead("reader", "{tools: [api/*], tier: read}"), "application/json", toBob, `"reason":"tier"`, true},
		"another tool":      {authority.Lead("getter", "tools: [api/GET]"), "application/json", toBob, `"reason":"tool"`, true},
	} {
		resp, err := c.agent.Client().Post(url, c.mediaType, strings.NewReader(c.body))
		must(t, err)
		if got, taken := text(t, resp), <-read; !strings.Contains(got, c.want) || (taken == 0) != c.unread {
			t.Errorf("%s: got %.200s, after reading %d bytes", name, got, taken)
		}
	}
}

// closingLate closes a request's body only after the answer has begun, as a busy transport may.
type closingLate struct{ http.RoundTripper }

func (c closingLate) RoundTrip(r *http.Request) (*http.Response, error) {
	body := r.Body
	defer func() { time.AfterFunc(10*time.Millisecond, func() { _ = body.Close() }) }()
	r.Body = io.NopCloser(body)
	return c.RoundTripper.RoundTrip(r)
}

func TestAStreamedAnswerHoldsNeitherRoomNorBody(t *testing.T) {
	end := make(chan struct{})
	authority, upstream := mandattest.New(t), httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		_ = http.NewResponseController(w).Flush()
		<-end
	}))
	defer upstream.Close()
	defer close(end)
	transport := &http.Transport{}
	transport.RegisterProtocol("http", closingLate{&http.Transport{}})
	url := authority.Tool("api", func(v *verify.Verifier) http.Handler {
		gateway, err := New(Config{Verifier: v, Upstream: upstream.URL, Transport: transport, MaxBody: 8 << 20, Log: slog.Default()})
		must(t, err)
		return gateway
	})
	const streams, size = 80, 1 << 20 // over twice a lead's room
	agent, body := authority.Lead("any", anything), `{"prompt":"`+strings.Repeat("x", size)+`"}`
	for i := range streams {
		resp, err := agent.Client().Post(url, "application/json", strings.NewReader(body))
		if must(t, err); resp.StatusCode != http.StatusOK {
			t.Fatalf("stream %d got %s", i+1, resp.Status)
		}
		defer resp.Body.Close()
	}
	var memory runtime.MemStats
	runtime.GC()
	if runtime.ReadMemStats(&memory); memory.HeapAlloc > streams*size*7/4 { // the client keeps one copy of each
		t.Errorf("%d MiB are held", memory.HeapAlloc>>20)
	}
}
