package verifier

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/jws"
	"github.com/mandat/mandat/revocation"
)

// answer is a reply to a sync, before it is signed.
type answer struct {
	api.Lease
	key          did.Key
	typ, entries string
}

// followPages follows an authority that sends its two stops one at a time, and
// lets tamper change the second answer.
func followPages(t *testing.T, tamper func(*answer)) (*Follower, error) {
	key := did.NewKey()
	pages := []string{`[{"number":1,"kind":"agent","target":"a","until":9}]`, `[{"number":2,"kind":"agent","target":"b","until":9}]`}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var sync api.SyncRequest
		_ = json.UnmarshalRead(r.Body, &sync)
		switch {
		case r.URL.Path != api.Sync.Path:
			api.Write(w, 200, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.DID().PublicKey(), KeyID: "k"}}})
			return
		case sync.Have >= 2:
			<-r.Context().Done()
			return
		}
		a := answer{key: key, typ: api.LeaseType, entries: pages[sync.Have], Lease: api.Lease{
			Issuer: "http://" + r.Host, Nonce: sync.Nonce, Generation: 1, Head: 2, Through: sync.Have + 1,
			EntriesHash: dpop.Hash([]byte(pages[sync.Have])), Millis: 60_000,
		}}
		if sync.Have == 1 {
			tamper(&a)
		}
		signed, _ := jws.NewSigner(a.key.PrivateKey(), jws.Header{Type: a.typ, KeyID: "k"}).Sign(a.Lease)
		api.Write(w, 200, api.SyncReply{Lease: signed, Entries: []byte(a.entries)})
	}))
	t.Cleanup(server.Close)
	c, err := client.New(server.URL, did.NewKey(), client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	f, err := Follow(context.Background(), c, nil, slog.New(slog.DiscardHandler))
	if err == nil {
		t.Cleanup(func() { _ = f.Close() })
	}
	return f, err
}

func TestFollowReadsEveryPage(t *testing.T) {
	f, err := followPages(t, func(*answer) {})
	if err != nil {
		t.Fatal(err)
	}
	for agent, want := range map[string]error{"a": stop.ErrRevoked, "b": stop.ErrRevoked, "c": nil} {
		chain := stop.NewChain(1, 9)
		chain.Mark(revocation.Agent, agent, 0)
		if got := f.Replica.Check(chain); !errors.Is(got, want) {
			t.Errorf("%s: got %v, want %v", agent, got, want)
		}
	}
}

func TestFollowRefusesATamperedLease(t *testing.T) {
	for _, c := range []struct {
		want   string
		tamper func(*answer)
	}{
		{"does not answer", func(a *answer) { a.Nonce = "an earlier one" }},
		{"does not answer", func(a *answer) { a.Issuer += "/other" }},
		{"does not answer", func(a *answer) { a.entries = "[]" }},
		{"backwards", func(a *answer) { a.Head, a.Through = 1, 1 }},
		{"backwards", func(a *answer) { a.Generation = 0 }},
		{"signature", func(a *answer) { a.key = did.NewKey() }},
		{"typ", func(a *answer) { a.typ = api.StopType }},
	} {
		if _, err := followPages(t, c.tamper); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
