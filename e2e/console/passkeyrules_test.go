package console

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/datadir"
	"github.com/mandat/mandat/internal/test/softkey"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/verify"
)

func (c *company) passkeysOf(owner string) (ids []string) {
	for _, key := range must(client.Call(c.t.Context(), c.admin, api.Passkeys, api.PasskeyQuery{Owner: owner})).Passkeys {
		ids = append(ids, key.ID)
	}
	return ids
}

func (c *company) wantPasskeys(owner string, devices ...device) {
	c.t.Helper()
	got := c.passkeysOf(owner)
	if len(got) != len(devices) || slices.ContainsFunc(devices, func(d device) bool { return !slices.Contains(got, d.Passkey()) }) {
		c.t.Fatalf("%q has the passkeys %v, want %d", owner, got, len(devices))
	}
}

func TestAFirstPasskeyTakesAFreshSignIn(t *testing.T) {
	t.Parallel()
	c := companyAt(t, func(c *issuer.Config) { c.URL = named(c.URL) }, nil)
	begun := map[*visitor][]string{c.person("ann"): nil, c.signIn(c.operator("duty", api.Approver)): nil}
	c.ahead.Store(int64(4 * time.Minute))
	for v := range begun {
		begun[v] = v.made(newDevice(c), "late")
	}
	c.ahead.Store(int64(6 * time.Minute))
	for v := range begun {
		v.get("/passkeys").says("Sign in again")
		if v.prompt("/passkeys", "name", "late") != nil {
			t.Error("an old sign-in got a challenge")
		}
	}
	c.ahead.Store(int64(10*time.Minute + time.Second))
	for v, fields := range begun {
		v.post("/passkeys", fields...).is(http.StatusBadRequest)
	}
}

