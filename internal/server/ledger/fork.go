package ledger

import (
	"errors"
	"sort"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/mandat/mandat/internal/server/store"
)

// Shared returns how many of its first entries, up to a limit, the log has in common
// with another, whose root at each size is known.
func Shared(r store.Reader, limit int64, rootAt func(size int64) (tlog.Hash, error)) (shared int64, err error) {
	tree := &hashes{reader: r}
	shared = int64(sort.Search(int(limit), func(i int) bool {
		own, ownErr := tlog.TreeHash(int64(i)+1, tree)
		other, otherErr := rootAt(int64(i) + 1)
		err = errors.Join(err, ownErr, otherErr)
		return own != other
	}))
	return shared, err
}
