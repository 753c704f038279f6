package console

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/passkey"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/webauthn"
)

// device is a passkey and its browser, as WebAuthn describes them. Unlike Chromium, it can be made to misbehave.
// Like a synced passkey, it has no counter.
type device struct {
	key          ed25519.PrivateKey
	id           []byte
	origin, site string
	flags        byte
}

const userPresent, userVerified, hasCredential = 1, 4, 64

var base64url = base64.RawURLEncoding.EncodeToString

func newDevice(c *company) device {
	_, key, _ := ed25519.GenerateKey(nil)
	return device{key, []byte(rand.Text()), c.URL, must(url.Parse(c.URL)).Hostname(), userPresent | userVerified}
}

// publicKey is in COSE's form.
func (d device) publicKey() []byte {
	return append([]byte{0xa4, 1, 1, 3, 0x27, 0x20, 6, 0x21, 0x58, 32}, d.key.Public().(ed25519.PublicKey)...)
}

func (d device) passkey() string { return api.PasskeyIDOf(base64url(d.publicKey())) }

func (d device) data(ceremony string, p *passkey.Prompt, flags byte) (client, authenticator []byte) {
	site := sha256.Sum256([]byte(d.site))
	client = must(json.Marshal(map[string]string{"type": "webauthn." + ceremony, "challenge": p.Challenge, "origin": d.origin}))
	return client, append(site[:], d.flags|flags, 0, 0, 0, 0)
}

func (d device) create(p *passkey.Prompt) string {
	client, data := d.data("create", p, hasCredential)
	data = slices.Concat(data, make([]byte, 16), []byte{0, byte(len(d.id))}, d.id, d.publicKey())
	object := slices.Concat([]byte("\xa3\x63fmt\x64none\x67attStmt\xa0\x68authData\x58"), []byte{byte(len(data))}, data)
	return string(must(json.Marshal(passkey.Created{Challenge: p.Challenge, Created: webauthn.Created{ClientData: base64url(client), Attestation: base64url(object)}})))
}

func (d device) sign(p *passkey.Prompt) string {
	client, data := d.data("get", p, 0)
	sum := sha256.Sum256(client)
	return string(must(json.Marshal(api.Assertion{
		Time: p.Time, Credential: base64url(d.id), ClientData: base64url(client), AuthenticatorData: base64url(data),
		Signature: base64url(ed25519.Sign(d.key, slices.Concat(data, sum[:]))),
	})))
}

// prompt returns nil if the authority wants no passkey for a form.
func (v *visitor) prompt(path string, fields ...string) (p *passkey.Prompt) {
	v.t.Helper()
	must(0, json.Unmarshal([]byte(v.post(path+"/challenge", fields...).is(http.StatusOK).html), &p))
	return p
}

// signed returns a form's fields with a device's signature.
func (v *visitor) signed(d device, path string, fields ...string) []string {
	v.t.Helper()
	p := v.prompt(path, fields...)
	if p == nil {
		v.t.Fatalf("%s asks for no signature: %s", path, v.post(path, fields...).text())
	}
	return append(slices.Clip(fields), "assertion", d.sign(p))
}

func (v *visitor) postSigned(d device, path string, fields ...string) reply {
	v.t.Helper()
	return v.post(path, v.signed(d, path, fields...)...)
}

// made returns the fields that add a device's passkey, but for another's consent.
func (v *visitor) made(d device, name string) []string {
	return []string{"name", name, "created", d.create(v.prompt("/passkeys", "name", name))}
}

func (v *visitor) firstPasskey(c *company) device {
	v.t.Helper()
	d := newDevice(c)
	v.post("/passkeys", v.made(d, "first")...).is(http.StatusOK).says("Added the passkey")
	return d
}
