package sdk

import "time"

// Age makes the agent take its token and its delegation for that much older.
func (a *Agent) Age(d time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	held := *a.current
	held.RenewAt, held.Expires, held.Ends = held.RenewAt.Add(-d), held.Expires.Add(-d), held.Ends.Add(-d)
	a.current = &held
}

// Lose leaves the agent with a refresh token that the authority does not know.
func (a *Agent) Lose() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.current = new(*a.current)
	a.current.RefreshToken += "0"
}
