package event

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

// Whatever a caller sends, the authority must take the decision as it was made.
// One that it refused would take its whole batch out of the record.
func TestAnyDecisionCanBeShipped(t *testing.T) {
	now := time.Now()
	text := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 600), func(b []byte) string { return string(b) }),
		rapid.Just(strings.Repeat("\x00", 900)))
	rapid.Check(t, func(t *rapid.T) {
		attempt := Attempt{
			ID: api.DecisionID.New(now), Verifier: "files", Proof: "a.b.c", Began: now,
			Holder: &token.Delegation{Subject: "user", Chain: token.Chain{{ID: api.DelegationID.New(now), Agent: "agent"}}},
			Call: grant.Call{
				Tool: "files/" + text.Draw(t, "tool"), Scope: rapid.SliceOfN(text, 0, 70).Draw(t, "scope"),
				Tier: grant.Tier(rapid.Byte().Draw(t, "tier")), Args: []byte(text.Draw(t, "args")),
			},
		}
		made := NewDecision(attempt, text.Draw(t, "reason"), now)
		made.Overrules = made.Verdict == Denied && rapid.Bool().Draw(t, "overrules")
		var read Decision
		if err := json.Unmarshal(made.AppendShipped(nil), &read, json.RejectUnknownMembers(true)); err != nil || !reflect.DeepEqual(read, made) {
			t.Fatalf("made %+v\nread %+v: %v", made, read, err)
		}
		if err := read.CheckShipped("files"); err != nil {
			t.Fatal(err)
		}
		if read.CheckShipped("file") == nil {
			t.Fatal("another verifier could ship it")
		}
	})
}

func TestAppendShippedKnowsEveryField(t *testing.T) {
	const written = 16 // and Supervision
	if fields := reflect.TypeFor[Decision]().NumField(); fields != written+1 {
		t.Errorf("Decision has %d fields: add the new ones to AppendShipped", fields)
	}
}

func TestEveryEventHasAKind(t *testing.T) {
	for field := range reflect.TypeFor[Event]().Fields() {
		if field.Type.Kind() != reflect.Pointer {
			continue
		}
		var e Event
		reflect.ValueOf(&e).Elem().FieldByIndex(field.Index).Set(reflect.New(field.Type.Elem()))
		if kind := e.Topic().Kind; string(kind) != strings.ToLower(field.Name) {
			t.Errorf("%s has the kind %q", field.Name, kind)
		}
	}
}

func TestArgumentsAreHashedWithTheID(t *testing.T) {
	const abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
	if got := HashArgs("a", []byte("bc")); got != abc {
		t.Errorf("got %s", got)
	}
}
