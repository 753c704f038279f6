package audit

import (
	"context"
	"io"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/mandat/mandat/internal/wire/event"
)

// A Visitor is given each entry with the tree that it completes. The event is zero if retention removed it.
type Visitor func(tlog.Tree, *event.Event) error

// Entries reads a whole export, and returns the DID of the key that signed it. Until it
// has returned without an error, nothing that visit was given is proven.
//
// Unlike [Verify] it does not judge what the entries say: a false report by
// one verifier must not make the rest of the record unusable.
func Entries(ctx context.Context, file io.Reader, visit Visitor) (key string, err error) {
	c := &checker{visit: visit}
	err = c.run(ctx, newReader(file))
	return c.report.Key, err
}
