package policy

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/mandat/mandat/internal/sys/watch"
	"github.com/mandat/mandat/internal/text/textfile"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

// Watched is a policy file that may change. The nil Watched has no policy.
type Watched struct {
	path    string
	files   *watch.Files
	current atomic.Pointer[Policy]
}

// Load reads and checks a policy file.
func Load(path string) (*Watched, error) {
	w := &Watched{path: path, files: watch.Note(path)}
	first, err := w.read()
	if err != nil {
		return nil, err
	}
	w.current.Store(first)
	return w, nil
}

// Current returns the last good policy. It is safe for concurrent use.
func (w *Watched) Current() *Policy {
	if w == nil {
		return nil
	}
	return w.current.Load()
}

// Follow takes up each good change until ctx ends. It returns at once.
func (w *Watched) Follow(ctx context.Context, log *slog.Logger) {
	if w != nil {
		watch.Follow(ctx, w.files, &watch.Log{Logger: log, What: "the policy"}, w.read, w.current.Store)
	}
}

func (w *Watched) read() (*Policy, error) {
	text, err := textfile.Read(w.path, yamlfile.MaxBytes)
	if err != nil {
		return nil, err
	}
	p, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", w.path, err)
	}
	return p, nil
}
