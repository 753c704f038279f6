package sdk_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

func whoAmI(v *verify.Verifier) http.Handler {
	return v.RequireTier(grant.Read, "files:read")(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, _ := verify.FromContext(r.Context())
		_, _ = io.WriteString(w, caller.Name)
	}))
}

func get(t *testing.T, agent *sdk.Agent, url string) (int, string) {
	t.Helper()
	resp, err := agent.Client().Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(body)
}

func delegate(t *testing.T, parent *sdk.Agent, r sdk.Request) *sdk.Agent {
	t.Helper()
	child, err := parent.Delegate(t.Context(), r)
	if err != nil {
		t.Fatal(err)
	}
	return child
}

func TestDelegateCallStop(t *testing.T) {
	a := mandattest.New(t)
	files := a.Tool("files", whoAmI)
	lead := a.Lead("lead", "{audience: [files], scope: [files:read, files:write]}")
	// lead → reader → helper, and lead → sibling
	reader := delegate(t, lead, sdk.Request{Name: "reader", Scope: []string{"files:read"}, TTL: 10 * time.Minute})
	helper := delegate(t, reader, sdk.Request{Name: "helper"})
	sibling := delegate(t, lead, sdk.Request{Name: "sibling"})

	if status, body := get(t, helper, files); status != 200 || body != "helper" {
		t.Fatalf("before the stop: %d %s", status, body)
	}
	_, err := reader.Delegate(t.Context(), sdk.Request{Scope: []string{"files:write"}})
	if e, ok := errors.AsType[*sdk.Error](err); !ok || e.Code != "invalid_scope" {
		t.Fatalf("widening: %v", err)
	}
	a.Revoke("reader")
	if status, body := get(t, helper, files); status != 401 || !strings.Contains(body, `"revoked"`) {
		t.Fatalf("after the stop: %d %s", status, body)
	}
	if status, body := get(t, sibling, files); status != 200 {
		t.Fatalf("the sibling: %d %s", status, body)
	}
	if err := errors.Join(helper.Close(), sibling.Close(), lead.Close()); err != nil {
		t.Fatal(err)
	}
}
