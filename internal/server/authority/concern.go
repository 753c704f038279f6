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

// Concerns reports whether a process could admit what a stop kills.
func Concerns(s store.Stop, process store.Instance) bool {
	return s.Audiences == anyAudience || process.Audience == anyAudience || slices.Contains(strings.Fields(s.Audiences), process.Audience)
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
