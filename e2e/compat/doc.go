// Package compat tests the promises of docs/compatibility.md against the released program.
package compat
