package authority

import (
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/token"
)

// anyAudience is the audiences of a stop that waits for every process, and the
// audience of a process that every stop waits for.
const anyAudience = ""

// reach is a stop's audiences as a set.
type reach map[string]bool

func reachOf(s store.Stop) reach {
	r := reach{}
	for audience := range strings.SplitSeq(s.Audiences, " ") {
		r[audience] = true
	}
	return r
}

// concerns reports whether a process that serves an audience could admit what the stop kills.
func (r reach) concerns(serves string) bool {
	return r[anyAudience] || serves == anyAudience || r[serves]
}

// Concerned returns the processes that a stop concerns.
func Concerned(s store.Stop, processes []store.Instance) []store.Instance {
	r := reachOf(s)
	return slices.DeleteFunc(slices.Clone(processes), func(p store.Instance) bool { return !r.concerns(p.Audience) })
}

// Predates reports whether a process may have had a lease without a stop.
func Predates(process store.Instance, s store.Stop) bool { return process.Joined < s.Number }

// audiencesOf returns the URLs that a live token of a delegation, or of one below
// it, can name. It needs the state as an exclusive transaction reads it.
//
// A child's audiences are among its parent's. But grants hold verifiers' names and
// tokens their URLs, so today's directory speaks for a token only if no verifier has
// moved since that was signed.
func (a *Authority) audiencesOf(row store.Delegation, state store.State) string {
	dir := a.cache.latest()
	granted, err := token.ParseGrant(row.Grant)
	if err != nil || row.Generation != state.Generation || dir.revision != state.Revision {
		return anyAudience
	}
	since := a.Now()
	if slices.ContainsFunc(granted.Audience(), isURL) {
		// A verifier may have been enrolled there, named by a child, and moved.
		since = store.Time(row.CreatedMS)
	}
	urls, err := dir.verifiers.audience(granted.Audience())
	if err != nil || dir.movedMS >= since.Add(-tokensLast).UnixMilli() {
		return anyAudience
	}
	return strings.Join(urls, " ")
}

// Behind reports whether a process has yet to acknowledge a stop that concerns it.
func (a *Authority) Behind(process store.Instance, generation uint64) bool {
	return !process.Has(generation, a.cache.newestFor(process.Audience))
}
