package spool

import (
	"crypto/ed25519"
	"slices"
	"testing"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/api"
	"github.com/mandat/mandat/internal/dpop"
	"github.com/mandat/mandat/internal/event"
	"github.com/mandat/mandat/internal/token"
)

// BenchmarkRecord reports the making, encoding and appending of one decision in
// units of one ed25519.Verify. It compares medians of short turns, so that a
// busy machine slows both alike; a turn fills one file.
func BenchmarkRecord(b *testing.B) {
	s, err := Open(Config{Dir: b.TempDir(), MaxBytes: 1 << 40})
	if err != nil {
		b.Fatal(err)
	}
	defer s.Close()
	key, now, message := did.NewKey(), time.Now(), make([]byte, 256)
	public, signature, agent := key.DID().PublicKey(), ed25519.Sign(key.PrivateKey(), message), key.DID().String()
	proof, _ := dpop.NewProver(key).Prove(dpop.Request{Method: "POST", URL: "https://files.example/mcp", TokenHash: dpop.Hash(nil), BodyHash: dpop.Hash(nil)}, now)
	attempt := event.Attempt{
		ID: api.DecisionID.New(now), Verifier: "files", Proof: proof, Began: now,
		Holder: &token.Delegation{Subject: agent, Chain: slices.Repeat(token.Chain{{ID: api.DelegationID.New(now), Agent: agent}}, 9)},
		Call:   grant.Call{Tool: "files/read_text_file", Tier: grant.Read, Args: []byte(`{"path":"/srv/app/README.md"}`)},
	}
	const verifies = 16
	var record []byte
	var recording, verifying []time.Duration
	for b.Loop() {
		began := time.Now()
		for range event.MaxBatch {
			d := event.NewDecision(attempt, "", time.Now())
			if record = d.AppendShipped(record[:0]); s.Append(record, 0) != nil {
				b.Fatal("the record was refused")
			}
		}
		recorded := time.Now()
		for range verifies {
			ed25519.Verify(public, message, signature)
		}
		recording, verifying = append(recording, recorded.Sub(began)/event.MaxBatch), append(verifying, time.Since(recorded)/verifies)
	}
	slices.Sort(recording)
	slices.Sort(verifying)
	b.ReportMetric(float64(recording[b.N/2]), "ns/op")
	b.ReportMetric(float64(recording[b.N/2])/float64(verifying[b.N/2]), "verifies/op")
}
