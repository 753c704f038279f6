package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

func Example() {
	leadFile, files, stop := exampleSite()
	defer stop()
	ctx := context.Background()

	lead := orExit(sdk.Load(leadFile))
	reader := orExit(lead.Delegate(ctx, sdk.Request{Name: "reader", Scope: []string{"files:read"}, TTL: 10 * time.Minute}))
	defer reader.Close()

	resp := orExit(reader.Client().Get(files + "/report"))
	defer resp.Body.Close()
	fmt.Println(string(orExit(io.ReadAll(resp.Body))))

	_, err := reader.Delegate(ctx, sdk.Request{Scope: []string{"files:write"}})
	if refusal, ok := errors.AsType[*sdk.Error](err); ok {
		fmt.Println(refusal.Code)
	}
	// Output:
	// hello, reader
	// invalid_scope
}

// A child in another process keeps its key to itself.
func ExampleConsent() {
	leadFile, _, stop := exampleSite()
	defer stop()
	ctx := context.Background()
	lead := orExit(sdk.Load(leadFile))

	key := did.NewKey() // in the child
	consent := orExit(sdk.Consent(key, lead.Issuer(), lead.DID()))

	handover := orExit(lead.DelegateTo(ctx, consent, sdk.Request{Name: "remote"})) // in the parent

	child := orExit(sdk.Accept(key, handover)) // in the child again
	fmt.Println(orExit(child.Delegation(ctx)).Name)
	// Output: remote
}

// exampleSite does what "mandat serve", "verifier add" and "agent add" would,
// and starts a tool server.
func exampleSite() (leadFile, toolURL string, stop func()) {
	ctx, dir := context.Background(), orExit(os.MkdirTemp("", "mandat-example-"))
	front, tool := httptest.NewUnstartedServer(nil), httptest.NewUnstartedServer(nil)
	authority := orExit(issuer.Open(ctx, issuer.Config{URL: "http://" + front.Listener.Addr().String(), DataDir: dir, Logger: slog.New(slog.DiscardHandler)}))
	front.Config.Handler = authority
	front.Start()
	admin := orExit(client.New(front.URL, orExit(credential.Load(filepath.Join(dir, "operator.json"))).Key, client.Options{}))
	enrol := func(e api.Enrolment) string {
		own, path := credential.Credential{Issuer: front.URL, Key: did.NewKey()}, filepath.Join(dir, e.Name+".json")
		e.DID = own.Key.DID()
		orExit(client.Call(ctx, admin, api.Enrol, e))
		return orExit(path, own.Save(path))
	}
	filesFile := enrol(api.Enrolment{Kind: api.Verifier, Name: "files", Audience: "http://" + tool.Listener.Addr().String()})
	v := orExit(verify.New(ctx, verify.Config{Credential: filesFile}))
	tool.Config.Handler = v.RequireTier(grant.Read, "files:read")(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, _ := verify.FromContext(r.Context())
		fmt.Fprint(w, "hello, ", caller.Name)
	}))
	tool.Start()
	leadFile = enrol(api.Enrolment{Kind: api.Lead, Name: "lead", Grant: []byte(`{"audience":["files"],"scope":["files:read","files:write"]}`)})
	return leadFile, tool.URL, func() {
		tool.Close()
		_ = v.Close()
		front.Close()
		_ = errors.Join(authority.Close(), os.RemoveAll(dir))
	}
}

func orExit[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
