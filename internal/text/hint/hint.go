// Package hint adds to an error what a person can do about it.
package hint

import (
	"errors"
	"fmt"
)

type hinted struct {
	error
	hint string
}

func (h hinted) Unwrap() error { return h.error }

// With returns err with a hint, which is no part of its message.
func With(err error, format string, args ...any) error {
	return hinted{err, fmt.Sprintf(format, args...)}
}

// Of returns the outermost hint of an error, or nothing.
func Of(err error) string {
	h, _ := errors.AsType[hinted](err)
	return h.hint
}
