package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/jws"
	"github.com/mandat/mandat/sdk"
)

// logbook is a tool that notes the decision of each call that reaches it.
type logbook struct {
	mu        sync.Mutex
	decisions []string
}

func newLogbook(t *testing.T) (*logbook, string) {
	l := &logbook{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.decisions = append(l.decisions, r.Header.Get("Mandat-Decision"))
	}))
	t.Cleanup(server.Close)
	return l, server.URL
}

func (l *logbook) read() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.decisions
}

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func clientOf(path string) *client.Client {
	own := sure(credential.Load(path))
	return sure(client.New(own.Issuer, own.Key, client.Options{}))
}

func TestKillsLoseAndRepeatNoDecision(t *testing.T) {
	a := e2etest.Serve(t)
	tool, upstream := newLogbook(t)
	g := a.Gateway("files", "--http", upstream)
	lead := a.Lead("lead", "tools: {files/GET: {}}")
	load, stop := context.WithCancel(t.Context())
	var calling sync.WaitGroup
	for range 4 {
		calling.Go(func() {
			for load.Err() == nil {
				if e2etest.Outcome(lead, g.URL) != e2etest.Admitted {
					time.Sleep(5 * time.Millisecond)
				}
			}
		})
	}
	random := rand.New(rand.NewPCG(5, 9))
	run := func() {
		goal := len(tool.read()) + 1 + random.IntN(150)
		testenv.Eventually(t, "calls to reach the tool", func() bool { return len(tool.read()) >= goal })
	}
	for round := range 6 {
		if run(); round%3 != 0 {
			a.Kill()
			run() // on the lease, into the spool
		}
		if round%3 != 1 {
			g.Kill()
		}
		if a.Exited() {
			a.Start()
		}
		if g.Exited() {
			g.Process = testenv.Start(t, e2etest.Command(t, "gateway", "--as", g.Credential, "--listen", strings.TrimPrefix(g.URL, "http://"), "--http", upstream))
		}
	}
	run()
	stop()
	calling.Wait()
	testenv.Eventually(t, "the spool to be empty", func() bool {
		for _, path := range sure(filepath.Glob(filepath.Join(filepath.Dir(g.Credential), "*.spool", "*", "*"))) {
			if info, err := os.Stat(path); err == nil && info.Size() > 0 {
				return false
			}
		}
		return true
	})

	export, entries := a.Run("audit", "export"), map[string]int{}
	for _, id := range regexp.MustCompile(`dec_\w{26}`).FindAllString(export, -1) {
		entries[id]++
	}
	for _, id := range tool.read() {
		if entries[id] != 1 {
			t.Errorf("call %q reached the tool, and has %d entries", id, entries[id])
		}
	}
	t.Logf("%d calls reached the tool, and %d were recorded", len(tool.read()), len(entries))
	a.Run("audit", "verify", tempFile(t, export))
}

