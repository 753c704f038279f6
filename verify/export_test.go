package verify

import "time"

// Age makes the hop take its token for that much older, and returns the token.
func (o *Onward) Age(d time.Duration) string {
	held := *o.held.Load()
	held.RenewAt, held.Expires = held.RenewAt.Add(-d), held.Expires.Add(-d)
	o.held.Store(&held)
	return held.Token
}
