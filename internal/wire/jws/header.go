package jws

import (
	"crypto/ed25519"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Header is the part of a protected header that varies.
type Header struct {
	Type  string
	KeyID string
	// Key is the embedded jwk, if any. It has the right length; whether it is
	// a sound point, and whose it is, are for the caller to decide.
	Key ed25519.PublicKey
}

type wireHeader struct {
	Algorithm string         `json:"alg"`
	Type      string         `json:"typ,omitzero"`
	KeyID     string         `json:"kid,omitzero"`
	Key       *wireKey       `json:"jwk,omitzero"`
	Critical  jsontext.Value `json:"crit,omitzero"`
}

// wireKey is an Ed25519 JWK. A JOSE library would link every other algorithm,
// and validate the point on each proof, even of the key that a token names.
type wireKey struct {
	Type    string         `json:"kty"`
	Curve   string         `json:"crv"`
	Public  string         `json:"x"`
	ID      string         `json:"kid,omitzero"`
	Private jsontext.Value `json:"d,omitzero"`
}

func (h Header) marshal() ([]byte, error) {
	wire := wireHeader{Algorithm: "EdDSA", Type: h.Type, KeyID: h.KeyID}
	if h.Key != nil {
		wire.Key = &wireKey{Type: "OKP", Curve: "Ed25519", Public: encoding.EncodeToString(h.Key)}
	}
	return json.Marshal(&wire)
}

func parseHeader(data []byte) (Header, error) {
	var wire wireHeader
	if err := json.Unmarshal(data, &wire); err != nil {
		return Header{}, fmt.Errorf("the JWT's header is malformed: %w", explain(err))
	}
	// RFC 9864 renames EdDSA, and clients send either name.
	if wire.Algorithm != "EdDSA" && wire.Algorithm != "Ed25519" {
		return Header{}, fmt.Errorf("the JWT's alg is %.24q, and only EdDSA and Ed25519 are accepted", wire.Algorithm)
	}
	if wire.Critical != nil {
		return Header{}, errors.New("the JWT's header has crit, and no extension is supported")
	}
	header := Header{Type: wire.Type, KeyID: wire.KeyID}
	if wire.Key == nil {
		return header, nil
	}
	var err error
	header.Key, err = wire.Key.publicKey()
	return header, err
}

func (k *wireKey) publicKey() (ed25519.PublicKey, error) {
	if k.Private != nil {
		return nil, errors.New("the JWT's jwk holds a private key; send only the public half, and replace this key")
	}
	if k.Type != "OKP" || k.Curve != "Ed25519" {
		return nil, fmt.Errorf("the JWT's jwk has kty %.24q and crv %.24q, and only OKP with Ed25519 is accepted", k.Type, k.Curve)
	}
	key, err := encoding.DecodeString(k.Public)
	if err != nil || len(key) != ed25519.PublicKeySize || len(k.Public) != encoding.EncodedLen(len(key)) {
		return nil, errors.New("the x of the JWT's jwk is not 32 bytes in unpadded base64url")
	}
	return key, nil
}

// KeySet is a JWKS (RFC 7517).
type KeySet struct {
	Keys []wireKey `json:"keys"`
}

// ByID returns the set's Ed25519 keys, and leaves out any other.
func (s KeySet) ByID() map[string]ed25519.PublicKey {
	keys := map[string]ed25519.PublicKey{}
	for _, jwk := range s.Keys {
		if key, err := jwk.publicKey(); err == nil {
			keys[jwk.ID] = key
		}
	}
	return keys
}