func TestARekeyLosesNoDecision(t *testing.T) {
	a := e2etest.Serve(t, "--lease", "3s")
	tool, upstream := newLogbook(t)
	g := a.Gateway("files", "--http", upstream)
	lead := a.Lead("lead", "tools: {files/GET: {}}")
	admitted := func() bool { return e2etest.Outcome(lead, g.URL) == e2etest.Admitted }
	recorded := func() bool {
		export := a.Run("audit", "export")
		return !slices.ContainsFunc(tool.read(), func(id string) bool { return strings.Count(export, id) != 1 })
	}
	rekey := func(name string) (credential string) {
		credential = filepath.Join(filepath.Dir(g.Credential), name)
		a.Run("verifier", "rekey", "files", "--out", credential)
		return credential
	}
	restart := func(credential string) {
		g.Kill()
		g.Process = testenv.Start(t, e2etest.Command(t, "gateway", "--as", credential, "--listen", strings.TrimPrefix(g.URL, "http://"), "--http", upstream))
		testenv.Eventually(t, "a call under the new key", admitted)
	}

	// The old key goes on admitting until its lease ends.
	testenv.Eventually(t, "a call", admitted)
	var calling sync.WaitGroup
	calling.Go(func() {
		for banned := false; !banned && t.Context().Err() == nil; admitted() {
			page, _ := client.Call(t.Context(), a.Client, event.List, event.Query{Kind: event.KindChange})
			banned = len(page.Entries) > 0
		}
	})
	second := rekey("second.json")
	calling.Wait()
	testenv.Eventually(t, "the old key's last decisions", recorded)
	testenv.Eventually(t, "the old key to be refused", func() bool {
		_, err := client.Call(t.Context(), clientOf(g.Credential), event.Ship, event.Batch{ID: event.BatchID.New(time.Now())})
		return api.InvalidClient.Is(err)
	})

	// What a dead process left is shipped from the new key's folder.
	restart(second)
	a.Kill()
	if !admitted() {
		t.Fatal("the lease did not outlast the authority")
	}
	g.Kill()
	a.Start()
	restart(rekey("third.json"))
	spools := filepath.Dir(g.Credential)
	folder := sure(filepath.Glob(filepath.Join(spools, "third.spool", "*")))[0]
	if recorded() {
		t.Fatal("nothing was left in the spool")
	}
	for _, path := range sure(filepath.Glob(filepath.Join(spools, "second.spool", "*", "*"))) {
		if err := os.Rename(path, filepath.Join(folder, filepath.Base(path))); err != nil {
			t.Fatal(err)
		}
	}
	testenv.Eventually(t, "the moved decisions", recorded)
}

// Windows PowerShell reads a program's output in the console's code page, and
// redirects it as UTF-16.
func TestAnExportSurvivesARedirectInPowerShell(t *testing.T) {
	a := e2etest.Serve(t)
	lead := a.Lead("lead", "audience: [https://files.example]")
	sure(lead.Delegate(t.Context(), sdk.Request{Name: "reader", Intent: "für Zoë \U0001F600"}))
	read := sure(charmap.CodePage437.NewDecoder().String(strings.ReplaceAll(a.Run("audit", "export"), "\n", "\r\n")))
	a.Run("audit", "verify", tempFile(t, sure(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(read))))
}

func TestNoValueTokenOrKeyIsRecorded(t *testing.T) {
	a, metrics := e2etest.Serve(t), testenv.FreeAddr(t)
	_, upstream := newLogbook(t)
	g := a.Gateway("files", "--http", upstream, "--metrics", metrics)
	private := a.Gateway("private", "--http", upstream, "--omit-proofs")
	lead := a.Lead("lead", "tools: {files/*: {}, private/*: {}}")
	reader := sure(lead.Delegate(t.Context(), sdk.Request{Name: "reader", Tools: []string{"files/GET"}}))
	for _, agent := range []*sdk.Agent{lead, reader} { // allowed, then denied
		sure(agent.Client().Post(g.URL+"/visible-path?q=CANARY", "application/json", strings.NewReader(`{"to":"CANARY"}`)))
	}
	sure(lead.Client().Get(private.URL + "/CANARY"))
	// A client that signs the query too.
	own, token := sure(credential.Parse(reader.Credential())), sure(reader.Token(t.Context()))
	careless := sure(http.NewRequest(http.MethodGet, g.URL+"/?q=CANARY", nil))
	careless.Header.Set("Authorization", "DPoP "+token)
	careless.Header.Set("DPoP", sure(jws.NewSigner(own.Key.PrivateKey(), jws.Header{Type: "dpop+jwt", Key: own.Key.DID().PublicKey()}).Sign(map[string]any{
		"jti": "1", "htm": "GET", "htu": careless.URL.String(), "iat": time.Now().Unix(), "ath": dpop.Hash([]byte(token)),
	})))
	sure(http.DefaultClient.Do(careless))
	sure(http.Get(a.URL + "/CANARY"))
	testenv.Eventually(t, "four decisions", func() bool { return strings.Count(a.Run("audit", "list"), "dec_") == 4 })

	export := a.Run("audit", "export")
	shown := a.Run("audit", "list", "--json") + a.Output() + g.Output() + private.Output()
	for _, url := range []string{a.URL, "http://" + metrics} {
		page := string(sure(io.ReadAll(sure(http.Get(url + "/metrics")).Body)))
		if shown += page; !strings.Contains(page, `decisions_total{reason="tool",verdict="denied",verifier="files"} 1`) {
			t.Errorf("%s does not count the refusal", url)
		}
	}
	secrets := []string{"CANARY", token[len(token)-40:], own.RefreshToken, base64.RawURLEncoding.EncodeToString(own.Key.PrivateKey().Seed())}
	for _, secret := range secrets {
		if strings.Contains(unwrapped(export+shown), secret) {
			t.Errorf("%.12s… was recorded or shown", secret)
		}
	}
	// The stated limit: an agent's proof, which only exports and receipts hold, has the path.
	if !strings.Contains(unwrapped(export), "visible-path") || strings.Contains(unwrapped(shown), "visible-path") {
		t.Error("the path is not in the export alone")
	}
	if report := a.Run("audit", "verify", tempFile(t, export)); !strings.Contains(report, "2 without the agent's proof") {
		t.Errorf("got %s", report)
	}
}

