package event

import (
	"reflect"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/wire/api"
)

func said(a Account) (text string) {
	for _, f := range a.Facts {
		text += "\n" + f.Label + ": " + f.Text
	}
	return a.Headline + text
}

func TestEveryKindOfEntryHasWords(t *testing.T) {
	for field := range reflect.TypeFor[Event]().Fields() {
		if field.Type.Kind() != reflect.Pointer {
			continue
		}
		var e Event
		reflect.ValueOf(&e).Elem().FieldByIndex(field.Index).Set(reflect.New(field.Type.Elem()))
		if e.Change != nil {
			e.Change.After = &api.Enrolment{}
		}
		if got := said(Explanation{}.Account(NewEntry(0, e.Topic(), e))); strings.Contains(got, "does not know") || strings.Contains(got, "%!") {
			t.Errorf("%s: %s", field.Name, got)
		}
	}
}

func TestAnAccountSaysHowEachApproverSigned(t *testing.T) {
	step := func(index int64, proof string, a Approval) Entry {
		e := Event{Proof: proof, Approval: &a}
		return NewEntry(index, e.Topic(), e)
	}
	x := Explanation{Causes: []Entry{
		step(1, "proof", Approval{ID: "apr", Step: "approved", Operator: "kay"}),
		step(2, "", Approval{ID: "apr", Step: "approved", Operator: "pat", Signed: &Signature{}}),
		step(3, "", Approval{ID: "apr", Step: "approved", Operator: "uma"}),
	}}
	want := "kay, once, with their key\napproved by: pat, once, with a passkey\napproved by: uma, once, with no signature"
	// The first is as an older release recorded it.
	for _, approvers := range [][]Approver{nil, {{Name: "kay"}, {Name: "pat", Passkey: "psk"}, {Name: "uma"}}} {
		e := Event{Decision: &Decision{Verdict: Allowed, Supervision: &Supervision{Approval: "apr", ApprovedBy: approvers}}}
		if got := said(x.Account(NewEntry(4, e.Topic(), e))); !strings.Contains(got, want) {
			t.Errorf("got %s", got)
		}
	}
	planned := Event{Decision: &Decision{Verdict: Allowed, Supervision: &Supervision{Approval: "apr", ApprovedHash: "hash"}}}
	_, detail := planned.Summary()
	if got := said(Explanation{}.Account(NewEntry(4, planned.Topic(), planned))); detail != "" || !strings.Contains(got, "approved by: nobody") {
		t.Errorf("an unanswered planned call is %q, and: %s", detail, got)
	}
}
