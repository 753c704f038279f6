package ledger

import (
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/mandat/mandat/internal/server/store"
)

// hashes reads the tree's stored hashes, for one task at a time.
type hashes struct {
	reader  store.Reader
	last    store.Run           // neighbours are often wanted together
	known   map[int64]tlog.Hash // the trees of neighbours share most of their subtrees
	growing *store.Run          // not stored yet
}

// ReadHashes implements [tlog.HashReader].
func (h *hashes) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	found := make([]tlog.Hash, len(indexes))
	if h.known == nil {
		h.known = map[int64]tlog.Hash{}
	}
	for i, index := range indexes {
		if hash, known := h.known[index]; known {
			found[i] = hash
			continue
		}
		// A subtree's hash is stored with the entry that completes it.
		level, n := tlog.SplitStoredHashIndex(index)
		run, err := h.runAt((n+1)<<level - 1)
		if err != nil {
			return nil, err
		}
		offset := (index - tlog.StoredHashCount(run.Position)) * tlog.HashSize
		if offset+tlog.HashSize > int64(len(run.Hashes)) {
			return nil, fmt.Errorf("the log's tree lacks hash %d", index)
		}
		found[i] = tlog.Hash(run.Hashes[offset:])
		h.known[index] = found[i]
	}
	return found, nil
}

func (h *hashes) runAt(position int64) (run store.Run, err error) {
	if h.growing != nil && position >= h.growing.Position {
		return *h.growing, nil
	}
	if position < h.last.Position || position >= h.last.Size {
		h.last, err = h.reader.RunAt(position)
	}
	return h.last, err
}

func (h *hashes) leaf(position int64) (tlog.Hash, error) {
	found, err := h.ReadHashes([]int64{tlog.StoredHashIndex(0, position)})
	if err != nil {
		return tlog.Hash{}, err
	}
	return found[0], nil
}

// add appends a leaf to the growing run.
func (h *hashes) add(leaf tlog.Hash) error {
	stored, err := tlog.StoredHashesForRecordHash(h.growing.Size, leaf, h)
	for _, hash := range stored {
		h.growing.Hashes = append(h.growing.Hashes, hash[:]...)
	}
	h.growing.Size++
	return err
}
