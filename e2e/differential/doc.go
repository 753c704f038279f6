// Package differential sends generated requests to APIs directly and through the
// HTTP gateway, as a process. It shares no code with the gateway, and tests two laws:
//
//   - What no limit looks at reaches the API byte for byte (same_test.go).
//   - What passes a limit is within it, as each real server reads it (limits_test.go).
//
// A failure names its seed. For a longer run, with a new seed:
//
//	go test ./e2e/differential -differential.seed=0 -differential.rounds=50 -timeout=0
package differential
