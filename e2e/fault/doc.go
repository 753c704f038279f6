// Package fault tests a replicated deployment, as real processes, while its
// parts fail. The tests need Linux. docs/faults.md has the method and results.
package fault
