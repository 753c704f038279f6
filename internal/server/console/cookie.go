package console

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// signInCookie is Lax, so that a link from a chat finds the sign-in. Its name
// depends on the issuer, since browsers do not keep a host's ports apart.
func signInCookie(issuer *url.URL, path string) http.Cookie {
	sum := sha256.Sum256([]byte(issuer.String()))
	cookie := http.Cookie{ //nolint:gosec // Secure wherever the authority has https
		Name: "mandat-" + hex.EncodeToString(sum[:4]), Path: path,
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: issuer.Scheme == "https",
	}
	if cookie.Secure {
		cookie.Name = "__Secure-" + cookie.Name
	}
	return cookie
}

// setCookie drops the cookie if the value is empty.
func setCookie(v *visit, cookie http.Cookie, value string, life time.Duration) { //nolint:gosec // see signInCookie
	if cookie.Value, cookie.MaxAge = value, int(life.Seconds()); value == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(v.w, &cookie)
}

// Any host under the same domain can set a cookie for this one, and so could sign a browser
// in as someone else, whose agents would get the accounts that are then linked. No such host
// can set one named __Host-, but that goes to every path. So the secret keeps its narrow
// path, and counts only beside a __Host- twin that holds its hash.

// twinBytes is the most that a twin adds to a request.
const twinBytes = 100

func twinOf(cookie http.Cookie) http.Cookie { //nolint:gosec // see signInCookie
	cookie.Name, cookie.Path = strings.Replace(cookie.Name, "__Secure-", "__Host-", 1), "/"
	return cookie
}

func twinValue(secret string) string { return hex.EncodeToString(forTwin.hash(secret)[:16]) }

// setOwnCookie is setCookie, with a twin wherever the authority has https.
func setOwnCookie(v *visit, cookie http.Cookie, value string, life time.Duration) { //nolint:gosec // see signInCookie
	if setCookie(v, cookie, value, life); !cookie.Secure {
		return
	}
	if value != "" {
		value = twinValue(value)
	}
	setCookie(v, twinOf(cookie), value, life)
}

// ownCookie returns the value that setOwnCookie gave a cookie, or nothing.
func (v *visit) ownCookie(cookie http.Cookie) string { //nolint:gosec // see signInCookie
	twin, err := v.r.Cookie(twinOf(cookie).Name)
	for _, sent := range v.r.CookiesNamed(cookie.Name) {
		if !cookie.Secure || (err == nil && twin.Value == twinValue(sent.Value)) {
			return sent.Value
		}
	}
	return ""
}

// namedCookie is one more cookie for the console's path.
func (c *Console) namedCookie(name string) http.Cookie {
	cookie := c.cookie //nolint:gosec // see signInCookie
	cookie.Name += "-" + name
	return cookie
}

// setSealedCookie leaves a text with the browser, which opens only for the same purpose.
func (c *Console) setSealedCookie(v *visit, name, purpose, text string, life time.Duration) {
	setOwnCookie(v, c.namedCookie(name), c.a.Vault.SealText("cookie "+name+" "+purpose, []byte(text)), life)
}

func (c *Console) sealedCookie(v *visit, name, purpose string) (text string, found bool) {
	plain, err := c.a.Vault.UnsealText("cookie "+name+" "+purpose, v.ownCookie(c.namedCookie(name)))
	return string(plain), err == nil
}

func (c *Console) dropCookie(v *visit, name string) { setOwnCookie(v, c.namedCookie(name), "", 0) }
