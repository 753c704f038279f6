package did

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"log/slog"
)

// A Key is the private key of a [DID]. Printed, logged or marshalled, it shows
// only the DID. The zero Key holds nothing.
type Key struct {
	did DID
	// fmt cannot call the methods of a Key in an unexported field and walks
	// it instead, but under no verb does it follow a pointer to a string.
	private *string
}

// NewKey makes a random key.
func NewKey() Key {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return keyFromSeed(seed)
}

func keyFromSeed(seed []byte) Key {
	private := ed25519.NewKeyFromSeed(seed)
	return Key{did: encode(ed25519.PublicKey(private[ed25519.SeedSize:])), private: new(string(private))}
}

// DID returns the key's public name.
func (k Key) DID() DID { return k.did }

// IsZero reports whether k holds no key.
func (k Key) IsZero() bool { return k.private == nil }

// PrivateKey returns a copy of the secret, or nil for the zero Key. Keep the
// copy to sign many times: crypto/ed25519 prepares each slice once.
func (k Key) PrivateKey() ed25519.PrivateKey {
	if k.IsZero() {
		return nil
	}
	return ed25519.PrivateKey(*k.private)
}

// PrivateJWK returns the secret as an RFC 8037 JWK, or nil for the zero Key.
func (k Key) PrivateJWK() []byte {
	if k.IsZero() {
		return nil
	}
	private, encode := k.PrivateKey(), base64.RawURLEncoding.EncodeToString
	return fmt.Appendf(nil, `{"kty":"OKP","crv":"Ed25519","x":%q,"d":%q}`, encode(private[ed25519.SeedSize:]), encode(private.Seed()))
}

// String returns the DID.
func (k Key) String() string { return k.did.text }

// Format prints the DID, whatever the verb.
func (k Key) Format(f fmt.State, verb rune) {
	if verb != 'q' {
		verb = 's'
	}
	fmt.Fprintf(f, fmt.FormatString(f, verb), k.did.text)
}

// LogValue returns the DID.
func (k Key) LogValue() slog.Value { return slog.StringValue(k.did.text) }

// MarshalText returns the DID. To store the key, use [Key.PrivateJWK].
func (k Key) MarshalText() ([]byte, error) { return k.did.MarshalText() }
