package event

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

// Whatever a caller sends, the authority must take the decision as it was made.
// One that it refused would take its whole batch out of the record.
func TestAnyDecisionCanBeShipped(t *testing.T) {
	now := time.Now()
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "é", "😀", "\x00", "\n", `"`, `\`, "\xff", "\xe2\x82", "\u2028", strings.Repeat("\x00", 900)}
	text := func() (s string) {
		for range random.IntN(1 << random.IntN(9)) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	for range 200 {
		attempt := Attempt{
			ID: api.DecisionID.New(now), Verifier: "files", Proof: "a.b.c", Began: now,
			Holder: &token.Delegation{Subject: "user", Chain: token.Chain{{ID: api.DelegationID.New(now), Agent: "agent"}}},
			Call:   grant.Call{Tool: "files/" + text(), Tier: grant.Tier(random.IntN(256)), Args: []byte(text())},
		}
		for range random.IntN(70) {
			attempt.Call.Scope = append(attempt.Call.Scope, text())
		}
		made := NewDecision(attempt, Allowed, "", now)
		if reason := text(); reason != "" {
			made = NewDecision(attempt, Denied, reason, now)
		}
		made.Overrules = made.Verdict == Denied && random.IntN(2) == 0
		encoded, err := json.Marshal(made)
		if err != nil {
			t.Fatal(err)
		}
		var read Decision
		if err := json.Unmarshal(encoded, &read); err != nil || !reflect.DeepEqual(read, made) {
			t.Fatalf("made %+v\nread %+v: %v", made, read, err)
		}
		if err := read.CheckShipped("files"); err != nil {
			t.Fatal(err)
		}
		if read.CheckShipped("file") == nil {
			t.Fatal("another verifier could ship it")
		}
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
