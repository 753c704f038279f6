package supervise_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

const (
	asking = "tools: {pay/transfer: {approvals: 1}, pay/close: {approvals: 2}}"
	asked  = verify.ReasonApproval
	five   = `{"to":"acct-1","amount":5}`
)

func TestAnApprovalReleasesOneExactCallOnce(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		lead := w.Lead("lead", asking)
		payer, sibling := w.child(lead, "payer", "{}"), w.child(lead, "sibling", "{}")
		id := w.expect(asked, payer, "transfer?definition=v1", five).Approval
		if again := w.expect(asked, payer, "transfer?definition=v1", `{ "amount": 5.0, "to": "acct-1" }`).Approval; again != id {
			t.Errorf("the same call, spelled differently, opened a second request")
		}
		if got := string(w.request(id).Args); got != `{"amount":5,"to":"acct-1"}` {
			t.Errorf("the approver sees %s", got)
		}
		waited := make(chan error, 1)
		go func() { waited <- payer.AwaitApproval(t.Context(), id) }()
		w.approve(w.admin, id)
		w.must(<-waited)

		w.expect(asked, payer, "transfer?definition=v1", `{"to":"acct-1","amount":6}`)
		w.expect(asked, payer, "transfer?definition=v2", five)
		w.expect(asked, sibling, "transfer?definition=v1", five)
		w.expect("argument", payer, "transfer?definition=v1", `{"to":"acct-1","amount":5.0000000000000000001}`)
		w.expect("argument", payer, "transfer", `{"short only as sent":[`+strings.Repeat("1e20,", 20_000)+`1]}`)
		if got := w.race(30, "transfer?definition=v1", five, payer); got != 1 {
			t.Errorf("one approval released %d calls", got)
		}
		if got := w.request(id); got.State != api.Used || got.Args != nil {
			t.Errorf("after its use: %+v", got)
		}
		if err := sibling.AwaitApproval(t.Context(), id); err == nil {
			t.Error("a sibling can follow the request")
		}
	})
}

func TestAStopBetweenApprovalAndCall(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		payer := w.child(w.Lead("lead", asking), "payer", "{}")
		approved, pending := w.expect(asked, payer, "transfer", five).Approval, w.expect(asked, payer, "transfer", `{}`).Approval
		w.approve(w.admin, approved)
		w.Revoke("payer")
		w.expect("revoked", payer, "transfer", five)
		if got := w.request(approved); got.State != api.Cancelled || got.Args != nil {
			t.Errorf("after the stop: %+v", got)
		}
		if _, err := client.Call(t.Context(), w.admin, api.Answer, api.ApprovalAnswer{ID: pending, Approve: true}); !api.Conflict.Is(err) {
			t.Errorf("approving for a stopped chain: %v", err)
		}
	})
}

func TestWhoCanApprove(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	path := w.AddLead("lead", asking)
	lead, err := sdk.Load(path)
	w.must(err)
	if got := w.expect("policy", lead, "close", `{}`); got.Approval != "" {
		t.Error("a request was opened that nobody could complete")
	}
	second, auditor := w.operator("second", api.Approver), w.operator("auditor", api.Auditor)
	id := w.expect(asked, lead, "close", `{}`).Approval

	own, err := credential.Load(path)
	w.must(err)
	for name, who := range map[string]*client.Client{"agent": w.admin.As(own.Key), "stranger": w.admin.As(did.NewKey()), "auditor": auditor} {
		_, answering := client.Call(t.Context(), who, api.Answer, api.ApprovalAnswer{ID: id, Approve: true})
		_, reading := client.Call(t.Context(), who, api.Approvals, api.ApprovalQuery{})
		if !api.AccessDenied.Is(answering) || !api.AccessDenied.Is(reading) {
			t.Errorf("%s: %v, %v", name, answering, reading)
		}
	}
	w.approve(w.admin, id)
	w.approve(w.admin, id)
	w.expect(asked, lead, "close", `{}`)
	w.approve(second, id)
	w.expect("ok", lead, "close", `{}`)

	id = w.expect(asked, lead, "transfer", five).Approval
	_, err = client.Call(t.Context(), second, api.Answer, api.ApprovalAnswer{ID: id, Note: "wrong account"})
	w.must(err)
	if e, ok := errors.AsType[*sdk.Error](lead.AwaitApproval(t.Context(), id)); !ok || e.Hint != "wrong account" {
		t.Errorf("waiting for a denied request: %v", e)
	}
	w.expect("policy", lead, "transfer", five)
}

func TestARequestExpiresIntoADenial(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(c *issuer.Config) {
		c.File = writeFile(t, t.TempDir(), "mandat.yaml", "approvals: {expire: 300ms}")
	})
	lead := w.Lead("lead", asking)
	id := w.expect(asked, lead, "transfer", five).Approval
	if err := lead.AwaitApproval(t.Context(), id); err == nil || !strings.Contains(err.Error(), "expired") {
		t.Errorf("waiting: %v", err)
	}
	if _, err := client.Call(t.Context(), w.admin, api.Answer, api.ApprovalAnswer{ID: id, Approve: true}); !api.Conflict.Is(err) {
		t.Errorf("approving too late: %v", err)
	}
	if w.request(id).Args != nil {
		t.Error("the arguments outlive the request")
	}
}