func TestTheAuthoritysMetricsCanLeaveItsPublicPort(t *testing.T) {
	private := testenv.FreeAddr(t)
	a := e2etest.Serve(t, "--metrics", private)
	for url, want := range map[string]bool{a.URL: false, "http://" + private: true} {
		page := string(sure(io.ReadAll(sure(http.Get(url + "/metrics")).Body)))
		if strings.Contains(page, "mandat_authority_database_up 1") != want {
			t.Errorf("%s: got %.200s", url, page)
		}
	}
}

// unwrapped adds to text the parts of the JWTs in it.
func unwrapped(text string) string {
	var out strings.Builder
	for _, part := range regexp.MustCompile(`eyJ[\w-]+`).FindAllString(text, -1) {
		decoded, _ := base64.RawURLEncoding.DecodeString(part)
		out.Write(decoded)
	}
	return text + out.String()
}

func TestFromACallToItsPerson(t *testing.T) {
	a := e2etest.Serve(t)
	tool, upstream := newLogbook(t)
	g := a.Gateway("files", "--http", upstream)
	leadFile := filepath.Join(t.TempDir(), "lead.json")
	a.Run("agent", "add", "lead", "--owner", "ana@example.com", "--grant", tempFile(t, "tools: {files/GET: {}}"), "--out", leadFile)
	lead := sure(sdk.Load(leadFile))
	reader := sure(lead.Delegate(t.Context(), sdk.Request{Name: "reader", Intent: "sum up the report"}))
	earlier := tempFile(t, a.Run("audit", "checkpoint"))
	follow := testenv.Start(t, e2etest.Command(t, "audit", "list", "--follow", "--under", "reader", "--as", a.Operator))
	e2etest.Outcome(reader, g.URL)
	e2etest.Outcome(lead, g.URL)
	id := tool.read()[0]
	wantAll := func(got string, wanted ...string) {
		t.Helper()
		for _, text := range wanted {
			if !strings.Contains(got, text) {
				t.Errorf("no %q in:\n%s", text, got)
			}
		}
	}
	wantAll(a.Run("inspect", id), "files/GET", "reader", "ana@example.com", "sum up the report", "mandat revoke "+sure(reader.Delegation(t.Context())).ID)
	wantAll(a.Run("audit", "verify", tempFile(t, a.Run("audit", "receipt", id))), "ok", id, "did:key:")

	a.Revoke("reader")
	wantAll(a.Run("inspect", "stop_1"), "reader", "files", "acknowledged")
	e2etest.Outcome(reader, g.URL)
	testenv.Eventually(t, "the refusal to be followed", func() bool { return strings.Contains(follow.Stdout(), "(revoked)") })
	if got := follow.Stdout(); strings.Count(got, "dec_") != 2 {
		t.Errorf("followed:\n%s", got)
	}
	for filters, want := range map[string]int{
		"--agent lead": 1, "--under lead": 3, "--under lead --verdict denied": 1, "--subject lead --tool files/GET --since 1h": 3,
		"--until 2020-01-01": 0, "--verifier files --limit 2": 2,
	} {
		if got := a.Run(append([]string{"audit", "list"}, strings.Fields(filters)...)...); strings.Count(got, "dec_") != want {
			t.Errorf("%s:\n%s", filters, got)
		}
	}
	export := a.Run("audit", "export")
	wantAll(a.Run("audit", "verify", tempFile(t, export), "--earlier", earlier), "ok", "(pinned)", "earlier checkpoint")
	forged := testenv.Start(t, e2etest.Command(t, "audit", "verify", tempFile(t, strings.Replace(export, "ana@", "bob@", 1))))
	if forged.Wait() == nil || !strings.Contains(forged.Output(), "line 3") {
		t.Errorf("a changed export: %s", forged.Output())
	}

	health := sure(client.Call(t.Context(), a.Client, event.Health, event.HealthQuery{})).Verifiers
	if h := health[0]; len(health) != 2 || h.Instances != 1 || h.Tools[0].Calls != 3 || h.Tools[0].Denied != 1 || h.Tools[0].P99Micros < h.Tools[0].P50Micros {
		t.Errorf("health: %+v", health)
	}
}