func TestACookieAloneGetsPastNoPasskey(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		ann, bob, phone, thief := c.person("ann"), c.person("bob"), newDevice(c), newDevice(c)
		duty := c.operator("duty", api.Approver)
		operator := c.signIn(duty)

		t.Log("a first passkey takes a verified user and this site")
		unverified, elsewhere := phone, phone
		unverified.Flags, elsewhere.Origin = softkey.UserPresent, "http://localhost:1"
		ann.post("/passkeys", ann.made(unverified, "phone")...).is(http.StatusBadRequest).says("verification")
		ann.post("/passkeys", ann.made(elsewhere, "phone")...).is(http.StatusBadRequest).says("origin")
		ann.post("/passkeys", bob.made(phone, "phone")...).is(http.StatusBadRequest).says("for someone else")
		c.wantPasskeys("")
		first := ann.made(phone, "phone")
		for range 2 { // a double click
			ann.post("/passkeys", first...).is(http.StatusOK).says("Added the passkey")
		}
		bob.post("/passkeys", bob.made(phone, "copy")...).is(http.StatusConflict)

		t.Log("nor does it approve through a command line that it signs in")
		fay, agent := c.person("fay"), c.agentFor("ann", "payer")
		fays, line := fay.firstPasskey(c), c.commandLineOf("fay").Client
		request := c.call(agent, "send", `{"amount":5}`).Approval
		for _, always := range []*api.Always{nil, {Seconds: 60}} {
			_, err := client.Call(t.Context(), line, api.Answer, api.ApprovalAnswer{ID: request, Approve: true, Always: always})
			if e, ok := errors.AsType[*api.Error](err); !ok || !strings.Contains(e.Hint, api.ConsolePath+"/approvals/"+request) {
				t.Fatalf("a person's command line: %v", err)
			}
		}
		must(client.Call(t.Context(), line, api.Answer, api.ApprovalAnswer{ID: request}))
		fay.postSigned(fays, "/passkeys/remove", "id", fays.Passkey()).is(http.StatusOK)
		must(client.Call(t.Context(), line, api.Answer, api.ApprovalAnswer{ID: c.call(agent, "send", `{"amount":6}`).Approval, Approve: true}))

		t.Log("any later change takes a passkey of one's own")
		bobs, laptop := bob.firstPasskey(c), newDevice(c)
		ann.post("/passkeys", ann.made(thief, "mine")...).is(http.StatusBadRequest).says("must sign")
		ann.postSigned(thief, "/passkeys", ann.made(thief, "mine")...).is(http.StatusBadRequest).says("not yours")
		ann.postSigned(bobs, "/passkeys", ann.made(thief, "mine")...).is(http.StatusBadRequest).says("not yours")
		ann.post("/passkeys/remove", "id", phone.Passkey()).is(http.StatusBadRequest).says("must sign")
		bob.post("/passkeys/remove", "id", phone.Passkey()).is(http.StatusNotFound).lacks("phone”")
		second := ann.signed(phone, "/passkeys", ann.made(laptop, "laptop")...)
		ann.post("/passkeys", slices.Concat(ann.made(thief, "mine"), second[4:])...).is(http.StatusConflict)
		ann.post("/passkeys", second...).is(http.StatusOK)
		c.wantPasskeys("corp:ann", phone, laptop)

		t.Log("a lost one is removed with another, or by an admin, and stays removed")
		removal := ann.signed(laptop, "/passkeys/remove", "id", phone.Passkey())
		for range 2 {
			ann.post("/passkeys/remove", removal...).is(http.StatusOK).says("Removed the passkey “phone”")
		}
		if _, err := client.Call(t.Context(), c.operator("pager", api.OnCall), api.RemovePasskey, api.PasskeyRef{ID: laptop.Passkey()}); !api.AccessDenied.Is(err) {
			t.Errorf("an operator who is no admin: %v", err)
		}
		ruths, admin := c.person("ruth").firstPasskey(c), c.commandLineOf("ruth")
		if _, err := client.Call(t.Context(), admin.Client, api.RemovePasskey, api.PasskeyRef{ID: ruths.Passkey()}); !api.AccessDenied.Is(err) {
			t.Errorf("an admin's own, with what their cookie can get: %v", err)
		}
		if listed := c.mandat("passkey", "list", "corp:ann"); !strings.Contains(listed, laptop.Passkey()) || strings.Contains(listed, "bob") {
			t.Errorf("the list: %s", listed)
		}
		c.mandat("passkey", "remove", laptop.Passkey())
		ann.post("/passkeys", first...).is(http.StatusConflict)
		c.wantPasskeys("corp:ann", ann.firstPasskey(c))
		if steps := must(client.Call(t.Context(), c.admin, event.List, event.Query{Subject: "corp:ann", Kind: event.KindPasskey})).Entries; len(steps) != 5 {
			t.Errorf("the record has %d steps of Ann's passkeys", len(steps))
		}

		t.Log("an enrolled key is no cookie, and approves without its owner's passkey")
		operator.firstPasskey(c)
		must(client.Call(t.Context(), duty, api.Answer, api.ApprovalAnswer{ID: c.call(agent, "send", `{"amount":7}`).Approval, Approve: true}))

		t.Log("a block, a rekey and a restore leave none")
		must(client.Call(t.Context(), c.admin, api.Revoke, api.StopRequest{Target: api.Target{Subject: "corp:ann"}}))
		must(client.Call(t.Context(), c.admin, api.Resume, api.ResumeRequest{Target: api.Target{Subject: "corp:ann"}}))
		must(client.Call(t.Context(), c.admin, api.Rekey, api.NewKey{PartyName: api.PartyName{Kind: api.Operator, Name: "duty"}, DID: did.NewKey().DID()}))
		c.person("ann").get("/passkeys").lacks("psk_")
		c.wantPasskeys("", bobs, ruths)
		place := datadir.Place{Dir: c.config.DataDir, Postgres: c.config.Postgres, Secret: c.config.Secret}
		must(0, place.Change(t.Context(), func(o authority.Offline) error {
			_, err := o.Renew(time.Time{})
			return err
		}))
		c.wantPasskeys("")
		record, left := c.record(), 0
		for _, e := range record {
			if e.Passkey != nil {
				left += map[string]int{event.PasskeyAdded: 1, event.PasskeyRemoved: -1}[e.Passkey.Step]
			}
		}
		if report := record.verify(t); len(report.Problems) > 0 || left != 0 {
			t.Errorf("the record leaves %d passkeys, and has the problems %v", left, report.Problems)
		}
	})
}

func requirePasskeys(t *testing.T) func(*issuer.Config) {
	return also(t, func(string) string { return "approvals: {passkeys: required}\n" })
}

