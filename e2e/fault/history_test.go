//go:build linux

package fault

import (
	"slices"
	"sync"
	"time"
)

// lane is a kind of work. Lanes form sets, as bits.
type lane uint

const (
	calling  lane = 1 << (iota * verifiers) // a plain call, shifted by the verifier
	charging                                // a supervised call, shifted by the verifier
	renewing
	delegating = renewing << 1
	stopping   = renewing << 2
	asking     = renewing << 3 // a supervised question to the host verifier
	closing    = renewing << 4 // a holder's stop of a chain that reaches only some verifiers
	// Calls that race a stop, follow one or exhaust a budget may rightly fail.
	probing  = renewing << 5
	spending = renewing << 6

	anyCall    = calling<<verifiers - calling
	anyCharge  = (charging<<verifiers - charging) | asking
	anyStop    = stopping | closing
	everything = anyCall | anyCharge | renewing | delegating | anyStop
)

// at returns the calls at one verifier.
func at(verifier int) lane { return (calling | charging) << verifier }

func (l lane) each(yield func(lane) bool) {
	for one := lane(1); one <= l; one <<= 1 {
		if l&one != 0 && !yield(one) {
			return
		}
	}
}

func (l lane) String() string {
	for v, name := range verifierNames {
		switch l {
		case calling << v:
			return "call at " + name
		case charging << v:
			return "supervised call at " + name
		}
	}
	return map[lane]string{
		renewing: "renewal", delegating: "delegation", stopping: "stop", closing: "close",
		asking: "question to host", probing: "probe", spending: "spending",
	}[l]
}

// done is the outcome of an operation that was acknowledged.
const done = "done"

// op is one operation, as its client saw it. All times are on the test's own
// monotonic clock, so no skew touches them.
type op struct {
	id   int
	lane lane
	// chain holds the ids of the delegations that the operation acts under, top
	// first. A stop's target is the last.
	chain []string
	// verifier is where a call went, and -1 for all else.
	verifier     int
	began, ended time.Time
	outcome      string // empty while it runs
	// made is the id of a new delegation, and limit its own budget of calls.
	made  string
	limit int
}

// pause is a time in which a verifier ran no instruction.
type pause struct {
	verifier    int
	from, until time.Time
}

// history is safe for concurrent use.
type history struct {
	mu     sync.Mutex
	ops    []op
	pauses []pause
	// excused has the operations whose delegation or decision a fault may rightly have lost.
	excused map[int]bool
}

// record runs an operation, and notes when it began and how it ended.
func (h *history) record(o op, run func(*op) string) op {
	h.mu.Lock()
	o.id, o.began = len(h.ops), time.Now()
	h.ops = append(h.ops, o)
	h.mu.Unlock()
	o.outcome = run(&o)
	o.ended = time.Now()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops[o.id] = o
	return o
}

// since returns the operations that began after a time.
func (h *history) since(t time.Time) []op {
	h.mu.Lock()
	defer h.mu.Unlock()
	first, _ := slices.BinarySearchFunc(h.ops, t, func(o op, t time.Time) int { return o.began.Compare(t) })
	return slices.Clone(h.ops[first:])
}

// excuse covers the operations so far that match, and had not ended by a time.
func (h *history) excuse(from time.Time, match func(op) bool) {
	for _, o := range h.since(time.Time{}) {
		if (o.outcome == "" || o.ended.After(from)) && match(o) {
			h.excused[o.id] = true
		}
	}
}
