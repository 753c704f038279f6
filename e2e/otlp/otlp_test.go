package otlp

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/sdk"
)

var trace = api.Trace{TraceID: "4bf92f3577b34da6a3ce929d0e0e4736", SpanID: "00f067aa0ba902b7"}

// A site has an authority that did not export at first, a gateway, and a lead whose calls the authority decides too.
type site struct {
	*e2etest.Authority
	t     *testing.T
	to    *collector
	flags []string
	url   string
	lead  *sdk.Agent
	calls int
}

func newSite(t *testing.T, protocol string, flags ...string) *site {
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(upstream.Close)
	flags = append(flags, "--lease", "1s")
	s := &site{Authority: e2etest.Serve(t, flags...), t: t, to: startCollector(t, protocol)}
	s.flags, s.url = slices.Concat(flags, []string{"--url", s.URL, "--data", s.Dir}), s.Gateway("api", "--http", upstream.URL).URL
	s.lead = s.Lead("lead", "{tools: [api/GET], budget: {calls: 100000}}")
	s.call(30)
	if h := s.health(); h != nil {
		t.Fatalf("with no variable set: %+v", h)
	}
	return s
}

// serve starts a replica that exports.
func (s *site) serve(addr string, flags ...string) *testenv.Process {
	cmd := e2etest.Command(s.t, slices.Concat([]string{"serve", "--listen", addr}, s.flags, flags)...)
	cmd.Env = append(cmd.Env, s.to.variables()...)
	p := testenv.Start(s.t, cmd)
	testenv.Eventually(s.t, "the authority", func() bool { return get("http://"+addr+"/readyz") == "ready\n" })
	return p
}

func get(url string) string {
	resp, err := http.Get(url)
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return string(body)
}

// call has n calls admitted. After a restart the gateway may need a new lease first.
func (s *site) call(n int) {
	s.t.Helper()
	for range n {
		testenv.Eventually(s.t, "a call to pass", func() bool {
			req := sure(http.NewRequest(http.MethodGet, s.url, http.NoBody))
			req.Header.Set("traceparent", trace.Traceparent())
			resp, err := s.lead.Client().Do(req)
			return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
		})
	}
	s.calls += n
}

func (s *site) health() *event.OTLPHealth {
	return sure(client.Call(s.t.Context(), s.Client, event.Health, event.HealthQuery{})).OTLP
}

// wantAll waits for the export, and holds what arrived to "audit export", byte for byte.
func (s *site) wantAll() {
	s.t.Helper()
	export := s.Run("audit", "export")
	testenv.Eventually(s.t, "the export to catch up", func() bool { h := s.health(); return h != nil && h.Lag == 0 && h.Trouble == "" })
	for text := range strings.Lines(export) {
		var line event.Line
		if must(s.t, json.Unmarshal([]byte(text), &line)); line.Entry == nil {
			continue
		}
		var bodies []string
		for _, r := range s.to.find("mandat.index", fmt.Sprint(*line.Index)) {
			bodies = append(bodies, r.Body().Str())
		}
		if slices.Contains(bodies, string(line.Entry)) == strings.Contains(text, poison) {
			s.t.Fatalf("of entry %d the collector has %q", *line.Index, bodies)
		}
	}
}

func (s *site) hang() {
	before := s.to.held.Load()
	s.to.hangs.Store(true)
	s.call(1)
	testenv.Eventually(s.t, "a request to hang", func() bool { return s.to.held.Load() > before })
}

