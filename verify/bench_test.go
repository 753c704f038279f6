package verify_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/token"
	"github.com/mandat/mandat/sdk"
)

// BenchmarkCheck reports a whole check in units of one ed25519.Verify, timed in
// turns so that a busy machine slows both alike. A token is new at its first call.
func BenchmarkCheck(b *testing.B) {
	s := newSite(b)
	keyID, key := s.signingKey(false)
	message := make([]byte, 256)
	public, signature := key.Public().(ed25519.PublicKey), ed25519.Sign(key, message)
	for _, depth := range []int{1, 8} {
		agent := s.lead
		for range depth {
			agent = s.delegate(agent, sdk.Request{})
		}
		for _, kind := range []string{"known", "new"} {
			b.Run(fmt.Sprintf("depth=%d/token=%s", depth, kind), func(b *testing.B) {
				d := s.draft(agent)
				var checking, verifying time.Duration
				for b.Loop() {
					if kind == "new" {
						d.token = s.resign(d.token, keyID, key, func(c *token.Claims) { c.ID = rand.Text() })
					}
					r := d.request()
					start := time.Now()
					err := s.try(r)
					checked := time.Now()
					if !ed25519.Verify(public, message, signature) || err != nil {
						b.Fatal(err)
					}
					checking, verifying = checking+checked.Sub(start), verifying+time.Since(checked)
				}
				b.ReportMetric(float64(checking.Nanoseconds())/float64(b.N), "ns/op")
				b.ReportMetric(float64(checking)/float64(verifying), "verifies/op")
			})
		}
	}
}
