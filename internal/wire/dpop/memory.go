package dpop

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// maxIDs costs about 150 MB when full, and sustains 27,000 proofs a second.
	maxIDs = 1 << 22
	// bucketSeconds is the span of issue times whose ids are dropped together.
	bucketSeconds = 30
	// keepSeconds covers a proof dated a window ahead arriving together with
	// one dated a window back.
	keepSeconds = int64(2 * Window / time.Second)
)

// ErrFull means that a [Memory] has no room for another id until older ones expire.
var ErrFull = errors.New("too many recent DPoP proofs to remember another; retry shortly")

// Memory remembers the proofs that one process has seen. It is safe for
// concurrent use.
//
// It reads no clock. Newer proofs expire older ones, and whatever was issued
// no later than a forgotten proof is refused, so a clock that steps back
// revives nothing.
type Memory struct {
	mu      sync.Mutex
	limit   int
	floor   int64 // every id seen with this issue time or a later one is in a bucket
	buckets []*bucket
}

type bucket struct {
	newest int64
	ids    map[[16]byte]struct{}
}

// NewMemory returns a Memory that refuses proofs issued before the second of
// since, which an earlier process may have seen. It cannot know of a proof
// that such a process saw with a later date, from a client whose clock is ahead.
func NewMemory(since time.Time) *Memory {
	return &Memory{limit: maxIDs, floor: since.Unix()}
}

// Use spends id, and reports whether this is certainly its first use. The
// caller has checked that issuedAt is within [Window] of the present.
func (m *Memory) Use(_ context.Context, id [16]byte, issuedAt time.Time) (fresh bool, err error) {
	issued := issuedAt.Unix()
	m.mu.Lock()
	defer m.mu.Unlock()

	m.forgetBefore(issued - keepSeconds)
	if issued < m.floor {
		return false, nil
	}
	var home *bucket
	held := 0
	for _, b := range m.buckets {
		if _, seen := b.ids[id]; seen {
			return false, nil
		}
		if b.newest/bucketSeconds == issued/bucketSeconds {
			home = b
		}
		held += len(b.ids)
	}
	if held >= m.limit {
		return false, ErrFull
	}
	if home == nil {
		home = &bucket{newest: issued, ids: map[[16]byte]struct{}{}}
		m.buckets = append(m.buckets, home)
	}
	home.newest = max(home.newest, issued)
	home.ids[id] = struct{}{}
	return true, nil
}

func (m *Memory) forgetBefore(cutoff int64) {
	m.buckets = slices.DeleteFunc(m.buckets, func(b *bucket) bool {
		if b.newest >= cutoff {
			return false
		}
		m.floor = max(m.floor, b.newest+1)
		return true
	})
}
