package console

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/demo/idp"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

const deskCeiling = `
tools:
  pay/own: {approvals: 1, approvers: [subject]}
  pay/sign: {approvals: 2, approvers: [group:legal]}
  pay/send: {approvals: 1}
  pay/wire: {approvals: 2}
  pay/twice: {approvals: 2, approvers: [subject]}
  front/order: {onward: [pay/own]}`

const needsPeople = verify.Reason(api.ReasonApproval)

// withDesk lets the leads desk and assistants act for the company's people.
func withDesk(t *testing.T, more string) func(*issuer.Config) {
	return also(t, func(string) string {
		return "    leads: [desk, assistants]\n    permissions: [{everyone: true, grant: {tools: [\"pay/*\", \"files/*\"], scope: [files:read]}}, " +
			"{everyone: true, grant: {tools: {front/order: {onward: [pay/own]}}}}]\n" + more
	})
}

// desk is a company with a lead whose tools name approvers. lee and lou are in the group legal, which has no role.
type desk struct {
	*company
	lead  *sdk.Agent
	front string // the URL of a tool that calls pay/own for its caller
}

func (c *company) desk() desk {
	c.corp.Put(idp.Person{Sub: "lee", Groups: []string{"legal"}})
	c.corp.Put(idp.Person{Sub: "lou", Groups: []string{"legal"}})
	front := c.Tool("front", func(v *verify.Verifier) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			onward := must(must(v.Check(r, verify.Call{Tool: "order"})).Onward(r.Context()))
			resp := must(onward.Client().Post(c.pay+"/own", "application/json", strings.NewReader(`{"order":1}`)))
			defer resp.Body.Close()
			must(io.Copy(w, resp.Body))
		})
	})
	return desk{c, c.Lead("desk", deskCeiling), front}
}

func (d desk) agentOf(sub string) *sdk.Agent {
	return must(d.lead.RootFor(d.t.Context(), d.tokenOf(sub), sdk.Request{Name: sub + "-agent"}))
}

func (d desk) as(sub string) *client.Client { return d.commandLineOf(sub).Client }

// asks has a call refused for want of approval, and returns the request's id.
func (d desk) asks(agent *sdk.Agent, tool, args string) string {
	d.t.Helper()
	got := d.call(agent, tool, args)
	if got.Reason != needsPeople {
		d.t.Fatalf("%s %s: the refusal is %q (%s)", tool, args, got.Reason, got.Message)
	}
	return got.Approval
}

func (d desk) answers(by *client.Client, answer api.ApprovalAnswer) error {
	_, err := client.Call(d.t.Context(), by, api.Answer, answer)
	return err
}

func (d desk) approves(by *client.Client, id string) {
	d.t.Helper()
	if err := d.answers(by, api.ApprovalAnswer{ID: id, Approve: true}); err != nil {
		d.t.Fatal(err)
	}
}

// stands checks a request's state, and who counts.
func (d desk) stands(viewer *client.Client, id string, state api.ApprovalState, approved ...string) api.Approval {
	d.t.Helper()
	a := must(client.Call(d.t.Context(), viewer, api.Approvals, api.ApprovalQuery{ID: id})).Approvals[0]
	if a.State != state || !slices.Equal(a.Approved, approved) {
		d.t.Fatalf("the request is %s by %q, want %s by %q", a.State, a.Approved, state, approved)
	}
	return a
}

func (d desk) listed(viewer *client.Client, ended bool) (ids []string) {
	for _, a := range must(client.Call(d.t.Context(), viewer, api.Approvals, api.ApprovalQuery{Ended: ended})).Approvals {
		ids = append(ids, a.ID)
	}
	return ids
}

// hidden checks that a request is, to someone, exactly like one that never was.
func (d desk) hidden(who string, viewer *client.Client, id string) {
	d.t.Helper()
	never := api.ApprovalID.New(time.Now())
	for _, try := range []func(string) error{
		func(id string) error {
			_, err := client.Call(d.t.Context(), viewer, api.Approvals, api.ApprovalQuery{ID: id})
			return err
		},
		func(id string) error { return d.answers(viewer, api.ApprovalAnswer{ID: id}) },
		func(id string) error {
			return d.answers(viewer, api.ApprovalAnswer{ID: id, Approve: true, Always: &api.Always{Seconds: 60}})
		},
	} {
		if got, want := try(id), try(never); !api.NotFound.Is(got) || strings.ReplaceAll(got.Error(), id, never) != want.Error() {
			d.t.Errorf("%s gets %v, and for no request %v", who, got, want)
		}
	}
	if slices.Contains(d.listed(viewer, false), id) || slices.Contains(d.listed(viewer, true), id) {
		d.t.Errorf("%s has it listed", who)
	}
}

