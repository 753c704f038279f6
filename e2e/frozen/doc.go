// Package frozen holds what each release stored, and tests that it still opens.
//
// A folder under testdata is never changed. A release that changes a stored
// format adds one:
//
//	go test ./e2e/frozen -run Freeze -freeze NAME
//
// The database is kept gzipped. What "mandat init mcp" saves is frozen beside package mcpinit.
// The keys and the secret in these folders were made for them, and guard nothing.
package frozen
