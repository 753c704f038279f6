package console

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
)

// A stop that comes after its sign-in has ended stops nothing. It waits in a cookie,
// so that either way of signing in leads back to its preview, with the reason.

const (
	unsentName = "unsent"
	unsentLife = 30 * time.Minute
	// maxUnsentBytes is the most that is kept of a stop's fields, and fits a cookie.
	maxUnsentBytes = 2500
	// maxUnsentForm holds a reason and a target in which every byte is escaped.
	maxUnsentForm = 16 << 10
)

type unsentStop struct{ kind, target, reason string }

// preview returns its page. The reason stays out of addresses, which proxies log.
func (u unsentStop) preview() string {
	return "/stop?" + url.Values{"kind": {u.kind}, "target": {u.target}}.Encode()
}

func (c *Console) unsentStop(v *visit) (u unsentStop, found bool) {
	text, _ := c.sealedCookie(v, unsentName, "")
	if fields := strings.SplitN(text, "\x00", 3); len(fields) == 3 {
		return unsentStop{fields[0], fields[1], fields[2]}, true
	}
	return u, false
}

// neverSilent makes a stop that fails say how things stand.
func (c *Console) neverSilent(stop handler) handler {
	return func(v *visit) error {
		switch err := stop(v); {
		case err == nil:
			return nil
		case errors.Is(err, errSignedOut):
			return c.keepUnsent(v)
		case errors.Is(err, errForeignForm): // they have signed in again in another tab
			return c.showPreview(v, api.AccessDenied.Errorf("nothing was stopped: the form is not from this sign-in").WithHint(pressAgain))
		default:
			problem := *c.explain(v, err)
			if problem.Status < http.StatusInternalServerError {
				return nothingWas("stopped", &problem)
			}
			problem.Message, problem.Hint = "the stop is not confirmed: "+problem.Message, "Load this page again to repeat it, which is safe."
			return &problem
		}
	}
}

func (c *Console) keepUnsent(v *visit) error {
	_ = v.readForm(maxUnsentForm) // without its fields, they are still told
	u := unsentStop{v.field("kind"), v.field("target"), v.field("reason")}
	back := v.view
	if text := fmt.Sprintf("%s\x00%s\x00%s", u.kind, u.target, u.reason); cmp.Or(u.kind, u.target) != "" {
		c.setSealedCookie(v, unsentName, "", clip(text, maxUnsentBytes), unsentLife)
		back += u.preview()
	}
	return c.showSignedOut(v, back)
}
