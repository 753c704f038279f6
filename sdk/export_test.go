package sdk

import "time"

// Age makes the agent take its token and its delegation for that much older.
func (a *Agent) Age(d time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	held := *a.current
	held.renewAt, held.expires, held.ends = held.renewAt.Add(-d), held.expires.Add(-d), held.ends.Add(-d)
	a.current = &held
}
