package console

import (
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/demo/idp"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
)

func (d desk) always(by *client.Client, id string, always api.Always) api.Standing {
	d.t.Helper()
	list, err := client.Call(d.t.Context(), by, api.Answer, api.ApprovalAnswer{ID: id, Approve: true, Always: &always})
	if err != nil {
		d.t.Fatal(err)
	}
	return list.Standing[0]
}

func (d desk) standingSeenBy(viewer *client.Client) []api.Standing {
	return must(client.Call(d.t.Context(), viewer, api.Approvals, api.ApprovalQuery{})).Standing
}

func (d desk) withdraws(by *client.Client, id string) error {
	_, err := client.Call(d.t.Context(), by, api.Withdraw, api.ApprovalRef{ID: id})
	return err
}

func TestStandingApprovalsCountTrulyAndOnlyForWhomTheyAreGiven(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		d, hour := c.desk(), api.Always{Seconds: 3600}
		anns, bobs, ann, bob, fay, finn := d.agentOf("ann"), d.agentOf("bob"), d.as("ann"), d.as("bob"), d.as("fay"), d.as("finn")

		t.Log("a limit must allow the call at hand")
		first, waiting, large := d.asks(anns, "own", `{"amount":5}`), d.asks(anns, "own", `{"amount":6}`), d.asks(anns, "own", `{"amount":99}`)
		small := api.Always{Seconds: 3600, Limit: []byte(`{"tools":{"pay/own":{"args":{"amount":{"max":10}}}}}`)}
		if err := d.answers(ann, api.ApprovalAnswer{ID: large, Approve: true, Always: &small}); !api.InvalidRequest.Is(err) || !strings.Contains(err.Error(), "amount") {
			t.Errorf("a limit that refuses the call: %v", err)
		}

		t.Log("two clicks make one, which wakes a waiting agent and covers only its giver's chains")
		woken := make(chan error)
		go func() { woken <- anns.AwaitApproval(t.Context(), waiting) }()
		clicks := race(2, func(int) string { return d.always(ann, first, small).ID })
		must(0, <-woken)
		d.expect(anns, "own", `{"amount":5}`, "")
		own := d.always(ann, first, small)
		if seen := d.standingSeenBy(ann); len(seen) != 1 || clicks[0] != own.ID || clicks[1] != own.ID || own.Subject != "corp:ann" {
			t.Fatalf("the clicks made %v and %+v", clicks, seen)
		}
		d.stands(ann, waiting, api.Approved, "corp:ann")
		d.stands(ann, large, api.Pending)
		d.person("ann").get("/approvals").says("1 waiting")
		d.asks(bobs, "own", `{"amount":5}`)
		if err := d.withdraws(bob, own.ID); !api.NotFound.Is(err) || len(d.standingSeenBy(bob)) > 0 || len(d.standingSeenBy(d.admin)) != 1 {
			t.Errorf("another user's withdrawal: %v", err)
		}
		for _, err := range append(race(2, func(int) error { return d.withdraws(ann, own.ID) }), d.withdraws(ann, own.ID)) {
			must(0, err)
		}
		if err := d.withdraws(bob, own.ID); !api.NotFound.Is(err) {
			t.Errorf("another user's withdrawal of one that is gone: %v", err)
		}
		d.stands(ann, waiting, api.Pending)
		d.asks(anns, "own", `{"amount":6}`)

		t.Log("an operator limits one to a subject, who sees it")
		forAnn := d.always(d.admin, d.asks(anns, "send", `{"n":1}`), api.Always{Seconds: 3600, SubjectOnly: true})
		d.expect(anns, "send", `{"n":2}`, "")
		d.asks(bobs, "send", `{"n":2}`)
		if err := d.withdraws(ann, forAnn.ID); !api.AccessDenied.Is(err) || len(d.standingSeenBy(ann)) != 1 || len(d.standingSeenBy(bob)) > 0 {
			t.Errorf("the subject's withdrawal of an operator's: %v", err)
		}

		t.Log("one counts as one of two people, until it expires or its giver loses the role")
		wire, other := d.asks(anns, "wire", `{"n":1}`), d.asks(bobs, "wire", `{"n":2}`)
		fays := d.always(fay, wire, hour)
		d.stands(fay, wire, api.Pending, "corp:fay")
		d.approves(finn, other)
		if a := d.stands(fay, other, api.Approved, "corp:finn", "corp:fay"); len(a.Standing) != 1 {
			t.Errorf("through a standing approval: %v", a.Standing)
		}
		d.corp.Put(idp.Person{Sub: "fay"})
		d.person("fay")
		d.stands(finn, other, api.Pending, "corp:finn")
		d.corp.Put(idp.Person{Sub: "fay", Groups: []string{"finance"}})
		d.person("fay")
		finns := d.always(finn, wire, api.Always{Seconds: 20})
		d.expect(bobs, "wire", `{"n":3}`, "")
		if by := d.releasedBy(); len(by) != 2 || by[0].Standing != fays.ID || by[1].Standing != finns.ID {
			t.Errorf("the decision names %v", by)
		}
		must(0, d.withdraws(finn, fays.ID))
		last := d.asks(bobs, "wire", `{"n":4}`)
		d.approves(fay, last)
		d.stands(fay, last, api.Approved, "corp:fay", "corp:finn")
		d.ahead.Store(int64(21 * time.Second))
		d.stands(fay, last, api.Pending, "corp:fay")
	}, withDesk(t, ""))
}
