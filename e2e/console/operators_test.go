package console

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/demo/idp"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/verify"
)

func TestOnePersonIsOneApprover(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	// Only one approver is enrolled, and nobody has signed in yet.
	worker := c.delegate(c.Lead("careful", "tools: {pay/send: {approvals: 2}}"), "worker")
	approve := func(args string, subs ...string) {
		t.Helper()
		request := c.call(worker, "send", args).Approval
		for _, sub := range subs {
			c.person(sub).post("/approvals/"+request, "answer", "approve").is(http.StatusOK)
		}
	}
	approve(`{"n":1}`, "fay", "fay")
	c.expect(worker, "send", `{"n":1}`, verify.ReasonApproval)
	approve(`{"n":1}`, "finn")
	c.expect(worker, "send", `{"n":1}`, "")

	t.Log("a leaver's approval counts no more")
	approve(`{"n":2}`, "fay", "finn")
	must(client.Call(t.Context(), c.admin, api.Revoke, api.StopRequest{Target: api.Target{Subject: "corp:finn"}}))
	c.expect(worker, "send", `{"n":2}`, verify.ReasonApproval)

	t.Log("a thief may have given it, so it stays void when they are let in again")
	must(client.Call(t.Context(), c.admin, api.Resume, api.ResumeRequest{Target: api.Target{Subject: "corp:finn"}}))
	c.person("finn")
	c.expect(worker, "send", `{"n":2}`, verify.ReasonApproval)
	approve(`{"n":2}`, "finn")
	c.expect(worker, "send", `{"n":2}`, "")
}

// roles returns what "operator people" shows.
func (c *company) roles() string {
	admin, roles := must(client.New(c.URL, c.admin.Key, client.Options{Now: c.config.Now})), map[string][]api.Role{}
	for _, p := range must(client.Call(c.t.Context(), admin, api.Parties, api.PartyQuery{Kind: api.Person})).Parties {
		roles[p.Name] = p.Roles
	}
	return fmt.Sprint(roles)
}

func (c *company) awaitRoles(later time.Duration, want string) {
	c.t.Helper()
	c.ahead.Add(int64(later))
	testenv.Eventually(c.t, "the roles "+want, func() bool { return c.roles() == want })
}

func TestRolesLapseAfterTheLongestStandingApproval(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	c.person("sam")
	c.ahead.Store(int64(2 * time.Minute))
	c.person("fay")
	c.awaitRoles(91*24*time.Hour-time.Minute, "map[corp:fay:[approver] corp:sam:[]]")
}

func TestRolesFollowGroups(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	worker, sam := c.delegate(c.lead, "worker"), c.person("sam")
	sam.get("/approvals/" + c.call(worker, "send", `{"amount":1}`).Approval).is(http.StatusNotFound)
	sam.post("/stop", "target", c.id(worker)).is(http.StatusOK)
	testenv.Eventually(t, "the stop in Sam's name", func() bool { return strings.Contains(sam.get("/stops/1").text(), "by corp:sam") })

	t.Log("apply prunes no person, and none counts as the last admin")
	c.person("ruth")
	keys := []api.Enrolment{{Kind: api.Operator, Name: "operator", DID: c.admin.Key.DID(), Roles: []api.Role{api.Admin}}}
	if made := must(client.Call(t.Context(), c.admin, api.Apply, api.Roster{Parties: keys, Prune: []api.PartyKind{api.Operator, api.Person}})); len(made.Changes) > 0 {
		t.Errorf("apply made %v", made.Changes)
	}
	if _, err := client.Call(t.Context(), c.admin, api.Remove, api.PartyName{Kind: api.Operator, Name: "operator"}); !api.Conflict.Is(err) {
		t.Errorf("removing the last admin's key: %v", err)
	}

	if _, err := client.Call(t.Context(), c.admin, api.Remove, api.PartyName{Kind: api.Person, Name: "corp:ruth"}); !api.InvalidRequest.Is(err) {
		t.Errorf("removing a person, whose roles would come back: %v", err)
	}

	t.Log("the newest sign-in's groups hold in every browser")
	c.corp.Put(idp.Person{Sub: "sam"})
	c.person("sam")
	sam.get("/verifiers").is(http.StatusForbidden).says("for operators")
}

func TestRolesFollowSettingsAcrossReplicas(t *testing.T) {
	t.Parallel()
	c := newCompany(t, func(c *issuer.Config) {
		c.Postgres, c.Secret = testenv.Database(t), []byte(strings.Repeat("0123456789abcdef", 2))
	})
	c.corp.Put(idp.Person{Sub: "ann", Groups: []string{"audit"}})
	ann, sam, begun := c.person("ann"), c.person("sam"), c.stranger()
	callback := c.answer(begun, "fay", "")

	config := c.config
	config.File = settingsFile(t, strings.Replace(fmt.Sprintf(corpSettings, c.corp.url), "sre, roles: [on-call]", "audit, roles: [auditor]", 1))
	second := must(issuer.Open(t.Context(), config))
	defer second.Close()
	front := httptest.NewServer(second)
	defer front.Close()

	begun.open(strings.Replace(callback, c.URL, front.URL, 1)).is(http.StatusOK).says("fay approver")
	for _, base := range []string{c.URL, front.URL} {
		sam.open(base + "/console/record").says("My agents").lacks("boss")
		ann.open(base + "/console/record").says("boss")
	}
	testenv.Eventually(t, "the change on record", func() bool { return strings.Contains(ann.get("/record").text(), "person corp:sam changed") })
	must(client.Call(t.Context(), c.admin, api.Revoke, api.StopRequest{Target: api.Target{Subject: "corp:fay"}}))
	begun.open(front.URL + "/console").is(http.StatusUnauthorized)

	t.Log("the roles that the first replica still gives, or withholds, hold only until the review")
	c.person("sam")
	c.person("ann")
	c.awaitRoles(time.Minute, "map[corp:ann:[auditor] corp:sam:[]]")
}
