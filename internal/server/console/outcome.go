package console

import (
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
)

// An outcome is the line that says what an action did. It travels to the next page in a
// cookie that is sealed for that page's path, so no link can carry one, and no other page takes it.

const (
	outcomeName = "outcome"
	outcomeLife = time.Minute
	// maxOutcomeBytes fits a cookie.
	maxOutcomeBytes = 2000
	// liveHeader marks the script's requests.
	liveHeader = "Mandat-Live"
)

// done ends an action: it sends the browser to a path of the console, which shows the outcome once.
func (c *Console) done(v *visit, path, outcome string) error {
	to, err := url.Parse(api.ConsolePath + strings.TrimPrefix(path, minePath))
	if err != nil {
		return err
	}
	c.setSealedCookie(v, outcomeName, to.Path, clip(outcome, maxOutcomeBytes), outcomeLife)
	return c.redirect(v, path)
}

// takeOutcome returns the outcome that waits for this page, if any, and uses it up.
func (c *Console) takeOutcome(v *visit) string {
	if v.r.Method != http.MethodGet || v.r.Header.Get(liveHeader) != "" {
		return ""
	}
	outcome, found := c.sealedCookie(v, outcomeName, v.r.URL.Path)
	if found {
		c.dropCookie(v, outcomeName)
	}
	return outcome
}

// clip cuts a text to at most so many bytes, between characters.
func clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
