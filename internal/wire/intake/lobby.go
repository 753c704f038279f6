package intake

import (
	"container/list"
	"math/bits"
	"sync"
	"time"
)

// grace is more than honest requests take to pass, when thousands come at once.
const grace = time.Second

// A lobby bounds the memory of those whom a server cannot tell apart yet.
//
// Nobody waits to enter, or a stranger who stalls would keep others out. When
// it is full, it cuts off the oldest guest of the size that takes the most room.
// To reach an honest request, which passes in a moment, a flood has to look
// like it, and fill much of the lobby within that moment.
type lobby struct {
	mu   sync.Mutex
	free int64
	// A burst may overdraw it by this much, until its guests have had their grace.
	overdraft int64
	// aside is what is free of a second room, whose guests wait for the server.
	aside int64
	// Each size is twice the one before.
	sizes [64]struct {
		guests list.List // oldest first
		weight int64
	}
}

// A guest is a connection or a request.
type guest struct {
	// cutOff must not block. It is never called after leave has returned.
	cutOff func()

	place   *list.Element
	weight  int64
	entered time.Time
	wasCut  bool
}

func sizeOf(weight int64) int { return bits.Len64(uint64(weight)) } //nolint:gosec // no weight is negative

// enter lets a guest in, or in again, as the newest of its weight in bytes.
func (l *lobby) enter(g *guest, weight int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(g)
	g.entered = time.Now()
	l.add(g, weight)
}

// grow adds to the weight of a guest that is inside, and reports whether it has been cut off.
func (l *lobby) grow(g *guest, more int64) (wasCut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if g.place != nil {
		l.remove(g)
		l.add(g, g.weight+more)
	}
	return g.wasCut
}

// leave reports whether the guest was cut off first.
func (l *lobby) leave(g *guest) (wasCut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(g)
	return g.wasCut
}

// stepAside moves a guest to where it is not cut off, if there is room.
func (l *lobby) stepAside(g *guest) (comeBack func(), fits bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if g.place == nil || g.weight > l.aside {
		return nil, false
	}
	l.remove(g)
	l.aside -= g.weight
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.aside += g.weight
		l.add(g, g.weight)
	}, true
}

func (l *lobby) add(g *guest, weight int64) {
	size := &l.sizes[sizeOf(weight)]
	g.weight, g.place = weight, size.guests.PushBack(g)
	size.weight += weight
	for l.free -= weight; l.free < 0; {
		for i := range l.sizes {
			if l.sizes[i].weight > size.weight {
				size = &l.sizes[i]
			}
		}
		oldest := size.guests.Front().Value.(*guest)
		if l.free >= -l.overdraft && time.Since(oldest.entered) < grace {
			return
		}
		l.remove(oldest)
		oldest.wasCut = true
		oldest.cutOff()
	}
}

func (l *lobby) remove(g *guest) {
	if g.place == nil {
		return
	}
	size := &l.sizes[sizeOf(g.weight)]
	size.guests.Remove(g.place)
	size.weight -= g.weight
	l.free += g.weight
	g.place = nil
}
