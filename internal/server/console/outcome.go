package console

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
)

// An outcome is the line that says what an action did. It travels to the next page in a
// cookie that is sealed for that page's path, so no link can carry one, and no other page takes it.

const (
	outcomeLife = time.Minute
	// maxOutcomeRunes fits a cookie even at four bytes each.
	maxOutcomeRunes = 700
	// liveHeader marks the script's requests.
	liveHeader = "Mandat-Live"
)

func (c *Console) outcomeCookie() http.Cookie {
	cookie := c.cookie //nolint:gosec // see signInCookie
	cookie.Name += "-outcome"
	return cookie
}

// done ends an action: it sends the browser to a path of the console, which shows the outcome once.
func (c *Console) done(v *visit, path, outcome string) error {
	to, err := url.Parse(api.ConsolePath + path)
	if err != nil {
		return err
	}
	sealed := c.a.Vault.Seal("outcome "+to.Path, fmt.Appendf(nil, "%.*s", maxOutcomeRunes, outcome))
	setOwnCookie(v, c.outcomeCookie(), base64.RawURLEncoding.EncodeToString(sealed), outcomeLife)
	return c.redirect(v, path)
}

// takeOutcome returns the outcome that waits for this page, if any, and uses it up.
func (c *Console) takeOutcome(v *visit) string {
	value := v.ownCookie(c.outcomeCookie())
	if value == "" || v.r.Method != http.MethodGet || v.r.Header.Get(liveHeader) != "" {
		return ""
	}
	sealed, _ := base64.RawURLEncoding.DecodeString(value) // Unseal refuses what is cut short
	outcome, err := c.a.Vault.Unseal("outcome "+v.r.URL.Path, sealed)
	if err != nil {
		return ""
	}
	setOwnCookie(v, c.outcomeCookie(), "", 0)
	return string(outcome)
}