// releasedBy returns who approved the newest call that was allowed.
func (d desk) releasedBy() []event.Approver {
	page := must(client.Call(d.t.Context(), d.admin, event.List, event.Query{Kind: event.KindDecision, Verdict: event.Allowed}))
	newest := slices.MaxFunc(page.Entries, func(a, b event.Entry) int { return a.Event.Time.Compare(b.Event.Time) })
	return newest.Event.Decision.Supervision.ApprovedBy
}

func TestOnlyItsApproversSeeAndReleaseACall(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		d := c.desk()
		agent, ann, bob, ruth, lee := d.agentOf("ann"), d.as("ann"), d.as("bob"), d.as("ruth"), d.as("lee")
		own := d.asks(agent, "own", `{"to":"secret"}`)
		for who, outsider := range map[string]*client.Client{"the admin's key": d.admin, "an admin who signed in": ruth, "another user": bob, "a group's member": lee} {
			d.hidden(who, outsider, own)
		}
		for _, v := range []*visitor{d.signIn(d.admin), d.person("bob")} {
			v.get("/approvals/" + own).is(http.StatusNotFound).lacks("secret")
			v.post("/approvals/"+own, "answer", "approve").is(http.StatusNotFound)
			v.get("/approvals").is(http.StatusOK).lacks("pay/own").lacks("1 waiting")
		}
		d.agentCannotAnswer(agent, own)
		if d.stands(ann, own, api.Pending); d.asks(agent, "own", `{"to":"secret"}`) != own {
			t.Fatal("the call has another request")
		}
		d.person("ann").get("/approvals").says("pay/own", "1 waiting")
		d.approves(ann, own)
		d.expect(agent, "own", `{"to":"secret"}`, "")
		if by := d.releasedBy(); !slices.Equal(by, []event.Approver{{Name: "corp:ann"}}) {
			t.Errorf("the decision names %v", by)
		}
		d.approves(ann, own) // a late second click
		d.hidden("the admin's key, afterwards", d.admin, own)

		t.Log("the subject sees and denies what others approve")
		send := d.asks(agent, "send", `{}`)
		if err := d.answers(ann, api.ApprovalAnswer{ID: send, Approve: true}); !api.AccessDenied.Is(err) || d.stands(ann, send, api.Pending).MayApprove {
			t.Errorf("the subject's approval: %v", err)
		}
		d.hidden("another user", bob, send)
		for range 2 {
			must(0, d.answers(ann, api.ApprovalAnswer{ID: send}))
		}
		d.expect(agent, "send", `{}`, api.ReasonPolicy)

		t.Log("a group's members count once each, while they are in it and have not been stopped")
		sign := d.asks(agent, "sign", `{}`)
		d.hidden("the admin's key", d.admin, sign)
		d.approves(lee, sign)
		d.person("lee").post("/approvals/"+sign, "answer", "approve").is(http.StatusOK)
		d.stands(lee, sign, api.Pending, "corp:lee")
		d.approves(d.as("lou"), sign)
		d.stands(lee, sign, api.Approved, "corp:lee", "corp:lou")
		d.corp.Put(idp.Person{Sub: "lou"})
		d.hidden("someone who left the group", d.as("lou"), sign)
		if d.stands(lee, sign, api.Pending, "corp:lee"); !slices.Contains(d.listed(lee, false), sign) {
			t.Error("it waits again, and is not listed")
		}
		d.asks(agent, "sign", `{}`)
		d.corp.Put(idp.Person{Sub: "lou", Groups: []string{"legal"}})
		lou, target := d.as("lou"), api.Target{Subject: "corp:lee"}
		must(client.Call(t.Context(), d.admin, api.Revoke, api.StopRequest{Target: target}))
		must(client.Call(t.Context(), d.admin, api.Resume, api.ResumeRequest{Target: target}))
		lee = d.as("lee")
		d.stands(lou, sign, api.Pending, "corp:lou")
		d.asks(agent, "sign", `{}`)
		d.approves(lee, sign)
		d.expect(agent, "sign", `{}`, "")

		if got := d.call(agent, "twice", `{}`); got.Reason != api.ReasonPolicy || !strings.Contains(got.Message, "only one person") {
			t.Errorf("two approvals of one subject: %+v", got)
		}

		t.Log("an answer to a plan reaches only the calls that its giver is asked about")
		plan := must(agent.RequestPlan(t.Context(), []sdk.PlannedCall{{Tool: "pay/own"}, {Tool: "pay/send", Args: []byte(`{"n":1}`)}}))
		d.hidden("another user", bob, plan)
		seen := must(client.Call(t.Context(), d.admin, api.Answer, api.ApprovalAnswer{ID: plan, Approve: true})).Approvals
		if len(seen) != 1 || seen[0].Tool != "pay/send" || seen[0].Calls != 2 || seen[0].PlanStates[api.Pending] != 1 {
			t.Errorf("the admin sees %+v", seen)
		}
		d.asks(agent, "own", `{}`)

		t.Log("a tool's onward call asks the user of its caller")
		hop := func() (refusal verify.Error) {
			resp := must(agent.Client().Post(d.front, "application/json", strings.NewReader(`{}`)))
			defer resp.Body.Close()
			_ = json.NewDecoder(resp.Body).Decode(&refusal) // an allowed call has no body
			return refusal
		}
		onward := hop().Approval
		d.hidden("the admin's key", d.admin, onward)
		d.approves(ann, onward)
		if refusal := hop(); refusal.Reason != "" {
			t.Errorf("the approved onward call: %+v", refusal)
		}
		(&appSite{t: t, admin: d.admin}).auditPasses()
	}, withDesk(t, "sign_in: {lead: assistants, bearer: true}\n"))
}

