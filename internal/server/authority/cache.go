package authority

import (
	"maps"
	"slices"
	"sort"
	"sync"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/revocation"
)

// cache holds committed records only, and SQL says when it is behind.
type cache struct {
	mu        sync.RWMutex
	directory *directory
	cachedLog
}

// cachedLog is one generation's stops.
type cachedLog struct {
	stops *stop.Set
	have  uint64
	// recent is what verifiers still need, in order. Entries up to the Unix time
	// compacted have been dropped from it.
	recent    []carried
	compacted int64
	reaches   map[string]reach // shared, since siblings mostly have the same audiences
	// newest holds the last stop for each audience, anyAudience included.
	newest map[string]uint64

	// seen is the furthest that SQL has been, and rolledBack how it once lacked that.
	seen       head
	rolledBack string
}

type carried struct {
	revocation.Entry
	reach reach
}

// at returns what is cached for a generation, and starts afresh for a later one.
func (c *cache) at(generation uint64) (*directory, uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stops == nil || c.stops.Generation() < generation {
		c.cachedLog = cachedLog{stops: stop.NewSet(generation), reaches: map[string]reach{}, newest: map[string]uint64{}, seen: head{generation: generation}}
	}
	return c.directory, c.have
}

func (c *cache) lastSeen() (seen head, rolledBack string) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.seen, c.rolledBack
}

func (c *cache) see(h head) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h.generation == c.seen.generation && h.number > c.seen.number {
		c.seen = h
	}
}

func (c *cache) distrust(generation uint64, why string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if generation == c.seen.generation {
		c.rolledBack = why
	}
}

// latest returns the directory without asking SQL whether it is current.
func (c *cache) latest() *directory {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.directory
}

func (c *cache) setDirectory(dir *directory) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.directory == nil || c.directory.revision < dir.revision {
		c.directory = dir
	}
}

// add takes in the live stops up to a number, and returns those that were new.
func (c *cache) add(generation uint64, stops []store.Stop, through uint64, compacted int64) []store.Stop {
	c.mu.Lock()
	defer c.mu.Unlock()
	if generation != c.stops.Generation() {
		return nil
	}
	stops = slices.DeleteFunc(stops, func(s store.Stop) bool { return s.Number <= c.have })
	c.have, c.compacted = max(c.have, through), max(c.compacted, compacted)
	c.stops.Compact(compacted)
	for _, s := range stops {
		c.stops.Add(s.Entry)
		if c.reaches[s.Audiences] == nil {
			c.reaches[s.Audiences] = reachOf(s)
		}
		if entry := forVerifiers(s); entry.Until > c.compacted {
			c.recent = append(c.recent, carried{entry, c.reaches[s.Audiences]})
		}
		for audience := range c.reaches[s.Audiences] {
			c.newest[audience] = s.Number
		}
	}
	return stops
}

func (c *cache) sweep(compacted int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.compacted = max(c.compacted, compacted)
	c.stops.Compact(compacted)
	c.stops.Sweep()
	c.recent = slices.Clone(slices.DeleteFunc(c.recent, func(e carried) bool { return e.Until <= compacted }))
	c.reaches = map[string]reach{}
}

// page is entries for a verifier: all up to through that matter past compacted.
type page struct {
	entries   []revocation.Entry
	through   uint64
	compacted int64
}

// page returns what follows a number, up to a state's head, and concerns a process.
// It reports false if the cache has moved on to another generation.
func (c *cache) page(state store.State, serves string, after uint64, compacted int64) (page, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	p := page{through: state.Head, compacted: max(compacted, c.compacted)}
	for _, e := range c.recent[sort.Search(len(c.recent), func(i int) bool { return c.recent[i].Number > after }):] {
		if e.Number > state.Head {
			break
		}
		if e.Until <= p.compacted || !e.reach.concerns(serves) {
			continue
		}
		if p.entries = append(p.entries, e.Entry); len(p.entries) == syncPage {
			p.through = e.Number
			break
		}
	}
	return p, c.stops.Generation() == state.Generation
}

// newestFor returns the last stop that concerns a process with an audience.
func (c *cache) newestFor(audience string) uint64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if audience == anyAudience {
		return c.have
	}
	return max(c.newest[audience], c.newest[anyAudience])
}

// newestOfEach returns the last stop that names each audience, and for anyAudience the last of all.
func (c *cache) newestOfEach() map[string]uint64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	newest := maps.Clone(c.newest)
	newest[anyAudience] = c.have
	return newest
}

// newestForAll returns the last stop that concerns every process.
func (c *cache) newestForAll() uint64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.newest[anyAudience]
}

// check is as current as the last call of Authority.current.
func (c *cache) check(marks *stop.Chain) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.stops.Check(marks)
}

func (c *cache) killer(marks *stop.Chain) uint64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.stops.Killer(marks)
}

func (c *cache) keyRevoked(keyID string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.stops.KeyRevoked(keyID)
}
