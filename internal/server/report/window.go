package report

import (
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/wire/api"
)

// A window makes one page of items that arrive in any order, and holds no more than that page.
type window[T any] struct {
	after string
	limit int

	slots []*slot[T] // in order of key
	bytes int
	// beyond is the least key that did not fit, once there is one.
	beyond string
	count  int
}

type slot[T any] struct {
	key   string
	bytes int
	item  T
}

// windowBytes ends a page of long items early.
const windowBytes = 1 << 20

func (w *window[T]) begin(after string, limit int) { w.after, w.limit = after, limit }

// add counts an item. It returns the item that the page has under the key, which is an
// earlier one if the key repeats, or nil if the key is on another page.
func (w *window[T]) add(key string, item T, bytes int) *T {
	if w.count++; key <= w.after || (w.beyond != "" && key >= w.beyond) {
		return nil
	}
	at, known := slices.BinarySearchFunc(w.slots, key, func(s *slot[T], key string) int { return strings.Compare(s.key, key) })
	if !known {
		w.slots, w.bytes = slices.Insert(w.slots, at, &slot[T]{key, bytes, item}), w.bytes+bytes
	}
	for last := len(w.slots) - 1; last >= w.limit || (last > 0 && w.bytes > windowBytes); last-- {
		w.beyond, w.bytes, w.slots = w.slots[last].key, w.bytes-w.slots[last].bytes, w.slots[:last]
	}
	if at >= len(w.slots) {
		return nil
	}
	return &w.slots[at].item
}

func (w *window[T]) page() api.Listing[T] {
	page := api.Listing[T]{Items: make([]T, len(w.slots)), Count: w.count}
	for i, s := range w.slots {
		if page.Items[i] = s.item; w.beyond != "" {
			page.Next = s.key
		}
	}
	return page
}
