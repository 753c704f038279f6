// Package jws signs and checks compact Ed25519 JWS (RFC 7515, RFC 8037).
//
// There is one algorithm, and the caller always chooses the key, so nothing in
// a header can weaken a check. A signed text has one spelling: base64 is
// strict, and JSON with a repeated member is refused.
package jws

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/text/strictjson"
)

// ErrSignature means that the key did not sign the text.
var ErrSignature = errors.New("the signature does not match the key")

var encoding = base64.RawURLEncoding.Strict()

// Unverified is a well-formed JWS that anybody may have written.
type Unverified struct {
	Header Header

	signed, payload, signature []byte
}

// Parse splits a compact JWS of at most maxBytes and reads its header.
func Parse(compact string, maxBytes int) (Unverified, error) { return parse(compact, maxBytes, nil) }

func parse(compact string, maxBytes int, memo *Memo) (_ Unverified, err error) {
	if len(compact) > maxBytes {
		return Unverified{}, fmt.Errorf("the JWT has %d bytes, over the limit of %d", len(compact), maxBytes)
	}
	if strings.Count(compact, ".") != 2 {
		return Unverified{}, errors.New("not a JWT: it must have three parts, joined by dots")
	}
	// Even a strict decoder skips line breaks.
	if strings.Contains(compact, "\n") || strings.Contains(compact, "\r") {
		return Unverified{}, errors.New("the JWT contains a line break")
	}

	text := []byte(compact)
	first, last := bytes.IndexByte(text, '.'), bytes.LastIndexByte(text, '.')
	u := Unverified{signed: text[:last]}
	if u.Header, err = memo.header(text[:first]); err != nil {
		return Unverified{}, err
	}
	if u.payload, err = decodeJSON("payload", text[first+1:last]); err != nil {
		return Unverified{}, err
	}
	if u.signature, err = decode("signature", text[last+1:]); err != nil {
		return Unverified{}, err
	}
	return u, nil
}

func decode(part string, encoded []byte) ([]byte, error) {
	data, err := encoding.AppendDecode(nil, encoded)
	if err != nil {
		return nil, fmt.Errorf("the JWT's %s is not canonical, unpadded base64url", part)
	}
	return data, nil
}

func decodeJSON(part string, encoded []byte) ([]byte, error) {
	data, err := decode(part, encoded)
	if err != nil {
		return nil, err
	}
	if err := strictjson.CheckDepth(data); err != nil {
		return nil, fmt.Errorf("the JWT is refused: %w", err)
	}
	return data, nil
}

// ParseAs is Parse for one type of JWT, so that none can pass for another.
func ParseAs(typ, compact string, maxBytes int) (Unverified, error) {
	return (*Memo)(nil).ParseAs(typ, compact, maxBytes)
}

// ParseAs is the function of that name, for a sender that repeats its header.
func (m *Memo) ParseAs(typ, compact string, maxBytes int) (Unverified, error) {
	u, err := parse(compact, maxBytes, m)
	if err == nil && !u.HasType(typ) {
		return Unverified{}, fmt.Errorf("its typ is %.40q, not %s", u.Header.Type, typ)
	}
	return u, err
}

// HasType reports whether the header's typ is the media type typ, which is
// given without "application/" (RFC 7515, section 4.1.9).
func (u Unverified) HasType(typ string) bool {
	const prefix = "application/"
	got := u.Header.Type
	if len(got) > len(prefix) && strings.EqualFold(got[:len(prefix)], prefix) {
		got = got[len(prefix):]
	}
	// Equal lengths keep Unicode look-alikes from folding to ASCII.
	return len(got) == len(typ) && strings.EqualFold(got, typ)
}

// Verify checks that pub signed u, and only then decodes the payload into
// claims, unless that is nil.
func (u Unverified) Verify(pub ed25519.PublicKey, claims any) error {
	if len(pub) != ed25519.PublicKeySize || !ed25519.Verify(pub, u.signed, u.signature) {
		return ErrSignature
	}
	if claims == nil {
		return nil
	}
	return u.DecodeInsecure(claims)
}

// DecodeInsecure decodes the payload into claims without checking who wrote it.
func (u Unverified) DecodeInsecure(claims any) error {
	if !bytes.HasPrefix(bytes.TrimSpace(u.payload), []byte("{")) {
		return errors.New("the JWT's payload is not a JSON object")
	}
	if err := json.Unmarshal(u.payload, claims); err != nil {
		return fmt.Errorf("the JWT's claims are malformed: %w", explain(err))
	}
	return nil
}

// explain rewords a decoding error for the sender, who knows no Go types.
func explain(err error) error {
	semantic, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return err
	case semantic.Err != nil:
		return fmt.Errorf("%.80q: %w", semantic.JSONPointer, semantic.Err)
	}
	return fmt.Errorf("%.80q has the wrong JSON type", semantic.JSONPointer)
}
