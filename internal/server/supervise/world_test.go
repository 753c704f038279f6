package supervise_test

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

// world is an authority with one tool server, "pay", whose tools echo their
// arguments. A request's query gives the tool's labels and definition.
type world struct {
	*mandattest.Authority
	t     *testing.T
	pay   string
	admin *client.Client
}

func newWorld(t *testing.T, configure ...func(*issuer.Config)) *world {
	t.Helper()
	w := &world{Authority: mandattest.New(t, configure...), t: t}
	w.pay = w.Tool("pay", echoTools)
	own, err := credential.Load(w.Operator)
	w.must(err)
	w.admin, err = client.New(own.Issuer, own.Key, client.Options{})
	w.must(err)
	return w
}

// onBothStores runs a test on SQLite and on Postgres.
func onBothStores(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, newWorld(t)) })
	t.Run("postgres", func(t *testing.T) {
		url := testenv.Database(t)
		test(t, newWorld(t, func(c *issuer.Config) { c.Postgres, c.Secret = url, bytes.Repeat([]byte("s"), 32) }))
	})
}

func echoTools(v *verify.Verifier) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		query := r.URL.Query()
		call := verify.Call{Tool: r.URL.Path[1:], Args: body, Definition: query.Get("definition"), Modifiable: !query.Has("fixed")}
		for _, label := range query["label"] {
			call.Labels = append(call.Labels, verify.Label(label))
		}
		caller, err := v.Check(r, call)
		if err != nil {
			verify.WriteError(w, err)
			return
		}
		_, _ = w.Write(caller.Args)
	})
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// result is a refusal, or with the reason "ok" the arguments that the tool got.
type result struct {
	verify.Error
	args string
}

func post(agent *sdk.Agent, url, args string) result {
	resp, err := agent.Client().Post(url, "application/json", strings.NewReader(args))
	if err != nil {
		return result{Error: verify.Error{Reason: "no answer", Message: err.Error()}}
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	got := result{Error: verify.Error{Reason: "ok"}, args: string(body)}
	if resp.StatusCode != http.StatusOK && json.Unmarshal(body, &got.Error) != nil {
		got.Reason = "unreadable"
	}
	return got
}

func (w *world) expect(want verify.Reason, agent *sdk.Agent, tool, args string) result {
	w.t.Helper()
	got := post(agent, w.pay+"/"+tool, args)
	if got.Reason != want {
		w.t.Fatalf("%s %s: got %s (%s), want %s", tool, args, got.Reason, got.Message, want)
	}
	return got
}

// race makes the same call many times at once, and counts those admitted.
func (w *world) race(calls int, tool, args string, agents ...*sdk.Agent) (admitted int) {
	var mu sync.Mutex
	var racing sync.WaitGroup
	for i := range calls {
		racing.Go(func() {
			got := post(agents[i%len(agents)], w.pay+"/"+tool, args)
			mu.Lock()
			defer mu.Unlock()
			if got.Reason == "ok" {
				admitted++
			}
		})
	}
	racing.Wait()
	return admitted
}

func (w *world) child(parent *sdk.Agent, name, narrower string) *sdk.Agent {
	w.t.Helper()
	request, err := grant.Parse([]byte(narrower))
	w.must(err)
	child, err := parent.Delegate(w.t.Context(), sdk.Request{Name: name, Grant: request})
	w.must(err)
	return child
}

func (w *world) operator(name string, role api.Role) *client.Client {
	w.t.Helper()
	key := did.NewKey()
	_, err := client.Call(w.t.Context(), w.admin, api.Enrol, api.Enrolment{Kind: api.Operator, Name: name, DID: key.DID(), Roles: []api.Role{role}})
	w.must(err)
	return w.admin.As(key)
}

func (w *world) approve(by *client.Client, id string) {
	w.t.Helper()
	_, err := client.Call(w.t.Context(), by, api.Answer, api.ApprovalAnswer{ID: id, Approve: true})
	w.must(err)
}

func (w *world) request(id string) api.Approval {
	w.t.Helper()
	list, err := client.Call(w.t.Context(), w.admin, api.Approvals, api.ApprovalQuery{ID: id})
	w.must(err)
	return list.Approvals[0]
}

func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
