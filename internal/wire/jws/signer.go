package jws

import (
	"crypto/ed25519"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
)

// A Signer signs claims under one key and header. It is safe for concurrent use.
type Signer struct {
	// sign closes over the key, where no fmt verb can reach it.
	sign   func(message []byte) []byte
	header string // encoded, with its dot
	err    error
}

// NewSigner returns a Signer. A bad key or header is reported by Sign.
func NewSigner(key ed25519.PrivateKey, h Header) *Signer {
	if len(key) != ed25519.PrivateKeySize {
		return &Signer{err: errors.New("there is no Ed25519 key to sign with")}
	}
	header, err := h.marshal()
	if err != nil {
		return &Signer{err: fmt.Errorf("encode the JWT's header: %w", err)}
	}
	return &Signer{
		sign:   func(message []byte) []byte { return ed25519.Sign(key, message) },
		header: encoding.EncodeToString(header) + ".",
	}
}

// Sign returns claims as a compact JWS with the alg EdDSA.
func (s *Signer) Sign(claims any) (string, error) {
	if s.err != nil {
		return "", s.err
	}
	payload, err := json.Marshal(claims, json.Deterministic(true))
	if err != nil {
		return "", fmt.Errorf("encode the JWT's claims: %w", err)
	}
	return s.compact(payload), nil
}

func (s *Signer) compact(payload []byte) string {
	size := len(s.header) + encoding.EncodedLen(len(payload)) + len(".") + encoding.EncodedLen(ed25519.SignatureSize)
	signed := encoding.AppendEncode(append(make([]byte, 0, size), s.header...), payload)
	signature := s.sign(signed)
	return string(encoding.AppendEncode(append(signed, '.'), signature))
}