// survive takes a site through each failure. Crash kills the replica that is sending.
func (s *site) survive(crash func()) {
	s.wantAll()
	s.hang()
	s.call(20)
	crash()
	s.to.hangs.Store(false)
	s.call(20)
	s.wantAll()

	s.to.stop()
	s.call(20)
	testenv.Eventually(s.t, "health to tell", func() bool { h := s.health(); return h.Trouble != "" && h.Lag >= 20 })
	if page := get("http://" + s.Addr + "/metrics"); !strings.Contains(page, "\nmandat_authority_otlp_lag_entries ") || strings.Contains(page, "otlp_lag_entries 0") {
		s.t.Errorf("the metrics show no lag:\n%s", page)
	}
	s.to.start()
	s.AddLead(poison, "tools: [api/GET]")
	s.Revoke(s.lead.DID().String())
	s.wantAll()

	allowed := s.to.find("mandat.verdict", "allowed")
	if len(allowed) < s.calls { // a call that failed may have been allowed too
		s.t.Errorf("%d calls have %d records", s.calls, len(allowed))
	}
	for _, r := range allowed {
		if r.TraceID().String() != trace.TraceID || r.SpanID().String() != trace.SpanID || r.EventName() != "mandat.decision" || attribute(r, "mandat.tool") != "api/GET" {
			s.t.Fatalf("a decision has the trace %s %s, and %v", r.TraceID(), r.SpanID(), r.Attributes().AsRaw())
		}
		if at := r.Timestamp().AsTime(); r.SeverityText() != "INFO" || time.Since(at).Abs() > time.Hour || r.ObservedTimestamp().AsTime().Before(at) {
			s.t.Fatalf("a decision is %q, of %v, and observed at %v", r.SeverityText(), at, r.ObservedTimestamp())
		}
	}
	h, omitted := s.health(), s.to.find("mandat.omitted", "true")
	if len(omitted) != 1 || h.Missed != 1 || !strings.Contains(h.LastMiss, "entry "+attribute(omitted[0], "mandat.index")+":") || !strings.Contains(h.LastMiss, "cannot index") {
		s.t.Errorf("%d stand-ins, and %+v", len(omitted), h)
	}
	examination := testenv.Start(s.t, e2etest.Command(s.t, "doctor", "--as", s.Operator))
	_ = examination.Wait() // it may find the gateway slow
	if doctor := examination.Output(); !strings.Contains(doctor, "it has missed 1") || strings.Contains(doctor+s.Output(), secret) {
		s.t.Errorf("the doctor says %s\nand the log %s", doctor, s.Output())
	}
	s.to.mu.Lock()
	defer s.to.mu.Unlock()
	if r := s.to.resource; r["service.name"] != "authority" || r["region"] != "north" || r["mandat.issuer"] != s.URL {
		s.t.Errorf("the resource is %v", r)
	}
}

func TestEveryEntryArrivesFromSQLiteOverHTTP(t *testing.T) {
	t.Parallel()
	s := newSite(t, "http/protobuf")
	restart := func() {
		s.Kill()
		s.Process = s.serve(s.Addr)
	}
	restart()
	s.survive(restart)

	// After a restore other entries take the same indexes, and must not pass for repeats.
	backup, dir := filepath.Join(t.TempDir(), "backup"), t.TempDir()
	s.Run("backup", backup, "--data", s.Dir)
	s.AddLead("lost", "tools: [api/GET]")
	s.wantAll()
	s.Kill()
	restored := []string{"--secret-file", filepath.Join(s.Dir, "secret"), "--data", dir}
	s.Run(append([]string{"restore", backup}, restored...)...)
	s.serve(s.Addr, restored...)
	s.wantAll()
	if restore := s.to.find("mandat.kind", "restore"); len(restore) != 1 || len(s.to.find("mandat.index", attribute(restore[0], "mandat.index"))) != 2 {
		t.Errorf("want the restore and the lost entry at one index: %v", restore)
	}
}

func TestEveryEntryArrivesFromTwoReplicasOverGRPC(t *testing.T) {
	t.Parallel()
	s := newSite(t, "grpc", "--postgres", testenv.Database(t), "--secret-file", file(t, rand.Text()+rand.Text()))
	first := s.serve(testenv.FreeAddr(t))
	s.wantAll()
	s.Kill()
	s.Process = s.serve(s.Addr)
	s.survive(first.Kill)
}

func TestACodingAgentsAuthorityIgnoresItsHostsVariables(t *testing.T) {
	t.Parallel()
	home, to := t.TempDir(), startCollector(t, "http/protobuf")
	defer e2etest.KillDaemons(t, home)
	project, addr := t.TempDir(), testenv.FreeAddr(t)
	run := func(args ...string) string {
		cmd := e2etest.Command(t, args...)
		cmd.Dir, cmd.Env = project, slices.Concat(cmd.Env, to.variables(), []string{"HOME=" + home, "MANDAT_LISTEN=" + addr, "CLAUDE_CONFIG_DIR="})
		p := testenv.Start(t, cmd)
		must(t, p.Wait())
		return p.Output()
	}
	run("init", "claude-code")
	run("audit", "list")
	if page := get("http://" + addr + "/metrics"); !strings.Contains(page, "log_entries") || strings.Contains(page, "otlp") {
		t.Errorf("it exports:\n%s", page)
	}
}