func TestOnlySignedApprovalsCount(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		const five, six = `{"amount":5}`, `{"amount":6}`
		agent, fay, finn := c.agentFor("ann", "payer"), c.person("fay"), c.person("finn")
		id := c.call(agent, "send", five).Approval
		page := "/approvals/" + id

		_, err := client.Call(t.Context(), c.admin, api.Answer, api.ApprovalAnswer{ID: id, Approve: true})
		if !api.AccessDenied.Is(err) || !strings.Contains(err.(*api.Error).Hint, c.URL+api.ConsolePath+page) { //nolint:errorlint // it is not wrapped
			t.Fatalf("the command line: %v", err)
		}
		fay.get(page).says("add a passkey")
		fay.post(page, "answer", "approve").is(http.StatusBadRequest).says("you have none")
		fays, finns := fay.firstPasskey(c), finn.firstPasskey(c)

		t.Log("a signature holds for one person, site, call and answer")
		unverified, elsewhere, otherSite, otherKey := fays, fays, fays, finns
		unverified.Flags, elsewhere.Origin, otherSite.Site, otherKey.ID = softkey.UserPresent, "http://localhost:1", "example.com", fays.ID
		for _, d := range []device{finns, unverified, elsewhere, otherSite, otherKey} {
			fay.postSigned(d, page, "answer", "approve").is(http.StatusBadRequest).says("nothing was done")
		}
		fay.post(page, "answer", "approve").is(http.StatusBadRequest).says("must sign")
		yes, other := fay.signed(fays, page, "answer", "approve"), "/approvals/"+c.call(agent, "send", six).Approval
		fay.post(other, yes...).is(http.StatusConflict)
		fay.post(page, append(yes, "note", "more")...).is(http.StatusConflict)
		fay.post(page, append(yes, "answer", "always", "seconds", "3600")...).is(http.StatusConflict)
		fay.post(page, append(fay.signed(fays, page, "answer", "deny"), "answer", "approve")...).is(http.StatusConflict)
		finn.post(page, yes...).is(http.StatusBadRequest)
		c.expect(agent, "send", five, verify.ReasonApproval)
		for range 2 {
			fay.post(page, yes...).is(http.StatusOK).says("signed")
		}

		t.Log("a withdrawn standing approval does not come back by a replay")
		always := fay.signed(fays, other, "answer", "always", "seconds", "3600")
		fay.post(other, always...).is(http.StatusOK)
		standing := must(client.Call(t.Context(), c.admin, api.Approvals, api.ApprovalQuery{})).Standing
		must(client.Call(t.Context(), c.admin, api.Withdraw, api.ApprovalRef{ID: standing[0].ID}))
		fay.post(other, always...).is(http.StatusBadRequest).says("used before")

		t.Log("what a removed passkey signed counts no more, and can be signed anew")
		fay.postSigned(fays, other, "answer", "always", "seconds", "3600").is(http.StatusOK)
		c.expect(agent, "send", `{"amount":7}`, "")
		must(client.Call(t.Context(), c.admin, api.RemovePasskey, api.PasskeyRef{ID: fays.Passkey()}))
		c.expect(agent, "send", five, verify.ReasonApproval)
		c.expect(agent, "send", `{"amount":7}`, verify.ReasonApproval)
		fay.get("/approvals").says("does not count")
		again := fay.firstPasskey(c)
		fay.postSigned(fays, page, "answer", "approve").is(http.StatusBadRequest).says("was removed")
		fay.postSigned(again, page, "answer", "approve").is(http.StatusOK)
		c.expect(agent, "send", five, "")

		t.Log("a denial needs none")
		finn.postSigned(fays, other, "answer", "deny").is(http.StatusOK)
		c.expect(agent, "send", six, verify.ReasonPolicy)
		if report := c.record().verify(t); len(report.Problems) > 0 || report.Released != 2 || report.ReleasedSigned != 2 {
			t.Errorf("the record: %+v", report)
		}

		t.Log("a signature ages") // last, since a verifier follows the authority's clock
		page = "/approvals/" + c.call(agent, "send", `{"amount":8}`).Approval
		yes = fay.signed(again, page, "answer", "approve")
		c.ahead.Store(int64(7 * time.Minute))
		fay.post(page, yes...).is(http.StatusBadRequest).says("minutes old")
	}, requirePasskeys(t))
}

func TestAnAddressHasNoPasskeys(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	c.person("fay").get("/passkeys").says("not an IP address").lacks("Add a passkey")
	config := c.config
	requirePasskeys(t)(&config)
	if _, err := issuer.Open(t.Context(), config); err == nil || !strings.Contains(err.Error(), "not an IP address") {
		t.Errorf("required at an address: %v", err)
	}
}

func TestUnsignedApprovalsLapseOncePasskeysAreRequired(t *testing.T) {
	t.Parallel()
	var replica atomic.Pointer[issuer.Server]
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { replica.Load().ServeHTTP(w, r) }))
	t.Cleanup(front.Close)
	start := func(config issuer.Config) {
		server := must(issuer.Open(t.Context(), config))
		t.Cleanup(func() { must(0, server.Close()) })
		replica.Store(server)
	}
	c := newCompany(t, func(c *issuer.Config) {
		c.URL, c.Postgres, c.Secret = named(front.URL), testenv.Database(t), []byte(strings.Repeat("s", 32))
		start(*c)
	})
	agent := c.agentFor("ann", "payer")
	id := c.call(agent, "send", `{"amount":5}`).Approval
	must(client.Call(t.Context(), c.admin, api.Answer, api.ApprovalAnswer{ID: id, Approve: true, Always: &api.Always{Seconds: 3600}}))
	c.expect(agent, "send", `{"amount":6}`, "")

	requirePasskeys(t)(&c.config)
	start(c.config)
	c.expect(agent, "send", `{"amount":5}`, verify.ReasonApproval)
	c.expect(agent, "send", `{"amount":6}`, verify.ReasonApproval)
}
