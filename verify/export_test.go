package verify

import "time"

// Age makes the hop take its token for that much older, and returns the token.
func (o *Onward) Age(d time.Duration) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.held = new(*o.held)
	o.held.RenewAt, o.held.Expires = o.held.RenewAt.Add(-d), o.held.Expires.Add(-d)
	return o.held.Token
}
