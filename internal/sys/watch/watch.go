// Package watch tells a server when to read its files again: once they have
// changed and then kept still, or on SIGHUP.
//
// It polls what each path leads to. That works on every file system, and follows
// the swap of a symbolic link by which Kubernetes updates a volume.
package watch

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"
)

// Interval is the time between polls, and so how long files must keep still.
const Interval = 500 * time.Millisecond

// Files are files that change as a whole, such as a certificate and its key.
type Files struct {
	paths         []string
	noted, polled []fs.FileInfo // nil for what is missing
}

// Note remembers how files are now. Call it just before they are read.
func Note(paths ...string) *Files {
	f := &Files{paths: paths}
	f.noted = f.look()
	f.polled = f.noted
	return f
}

// Unread returns files that are due once they have kept still between two polls.
func Unread(paths ...string) *Files { return &Files{paths: paths} }

// Changed reports whether a file is no longer as it was noted.
func (f *Files) Changed() bool { return !slices.EqualFunc(f.noted, f.look(), same) }

// Poll reports whether the files have changed, and then kept still since the last
// poll. The first half of a file that is being saved could be valid, and looser.
func (f *Files) Poll() (due bool) {
	before := f.polled
	f.polled = f.look()
	return !slices.EqualFunc(f.noted, f.polled, same) && slices.EqualFunc(before, f.polled, same)
}

func (f *Files) look() []fs.FileInfo {
	found := make([]fs.FileInfo, len(f.paths))
	for i, path := range f.paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			found[i] = info
		}
	}
	return found
}

func same(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}

// ReadsOnce reports whether a path is standard input or a pipe, which a reload
// would find empty, or wait on.
func ReadsOnce(path string) bool {
	info, err := os.Stat(path)
	return path == "-" || (err == nil && !info.Mode().IsRegular())
}

// listeners is the set of channels that hear [Hangup].
var listeners sync.Map

// Hangup has every file read again. The program calls it on SIGHUP: a library must catch no signal.
func Hangup() {
	for listener := range listeners.Range {
		select {
		case listener.(chan struct{}) <- struct{}{}:
		default:
		}
	}
}

// Hangups returns a channel that hears [Hangup] until ctx ends.
func Hangups(ctx context.Context) <-chan struct{} {
	hangups := make(chan struct{}, 1)
	listeners.Store(hangups, nil)
	context.AfterFunc(ctx, func() { listeners.Delete(hangups) })
	return hangups
}

// Follow reads the files whenever they are due, until ctx ends, and uses what
// was read unless it is bad or they changed meanwhile. It returns at once.
func Follow[T any](ctx context.Context, f *Files, log *Log, read func() (T, error), use func(T)) {
	if slices.ContainsFunc(f.paths, ReadsOnce) {
		return
	}
	hangups, polls := Hangups(ctx), time.Tick(Interval)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-hangups:
				log.Forget()
			case <-polls:
				if !f.Poll() {
					continue
				}
			}
			f = Note(f.paths...)
			next, err := read()
			switch {
			case f.Changed():
				continue
			case err == nil:
				use(next)
			case errors.As(err, new(*fs.PathError)): // its mending, as by chown, may not show
				f = Unread(f.paths...)
			}
			log.Reloaded(err)
		}
	}()
}

// A Log tells of one thing's reloads, and of each fault once.
type Log struct {
	*slog.Logger
	// What is reloaded, such as "the TLS certificate".
	What string

	fault string
}

// Reloaded tells how a reload ended.
func (l *Log) Reloaded(err error) {
	if err != nil {
		l.Once(slog.LevelError, "cannot reload "+l.What+"; what was read before stays in use", err)
		return
	}
	l.Forget()
	l.Info("reloaded " + l.What)
}

// Once logs a fault, unless it is the one that was logged last.
func (l *Log) Once(level slog.Level, message string, err error) {
	if err.Error() != l.fault {
		l.fault = err.Error()
		l.Log(context.Background(), level, message, "error", err)
	}
}

// Forget has the last fault logged again: it is over, or an operator asks.
func (l *Log) Forget() { l.fault = "" }
