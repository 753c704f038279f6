package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/wire/journal"
	"github.com/mandat/mandat/internal/wire/wording"
)

// maxSkipNotices keeps a file that is no journal from filling the terminal.
const maxSkipNotices = 10

// maxKnownTiers is more tools than a grant holds.
const maxKnownTiers = 10_000

// A callFile is what --calls names: a journal with its predecessor, or "-".
type callFile struct {
	path string
	// omitted also asks for the calls whose arguments were not kept.
	omitted bool
	// skipped counts the lines that reading has passed over.
	skipped int
}

// readCalls streams the calls, oldest first, and names skipped lines on standard
// error. An error is the last item, and finding no call is one.
func (a *app) readCalls(ctx context.Context, from *callFile) iter.Seq2[journal.Call, error] {
	return func(yield func(journal.Call, error) bool) {
		found, tiers := false, knownTiers{}
		for _, path := range from.files() {
			if path != from.path {
				a.notef("note: also reading %s, which holds the older calls\n", path)
			}
			for call, err := range a.readCallsOf(ctx, from, path) {
				if errors.Is(err, journal.ErrNoCalls) {
					break
				}
				if !from.omitted {
					call.Tier = tiers.of(call)
				}
				if found = true; !yield(call, err) || err != nil {
					return
				}
			}
		}
		if more := from.skipped - maxSkipNotices; more > 0 {
			a.notef("warning: skipped %s\n", wording.Count(more, "more line"))
		}
		if !found {
			p := failf("%s holds no call", fileName(from.path))
			yield(journal.Call{}, noCalls{p.withHint(`a journal has one call a line, such as {"tool":"files/read","args":{"path":"/srv/a"}}; with jq, add -c`)})
		}
	}
}

// knownTiers has the tier that each tool last stated.
type knownTiers map[string]grant.Tier

// of keeps a call that was refused early from counting as critical, which would
// hide its real cause and raise the tier of a widened grant.
func (k knownTiers) of(call journal.Call) grant.Tier {
	if call.RefusedBeforeItsTier() {
		return cmp.Or(k[call.Tool], grant.Read)
	}
	if call.Tier != 0 && (k[call.Tool] != 0 || len(k) < maxKnownTiers) {
		k[call.Tool] = call.Tier
	}
	return call.Tier
}

// noCalls is a problem that is also [journal.ErrNoCalls].
type noCalls struct{ *problem }

func (e noCalls) Unwrap() []error { return []error{e.problem, journal.ErrNoCalls} }

func (f *callFile) files() []string {
	older := journal.Predecessor(f.path)
	if f.path == "-" || !stat.IsFile(older) {
		return []string{f.path}
	}
	if _, err := os.Stat(f.path); errors.Is(err, os.ErrNotExist) { // it has just been rotated
		return []string{older}
	}
	return []string{older, f.path}
}

func (a *app) readCallsOf(ctx context.Context, from *callFile, path string) iter.Seq2[journal.Call, error] {
	return func(yield func(journal.Call, error) bool) {
		file, err := a.open(path)
		if err != nil {
			yield(journal.Call{}, fmt.Errorf("read the calls: %w", err))
			return
		}
		defer file.Close()
		text := interruptible(ctx, file)
		defer text.Close()
		read := journal.Read
		if from.omitted {
			read = journal.ReadAll
		}
		skip := func(line int, cause string) {
			if from.skipped++; from.skipped <= maxSkipNotices {
				a.notef("warning: %s: skipped line %d: %s\n", fileName(path), line, cause)
			}
		}
		for call, err := range read(text, skip) {
			if call.File = fileName(path); err != nil {
				err = fmt.Errorf("read the calls: %w", err)
			}
			if !yield(call, err) {
				return
			}
		}
	}
}
