// Package e2e tests Mandat from outside: as processes, and against clients that
// others wrote. Package internal/test/e2etest starts the processes.
package e2e
