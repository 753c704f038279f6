// Package did names agents, verifiers and operators by their Ed25519 keys, as
// did:key identifiers.
//
// A [DID] exists only once validated, and each key has exactly one, so two
// parties are the same when their DIDs are ==. A [Key] is the private half.
package did

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"strings"
	"sync/atomic"

	"filippo.io/edwards25519"
	"filippo.io/edwards25519/field"
	"github.com/mr-tron/base58"
)

const (
	prefix = "did:key:"
	// ed25519Codec is the multicodec 0xed as a varint.
	ed25519Codec = "\xed\x01"
	// maxLength bounds base58's quadratic work, and leaves room to recognise
	// an RSA-4096 did:key.
	maxLength = 1024
)

// otherKeyTypes names the multicodecs that people may bring by mistake.
var otherKeyTypes = map[uint64]string{
	0xe7:   "secp256k1",
	0xea:   "BLS12-381",
	0xeb:   "BLS12-381",
	0xec:   "X25519",
	0xee:   "BLS12-381",
	0x1200: "P-256",
	0x1201: "P-384",
	0x1202: "P-521",
	0x1203: "Ed448",
	0x1205: "RSA",
	0x1300: "private Ed25519",
}

// A DID is a valid Ed25519 did:key. The zero DID names nobody.
type DID struct {
	text string
	key  [ed25519.PublicKeySize]byte
}

// recent remembers valid DIDs, since validating a point costs a tenth of a
// signature check and the same callers sign request after request.
var (
	recent     [4096]atomic.Pointer[DID]
	recentSeed = maphash.MakeSeed()
)

// Parse validates a did:key. It accepts only the canonical spelling of an
// Ed25519 key, with no path or fragment.
func Parse(s string) (DID, error) {
	slot := &recent[maphash.String(recentSeed, s)%uint64(len(recent))]
	if known := slot.Load(); known != nil && known.text == s {
		return *known, nil
	}
	key, err := decode(s)
	if err == nil {
		err = checkPoint(key)
	}
	if err != nil {
		return DID{}, fmt.Errorf("invalid DID: %w", err)
	}
	d := DID{text: strings.Clone(s), key: [ed25519.PublicKeySize]byte(key)}
	slot.Store(&d)
	return d, nil
}

func decode(s string) (ed25519.PublicKey, error) {
	encoded, isKey := strings.CutPrefix(s, prefix)
	switch {
	case s == "":
		return nil, errors.New("it is empty")
	case len(s) > maxLength:
		return nil, fmt.Errorf("it is %d bytes long, and an Ed25519 did:key has 56", len(s))
	case strings.TrimSpace(s) != s:
		return nil, errors.New("it has white space around it")
	case !isKey:
		return nil, fmt.Errorf("it does not start with %q", prefix)
	case strings.ContainsAny(encoded, "#?/"):
		return nil, errors.New("it has a path, query or fragment; give the bare DID")
	case !strings.HasPrefix(encoded, "z"):
		return nil, fmt.Errorf(`the key after %q does not start with "z" (base58btc)`, prefix)
	}
	raw, err := base58.Decode(encoded[1:])
	if err != nil {
		return nil, errors.New("the key is not valid base58")
	}
	if key, ok := bytes.CutPrefix(raw, []byte(ed25519Codec)); ok {
		return key, nil
	}
	codec, _ := binary.Uvarint(raw)
	if name, ok := otherKeyTypes[codec]; ok {
		return nil, unsupported(name)
	}
	return nil, fmt.Errorf("its multicodec prefix is 0x%x, and Ed25519's is the two bytes 0xed01", raw[:min(2, len(raw))])
}

func unsupported(keyType string) error {
	return fmt.Errorf("the key type is %s, and only Ed25519 is supported", keyType)
}

// FromPublicKey returns the DID of key. It refuses a point of small order, for
// which anyone can sign, and a second encoding of a point.
func FromPublicKey(key ed25519.PublicKey) (DID, error) {
	slot := &recent[maphash.Bytes(recentSeed, key)%uint64(len(recent))]
	if known := slot.Load(); known != nil && bytes.Equal(known.key[:], key) {
		return *known, nil
	}
	if err := checkPoint(key); err != nil {
		return DID{}, fmt.Errorf("invalid public key: %w", err)
	}
	d := encode(key)
	slot.Store(&d)
	return d, nil
}

func encode(key ed25519.PublicKey) DID {
	text := "z" + base58.Encode(append([]byte(ed25519Codec), key...))
	return DID{text: prefix + text, key: [ed25519.PublicKeySize]byte(key)}
}

func checkPoint(key ed25519.PublicKey) error {
	if len(key) != ed25519.PublicKeySize {
		return fmt.Errorf("the key has %d bytes, and an Ed25519 key has %d", len(key), ed25519.PublicKeySize)
	}
	point, err := new(edwards25519.Point).SetBytes(key)
	if err != nil {
		return errors.New("the key is not a point on the Ed25519 curve")
	}
	if point.MultByCofactor(point).Equal(edwards25519.NewIdentityPoint()) == 1 {
		return errors.New("the key is a small-order point, for which anyone can sign")
	}
	// Past the small-order points, only an unreduced y is non-canonical.
	unsigned := [ed25519.PublicKeySize]byte(key)
	unsigned[31] &= 0x7f
	if y, err := new(field.Element).SetBytes(key); err != nil || !bytes.Equal(y.Bytes(), unsigned[:]) {
		return errors.New("the key is a non-canonical encoding of its point")
	}
	return nil
}

// String returns the did:key, or "" for the zero DID.
func (d DID) String() string { return d.text }

// IsZero reports whether d names nobody.
func (d DID) IsZero() bool { return d.text == "" }

// PublicKey returns a copy of the key, or nil for the zero DID.
func (d DID) PublicKey() ed25519.PublicKey {
	if d.IsZero() {
		return nil
	}
	return d.key[:]
}

// Thumbprint returns the key's RFC 7638 SHA-256 thumbprint in base64url, as a
// token's cnf.jkt holds it, or "" for the zero DID.
func (d DID) Thumbprint() string {
	if d.IsZero() {
		return ""
	}
	jwk := append(make([]byte, 0, 80), `{"crv":"Ed25519","kty":"OKP","x":"`...)
	jwk = base64.RawURLEncoding.AppendEncode(jwk, d.key[:])
	sum := sha256.Sum256(append(jwk, `"}`...))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// MarshalText returns the did:key, which is empty for the zero DID.
func (d DID) MarshalText() ([]byte, error) { return []byte(d.text), nil }

// UnmarshalText is [Parse]. It refuses empty text, so give an optional JSON
// member the omitzero option.
func (d *DID) UnmarshalText(text []byte) error {
	parsed, err := Parse(string(text))
	if err != nil {
		return err
	}
	*d = parsed
	return nil
}
