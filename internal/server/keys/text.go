package keys

import "encoding/base64"

// SealText is [Vault.Seal] for what travels in a cookie, a form or a URL.
func (v *Vault) SealText(purpose string, data []byte) string {
	return base64.RawURLEncoding.EncodeToString(v.Seal(purpose, data))
}

// UnsealText returns what SealText hid for the same purpose.
func (v *Vault) UnsealText(purpose, text string) ([]byte, error) {
	sealed, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return nil, err
	}
	return v.Unseal(purpose, sealed)
}
