package verifier

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/jws"
	"github.com/mandat/mandat/internal/wire/token"
)

// stepper is a follower that syncs only when told to, on a clock of its own, and
// the authority that it follows. Leases last a minute.
type stepper struct {
	*Follower
	t         *testing.T
	now       time.Time
	key       did.Key
	published []string
	change    func(*answer)
}

func newStepper(t *testing.T) *stepper {
	s := &stepper{t: t, now: time.Unix(1000, 0), key: did.NewKey(), published: []string{"k", "old"}}
	c, err := client.New("https://mandat.example", did.NewKey(), client.Options{Transport: s, Now: func() time.Time { return s.now }})
	if err != nil {
		t.Fatal(err)
	}
	s.Follower = &Follower{Replica: stop.New(c.Now), Keys: NewKeys(c), client: c}
	s.lease.Store(&api.Lease{})
	s.renews(true, func(*answer) {})
	return s
}

func (s *stepper) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if r.URL.Path == api.KeysPath {
		var set jose.JSONWebKeySet
		for _, id := range s.published {
			set.Keys = append(set.Keys, jose.JSONWebKey{Key: s.key.DID().PublicKey(), KeyID: id})
		}
		api.Write(w, http.StatusOK, set)
		return w.Result(), nil
	}
	var sync api.SyncRequest
	err := json.UnmarshalRead(r.Body, &sync)
	a := answer{entries: "[]", Lease: api.Lease{Issuer: s.client.Issuer, Nonce: sync.Nonce, Generation: 1, Millis: 60_000, Keys: s.published}}
	s.change(&a)
	a.EntriesHash = dpop.Hash([]byte(a.entries))
	signed, signErr := jws.NewSigner(s.key.PrivateKey(), jws.Header{Type: api.LeaseType, KeyID: "k"}).Sign(a.Lease)
	api.Write(w, http.StatusOK, api.SyncReply{Lease: signed, Entries: []byte(a.entries)})
	return w.Result(), errors.Join(err, signErr)
}

// renews syncs once, and says whether the follower should then hold a lease.
func (s *stepper) renews(want bool, change func(*answer)) {
	s.t.Helper()
	s.change = change
	if err := s.sync(s.t.Context(), true); err != nil || s.Replica.Status().Current != want {
		s.t.Fatalf("want a lease: %v; got %+v, %v", want, s.Replica.Status(), err)
	}
}

func TestALeaseRunsFromTheQuestion(t *testing.T) {
	s := newStepper(t)
	s.renews(false, func(*answer) { s.now = s.now.Add(time.Minute) })
}

func TestAPageShortOfTheHeadGrantsNoTime(t *testing.T) {
	s := newStepper(t)
	s.now = s.now.Add(time.Minute)
	s.renews(false, func(a *answer) { a.Through, a.Head = 1, 2 })
	s.renews(true, func(a *answer) { a.Through, a.Head = 2, 2 })
}

func TestARevokedKeySignsNoLease(t *testing.T) {
	s := newStepper(t)
	s.renews(true, func(a *answer) { a.entries = `[{"number":1,"kind":"key","target":"k","until":9}]` })
	if err := s.sync(t.Context(), true); err == nil || !strings.Contains(err.Error(), "revoked") {
		t.Errorf("got %v", err)
	}
}

func TestARetiredKeyIsForgotten(t *testing.T) {
	s := newStepper(t)
	if _, err := s.TokenKey(t.Context(), "old"); err != nil {
		t.Fatal(err)
	}
	s.published = []string{"k"}
	s.renews(true, func(*answer) {})
	if _, err := s.TokenKey(t.Context(), "old"); !errors.Is(err, token.ErrUnknownKey) {
		t.Errorf("got %v", err)
	}
}