func TestStandingApprovals(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		lead, other := w.Lead("lead", asking), w.Lead("other", asking)
		id := w.expect(asked, lead, "transfer?definition=v1", five).Approval
		limit := []byte(`{"tools":{"pay/transfer":{"args":{"amount":{"max":10}},"other_args":"allow"}}}`)
		list, err := client.Call(t.Context(), w.admin, api.Answer, api.ApprovalAnswer{ID: id, Approve: true, Always: &api.Always{Seconds: 60, Limit: limit}})
		w.must(err)

		child := w.child(lead, "child", "{}")
		w.expect("ok", child, "transfer?definition=v1", `{"amount":10}`)
		w.expect("ok", child, "transfer?definition=v1", `{"amount":10}`)
		w.expect(asked, child, "transfer?definition=v1", `{"amount":11}`)
		w.expect(asked, child, "transfer?definition=v2", `{"amount":10}`)
		w.expect(asked, other, "transfer?definition=v1", `{"amount":10}`)

		_, err = client.Call(t.Context(), w.admin, api.Withdraw, api.ApprovalRef{ID: list.Standing[0].ID})
		w.must(err)
		w.expect(asked, child, "transfer?definition=v1", `{"amount":10}`)
	})
}

func TestAPlanIsABatchOfApprovals(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		lead := w.Lead("lead", asking)
		transfer := func(args string) sdk.PlannedCall { return sdk.PlannedCall{Tool: "pay/transfer", Args: []byte(args)} }
		if _, err := lead.RequestPlan(t.Context(), []sdk.PlannedCall{transfer(five), {Tool: "pay/other"}}); err == nil || !strings.Contains(err.Error(), "call 2") {
			t.Errorf("a plan beyond the grant: %v", err)
		}
		plan, err := lead.RequestPlan(t.Context(), []sdk.PlannedCall{transfer(five), transfer(five), transfer(`{"amount":7}`)})
		w.must(err)
		w.expect(asked, lead, "transfer?definition=v1", five)
		w.approve(w.admin, plan)
		w.must(lead.AwaitApproval(t.Context(), plan))

		w.expect(asked, lead, "transfer?definition=v2", `{"amount":7}`)
		w.expect("ok", lead, "transfer?definition=v1", `{"amount":7}`)
		if got := w.race(10, "transfer?definition=v1", five, lead); got != 2 {
			t.Errorf("a call planned twice was released %d times", got)
		}
	})
}

func TestSiblingsCannotCompleteTheThreeLabels(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		key := did.NewKey()
		_, err := client.Call(t.Context(), w.admin, api.Enrol, api.Enrolment{
			Kind: api.Lead, Name: "lead", DID: key.DID(), Grant: []byte(`{"tools":{"pay/*":{},"pay/wire":{"approvals":1}}}`), RuleOfTwo: true,
		})
		w.must(err)
		lead, err := sdk.Parse(credential.Credential{Issuer: w.URL, Key: key}.Marshal())
		w.must(err)

		for range 10 { // each root is a tree of its own
			root, err := lead.Root(t.Context(), sdk.Request{})
			w.must(err)
			a, b := w.child(root, "a", "{}"), w.child(root, "b", "{}")
			w.expect("ok", a, "browse?label=untrusted_input", `{}`)
			mailed := make(chan result)
			go func() { mailed <- post(b, w.pay+"/mail?label=external_effect", `{}`) }()
			read, mail := post(a, w.pay+"/read?label=sensitive_data", `{}`), <-mailed
			if got := string(min(read.Reason, mail.Reason) + " " + max(read.Reason, mail.Reason)); got != "approval_required ok" {
				t.Fatalf("two calls raced for the third label: %s", got)
			}
			w.expect("ok", b, "think", `{}`)
		}
		w.expect("ok", lead, "read?label=untrusted_input&label=sensitive_data", `{}`)
		w.approve(w.admin, w.expect(asked, lead, "mail?label=external_effect", `{}`).Approval)
		w.expect("ok", lead, "mail?label=external_effect", `{}`)
		w.expect(asked, lead, "mail?label=external_effect", `{}`)
		if why := w.request(w.expect(asked, lead, "wire?label=external_effect", `{}`).Approval).Why; !strings.Contains(why, "Rule of Two") {
			t.Errorf("the approver is told only that %s", why)
		}
		w.expect("unavailable", lead, "mail?label=external", `{}`)
	})
}

func TestTheWebhookIsSignedAndRetried(t *testing.T) {
	t.Parallel()
	const secret = "0123456789abcdef0123456789abcdef"
	var tries atomic.Int32
	delivered := make(chan string, 1)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(r.Header.Get("Webhook-Id") + "." + r.Header.Get("Webhook-Timestamp") + "." + string(body)))
		if user, password, _ := r.BasicAuth(); user+" "+password != "hook p@ss" {
			t.Error("the URL's user and password were not sent")
		}
		if r.Header.Get("Webhook-Signature") != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
			t.Error("the signature is wrong")
		}
		if tries.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		delivered <- string(body)
	}))
	t.Cleanup(receiver.Close)
	dir := t.TempDir()
	writeFile(t, dir, "hook.secret", secret+"\r\n")
	file := writeFile(t, dir, "mandat.yaml", "approvals:\n  webhook: {url: "+strings.Replace(receiver.URL, "//", "//hook:p%40ss@", 1)+", secret_file: hook.secret}")
	w := newWorld(t, func(c *issuer.Config) { c.File = file })

	id := w.expect(asked, w.Lead("lead", asking), "transfer", five).Approval
	if notice := <-delivered; !strings.Contains(notice, "/console/approvals/"+id) || strings.Contains(notice, "acct-1") {
		t.Errorf("the notice: %s", notice)
	}
}