func TestWhoMayWriteAndReadTheRecord(t *testing.T) {
	a, now := e2etest.Serve(t), time.Now()
	files, mail := clientOf(a.AddVerifier("files", "https://files.example")), clientOf(a.AddVerifier("mail", "https://mail.example"))
	lead := clientOf(a.AddLead("lead", "audience: [files]"))
	d := event.Decision{
		ID: api.DecisionID.New(now), Time: now, Verifier: "files", Delegation: api.DelegationID.New(now), Agent: "a", Verdict: event.Allowed,
	}
	batch := event.Batch{ID: event.BatchID.New(now), Decisions: []jsontext.Value{sure(json.Marshal(d))}}
	for i, c := range []*client.Client{mail, lead, a.Client, files, files} {
		if _, err := client.Call(t.Context(), c, event.Ship, batch); (err == nil) != (c == files) {
			t.Errorf("sender %d: %v", i, err)
		}
	}
	if got := a.Run("audit", "list"); strings.Count(got, d.ID) != 1 {
		t.Errorf("got:\n%s", got)
	}

	readers := map[*client.Client]bool{files: false, lead: false}
	for role, may := range map[api.Role]bool{api.Admin: true, api.OnCall: true, api.Auditor: true, api.Approver: false} {
		key := did.NewKey()
		sure(client.Call(t.Context(), a.Client, api.Enrol, api.Enrolment{Kind: api.Operator, Name: fmt.Sprint("an-", role), DID: key.DID(), Roles: []api.Role{role}}))
		readers[a.Client.As(key)] = may
	}
	for c, may := range readers {
		for path, body := range map[string]string{
			event.List.Path: "{}", event.Export.Path: "{}", event.Checkpoint.Path: "{}",
			event.Explain.Path: `{"id":"` + d.ID + `"}`, event.Receipt.Path: `{"id":"` + d.ID + `"}`,
		} {
			err := c.Do(t.Context(), client.Request{Path: path, ContentType: "application/json", Body: []byte(body)}, nil)
			if (may && err != nil) || (!may && !api.AccessDenied.Is(err)) {
				t.Errorf("%s, with the right %v: %v", path, may, err)
			}
		}
	}
}
