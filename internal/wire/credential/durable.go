package credential

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"

	"github.com/mandat/mandat/did"
)

const durableInfo = "mandat durable delegation 1"

// DurableKey derives the key of a durable delegation. Every SDK must derive the
// same one, and is held to sdk/testdata/durable.json.
func DurableKey(parent did.Key, subject, id string) (did.Key, error) {
	subjectSum, idSum := sha256.Sum256([]byte(subject)), sha256.Sum256([]byte(id))
	seed, err := hkdf.Key(sha256.New, parent.PrivateKey().Seed(), nil, durableInfo+string(subjectSum[:])+string(idSum[:]), ed25519.SeedSize)
	if err != nil {
		return did.Key{}, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(seed))
	if err != nil {
		return did.Key{}, err
	}
	return did.ParseKey(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}
