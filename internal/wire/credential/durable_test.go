package credential_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"os"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/credential"
)

// The vector was worked out with Python's hmac and OpenSSL's Ed25519.
func TestDurableKeysMatchTheVector(t *testing.T) {
	var vector []struct {
		Seed    string `json:"parent_seed"`
		Subject string `json:"subject"`
		ID      string `json:"id"`
		DID     string `json:"did"`
	}
	text, err := os.ReadFile("../../../sdk/testdata/durable.json")
	if err != nil || json.Unmarshal(text, &vector) != nil || len(vector) == 0 {
		t.Fatalf("the vector cannot be read: %v", err)
	}
	for _, c := range vector {
		seed, err := base64.RawURLEncoding.DecodeString(c.Seed)
		if err != nil {
			t.Fatal(err)
		}
		public := base64.RawURLEncoding.EncodeToString(ed25519.NewKeyFromSeed(seed)[ed25519.SeedSize:])
		parent, err := did.ParseKey(fmt.Appendf(nil, `{"kty":"OKP","crv":"Ed25519","d":%q,"x":%q}`, c.Seed, public))
		if err != nil {
			t.Fatal(err)
		}
		if key, err := credential.DurableKey(parent, c.Subject, c.ID); err != nil || key.DID().String() != c.DID {
			t.Errorf("%q, %q: got %s, want %s: %v", c.Subject, c.ID, key, c.DID, err)
		}
	}
}
