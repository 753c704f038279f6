// Package stop keeps the revocation log in memory and says whether a chain
// is stopped. Verifiers and the authority share the one matching rule here.
package stop

import (
	"errors"
	"hash/maphash"
	"maps"
	"math"
	"sync/atomic"

	"github.com/mandat/mandat/revocation"
)

// The reasons why a chain may not act. Only ErrRevoked says that it was stopped.
var (
	ErrRevoked = errors.New("the delegation, or one above it, was revoked")
	ErrEnded   = errors.New("the delegation has ended")
	ErrStale   = errors.New("the view of revocations is out of date")
	// ErrKeyRevoked ends a token but not its delegation: the holder can refresh.
	ErrKeyRevoked error = special{"the token's signing key was revoked", ErrEnded}
	// ErrMoved is why a verifier gets no lease for the URL that it serves.
	ErrMoved error = special{"the verifier has been moved to another URL, and admits nothing at this one", ErrStale}
)

// special is a case of a more general error.
type special struct {
	text    string
	general error
}

func (s special) Error() string { return s.text }
func (s special) Unwrap() error { return s.general }

// Name stands for an entry's kind and target. Hashing keeps a stop at a fixed
// size. A collision could only deny, and the seeds never leave the process.
type Name [2]uint64

var seeds = [...]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func nameOf(kind revocation.Kind, target string) Name {
	both := [...]string{string(kind), target}
	return Name{maphash.Comparable(seeds[0], both), maphash.Comparable(seeds[1], both)}
}

// NameOf returns what an entry names.
func NameOf(e revocation.Entry) Name {
	switch e.Kind {
	case revocation.Delegation, revocation.Agent, revocation.Subject, revocation.SigningKey:
		return nameOf(e.Kind, e.Target)
	default: // All, and any kind from a later release: unsure means no
		return nameOf(revocation.All, "")
	}
}

// Chain is what a stop can name in one token.
type Chain struct {
	generation uint64
	expires    int64
	marks      []mark
	// clearAt is the last version of a Set that held nothing against the
	// chain, which makes a repeated check cost the same at any depth.
	clearAt atomic.Uint64
	// tracked says that a replica has admitted it. over is then why it may act no
	// more, once the set can no longer tell.
	tracked atomic.Bool
	over    atomic.Pointer[error]
}

type mark struct {
	name  Name
	epoch uint64
	isKey bool
}

// NewChain describes a token of a generation that expires at a Unix time.
func NewChain(generation uint64, expires int64) *Chain {
	return &Chain{generation: generation, expires: expires}
}

// Mark adds something by which the chain can be stopped, as of an epoch.
func (c *Chain) Mark(kind revocation.Kind, target string, epoch uint64) {
	c.marks = append(c.marks, mark{nameOf(kind, target), epoch, kind == revocation.SigningKey})
}

// Names lists what an entry must name to stop the chain.
func (c *Chain) Names() []Name {
	names := make([]Name, len(c.marks))
	for i, m := range c.marks {
		names[i] = m.name
	}
	return names
}

// versions numbers the states of all sets, so that a Chain cleared by one set
// is never taken as cleared by another.
var versions atomic.Uint64

// Set holds one generation's live entries. Check may run concurrently with
// itself; the other methods need exclusive access.
type Set struct {
	generation uint64
	compacted  int64
	version    uint64
	stops      map[Name]stop
}

type stop struct {
	number uint64
	until  int64
}

// NewSet returns an empty set for a generation.
func NewSet(generation uint64) *Set {
	return &Set{generation: generation, version: versions.Add(1), stops: map[Name]stop{}}
}

// Generation returns the generation whose entries the set holds.
func (s *Set) Generation() uint64 { return s.generation }

// Len returns the number of stops held.
func (s *Set) Len() int { return len(s.stops) }

// Add applies entries, in any order and any number of times.
func (s *Set) Add(entries ...revocation.Entry) {
	for _, e := range entries {
		key := NameOf(e)
		held := s.stops[key]
		s.stops[key] = stop{max(held.number, e.Number), max(held.until, e.Until)}
	}
	if len(entries) > 0 {
		s.version = versions.Add(1)
	}
}

// Compact records that entries up to a Unix time may be missing. From then on
// tokens that expired by that time are refused whatever the local clock says.
func (s *Set) Compact(upTo int64) { s.compacted = max(s.compacted, upTo) }

// Sweep frees the entries that Compact has made needless.
func (s *Set) Sweep() {
	before := len(s.stops)
	maps.DeleteFunc(s.stops, func(_ Name, held stop) bool { return held.until <= s.compacted })
	if len(s.stops) < before/2 { // a map keeps the room of its largest size
		s.stops = maps.Collect(maps.All(s.stops))
	}
}

// Check returns nil if nothing in the set stops the chain.
func (s *Set) Check(c *Chain) error {
	if c.expires <= s.compacted {
		return ErrEnded
	}
	return s.match(c)
}

func (s *Set) match(c *Chain) error {
	switch {
	case c.generation < s.generation:
		return ErrRevoked
	case c.generation > s.generation:
		return ErrStale
	case c.clearAt.Load() == s.version:
		return nil
	}
	var err error
	for _, m := range c.marks {
		if s.stops[m.name].number <= m.epoch {
			continue
		}
		if !m.isKey {
			return ErrRevoked
		}
		err = ErrKeyRevoked
	}
	if err == nil {
		c.clearAt.Store(s.version)
	}
	return err
}

// Killer returns the lowest number among the held entries that kill the chain's
// delegation, or zero.
func (s *Set) Killer(c *Chain) (first uint64) {
	for _, m := range c.marks {
		if number := s.stops[m.name].number; number > m.epoch && !m.isKey && (first == 0 || number < first) {
			first = number
		}
	}
	return first
}

// KeyRevoked reports whether a signing key has been revoked.
func (s *Set) KeyRevoked(keyID string) bool {
	_, banned := s.stops[nameOf(revocation.SigningKey, keyID)]
	return banned
}

// Forever is the Until of an entry that is never forgotten. JSON parsers that
// use doubles still read it exactly.
const Forever = math.MaxInt64 >> 10