// agentCannotAnswer tries all that an agent of ann's can hold.
func (d desk) agentCannotAnswer(agent *sdk.Agent, id string) {
	d.t.Helper()
	answer := api.ApprovalAnswer{ID: id, Approve: true}
	if err := d.answers(d.admin.As(must(credential.Parse(agent.Credential())).Key), answer); !api.AccessDenied.Is(err) {
		d.t.Errorf("the agent's key: %v", err)
	}
	apps := &appSite{t: d.t.(*testing.T), url: d.URL, admin: d.admin, idp: d.corp.Provider}
	apps.enrol(api.Enrolment{Kind: api.Verifier, Name: "files", DID: did.NewKey().DID(), Audience: filesURL, AcceptBearer: true})
	apps.enrol(api.Enrolment{Kind: api.Lead, Name: "assistants", SignIn: true, Grant: must(must(grant.Parse([]byte(`tools: [files/*]`))).MarshalJSON())})
	d.corp.SignInAs("ann")
	app := apps.newAttempt()
	app.browser.CheckRedirect = func(r *http.Request, _ []*http.Request) error {
		if strings.HasPrefix(r.URL.String(), loopback) {
			return http.ErrUseLastResponse
		}
		return nil
	}
	bearer := app.redeem(app.allow(), noKey).is(apps.t, "", "").AccessToken

	for what, token := range map[string]string{"its token": must(agent.Token(d.t.Context())), "its user's token": d.tokenOf("ann"), "a bearer": bearer} {
		for path, body := range map[string]string{
			api.Answer.Path:                      string(must(json.Marshal(map[string]any{"id": id, "approve": true}))),
			api.ConsolePath + "/approvals/" + id: url.Values{"answer": {"approve"}, "token": {token}}.Encode(),
		} {
			r := must(http.NewRequest(http.MethodPost, d.URL+path, strings.NewReader(body)))
			r.Header.Set("Authorization", "Bearer "+token)
			if r.Header.Set("Content-Type", "application/json"); path != api.Answer.Path {
				r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			}
			if got := d.stranger().do(r); got.StatusCode < http.StatusBadRequest || got.StatusCode >= http.StatusInternalServerError {
				d.t.Errorf("%s at %s: %s", what, path, got.Status)
			}
		}
	}
}

