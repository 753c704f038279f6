// Package softkey is a passkey in software, for tests.
package softkey

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/passkey"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/webauthn"
)

// A Device is a passkey and its browser, as WebAuthn describes them. Unlike Chromium, it can be made to misbehave.
// Like a synced passkey, it has no counter.
type Device struct {
	Key          ed25519.PrivateKey
	ID           []byte
	Origin, Site string
	Flags        byte
}

// UserPresent and the others are WebAuthn's flags.
const UserPresent, userVerified, hasCredential = 1, 4, 64

var base64url = base64.RawURLEncoding.EncodeToString

// New returns a device for the authority at a URL.
func New(issuer string) Device {
	_, key, _ := ed25519.GenerateKey(nil)
	return Device{key, []byte(rand.Text()), issuer, must(url.Parse(issuer)).Hostname(), UserPresent | userVerified}
}

// PublicKey is in COSE's form.
func (d Device) PublicKey() []byte {
	return append([]byte{0xa4, 1, 1, 3, 0x27, 0x20, 6, 0x21, 0x58, 32}, d.Key.Public().(ed25519.PublicKey)...)
}

// Passkey returns the id by which the authority knows it.
func (d Device) Passkey() string { return api.PasskeyIDOf(base64url(d.PublicKey())) }

func (d Device) data(ceremony string, p *passkey.Prompt, flags byte) (client, authenticator []byte) {
	site := sha256.Sum256([]byte(d.Site))
	client = must(json.Marshal(map[string]string{"type": "webauthn." + ceremony, "challenge": p.Challenge, "origin": d.Origin}))
	return client, append(site[:], d.Flags|flags, 0, 0, 0, 0)
}

// Create returns the form field "created".
func (d Device) Create(p *passkey.Prompt) string {
	client, data := d.data("create", p, hasCredential)
	data = slices.Concat(data, make([]byte, 16), []byte{0, byte(len(d.ID))}, d.ID, d.PublicKey())
	object := slices.Concat([]byte("\xa3\x63fmt\x64none\x67attStmt\xa0\x68authData\x58"), []byte{byte(len(data))}, data)
	return string(must(json.Marshal(passkey.Created{Challenge: p.Challenge, Created: webauthn.Created{ClientData: base64url(client), Attestation: base64url(object)}})))
}

// Sign returns the form field "assertion".
func (d Device) Sign(p *passkey.Prompt) string {
	client, data := d.data("get", p, 0)
	sum := sha256.Sum256(client)
	return string(must(json.Marshal(api.Assertion{
		Time: p.Time, Credential: base64url(d.ID), ClientData: base64url(client), AuthenticatorData: base64url(data),
		Signature: base64url(ed25519.Sign(d.Key, slices.Concat(data, sum[:]))),
	})))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
