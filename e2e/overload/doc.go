// Package overload floods an authority and its gateways, as real processes with
// 512 MB each, beside an honest agent. The tests need Linux. docs/limits.md has
// the limits that they try.
package overload
