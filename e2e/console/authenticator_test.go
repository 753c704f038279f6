package console

import (
	"encoding/base64"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/passkey"
	"github.com/mandat/mandat/internal/test/softkey"
)

type device = softkey.Device

var base64url = base64.RawURLEncoding.EncodeToString

func newDevice(c *company) device { return softkey.New(c.URL) }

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
	return append(slices.Clip(fields), "assertion", d.Sign(p))
}

func (v *visitor) postSigned(d device, path string, fields ...string) reply {
	v.t.Helper()
	return v.post(path, v.signed(d, path, fields...)...)
}

// made returns the fields that add a device's passkey, but for another's consent.
func (v *visitor) made(d device, name string) []string {
	return []string{"name", name, "created", d.Create(v.prompt("/passkeys", "name", name))}
}

func (v *visitor) firstPasskey(c *company) device {
	v.t.Helper()
	d := newDevice(c)
	v.post("/passkeys", v.made(d, "first")...).is(http.StatusOK).says("Added the passkey")
	return d
}