func TestEachDemandIsMetAsItIsAtTheRelease(t *testing.T) {
	t.Parallel()
	notices := &receiver{t: t}
	const rule = "rules: [{name: second, when: 'tool == \"pay/own\"', verdict: ask, approvers: [%s]}]"
	everywhere(t, func(t *testing.T, c *company) {
		d := c.desk()
		agent, fay, lee := d.agentOf("ann"), d.as("fay"), d.as("lee")
		id := d.asks(agent, "own", `{"to":"secret"}`)
		first := notices.next(t, c)
		if !slices.Equal(first.Approvers, []string{"operators", "corp:ann"}) || strings.Contains(first.Text, "ann") || strings.Contains(first.body, "secret") {
			t.Errorf("the notice: %s", first.body)
		}
		d.approves(fay, id)
		d.stands(fay, id, api.Pending, "corp:fay")

		t.Log("the link leads a person without a role through sign-in to the request")
		d.corp.SignInAs("")
		b := newBrowser(t)
		b.open(first.Link)
		b.press(`a[href*="provider=corp"]`)
		b.press(`button[value="ann"]`)
		b.shows("pay/own", "secret")
		b.shot("approval-from-webhook")
		b.press("#approve")
		d.stands(fay, id, api.Approved, "corp:fay", "corp:ann")

		t.Log("a changed policy asks others")
		probe := d.agentOf("bob")
		must(0, os.WriteFile(c.config.PolicyFile, fmt.Appendf(nil, rule, "group:legal"), 0o600))
		var inTurn int
		testenv.Eventually(t, "every replica has the new policy", func() bool {
			if inTurn++; !strings.Contains(d.call(probe, "own", `{}`).Message, "legal") {
				inTurn = 0
			}
			return inTurn == 8
		})
		if d.asks(agent, "own", `{"to":"secret"}`) != id {
			t.Fatal("the call has another request")
		}
		d.hidden("an approver who is no longer asked", fay, id)
		d.stands(lee, id, api.Pending, "corp:ann")
		again := notices.next(t, c)
		for again.ID != id {
			again = notices.next(t, c)
		}
		if !slices.Equal(again.Approvers, []string{"group:legal"}) || again.message == first.message || strings.Contains(again.Text, "legal") {
			t.Errorf("the second notice, %s: %s", again.message, again.body)
		}
		d.approves(lee, id)
		d.expect(agent, "own", `{"to":"secret"}`, "")
		(&appSite{t: t, admin: d.admin}).auditPasses()
	}, func(c *issuer.Config) {
		c.PolicyFile = filepath.Join(t.TempDir(), "policy.yaml")
		must(0, os.WriteFile(c.PolicyFile, fmt.Appendf(nil, rule, "operators"), 0o600))
	}, notices.configure)
}

// receiver is a webhook's, for several authorities. It keeps their notices apart by their URLs.
type receiver struct {
	t       *testing.T
	notices sync.Map
}

type notice struct {
	ID, Text, Link string
	Approvers      []string
	message, body  string
}

func (rc *receiver) configure(c *issuer.Config) {
	notices := make(chan notice, 100)
	rc.notices.Store(c.URL, notices)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		n := notice{message: r.Header.Get("Webhook-Id"), body: string(must(io.ReadAll(r.Body)))}
		must(0, json.Unmarshal([]byte(n.body), &n))
		notices <- n
	}))
	rc.t.Cleanup(server.Close)
	secret := filepath.Join(rc.t.TempDir(), "secret")
	must(0, os.WriteFile(secret, []byte("whsec_"+strings.Repeat("a", 44)), 0o600))
	withDesk(rc.t, fmt.Sprintf("approvals: {webhook: {url: %q, secret_file: %q}}\n", server.URL, secret))(c)
}

func (rc *receiver) next(t *testing.T, c *company) (n notice) {
	t.Helper()
	stored, _ := rc.notices.Load(c.URL)
	notices := stored.(chan notice)
	testenv.Eventually(t, "a notice", func() bool { return len(notices) > 0 })
	return <-notices
}
