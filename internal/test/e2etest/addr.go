package e2etest

// Addr returns where the authority listens, for a process that takes its place.
func (a *Authority) Addr() string { return a.addr }
