package policy

import (
	"bytes"
	"fmt"
	"sync/atomic"

	"github.com/mandat/mandat/internal/text/textfile"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

// Watched is a policy file that may change. The nil Watched has no policy.
type Watched struct {
	path    string
	current atomic.Pointer[Policy]
	// Only Reload uses these.
	loaded, seen []byte
	problem      error
}

// Load reads and checks a policy file.
func Load(path string) (*Watched, error) {
	text, err := textfile.Read(path, yamlfile.MaxBytes)
	if err != nil {
		return nil, err
	}
	w := &Watched{path: path, seen: text}
	if !w.load(text) {
		return nil, w.problem
	}
	return w, nil
}

// Current returns the last good policy. It is safe for concurrent use.
func (w *Watched) Current() *Policy {
	if w == nil {
		return nil
	}
	return w.current.Load()
}

// Reload takes up a change once two calls have read the same text, since the
// first half of a file that is being saved could be a valid, looser policy. It
// keeps the old rules, and returns an error, for as long as the file is bad.
func (w *Watched) Reload() (changed bool, err error) {
	text, err := textfile.Read(w.path, yamlfile.MaxBytes)
	if err != nil {
		return false, err
	}
	settled := bytes.Equal(text, w.seen)
	if w.seen = text; !settled {
		return false, nil
	}
	changed = !bytes.Equal(text, w.loaded) && w.load(text)
	return changed, w.problem
}

func (w *Watched) load(text []byte) bool {
	p, err := Parse(text)
	if w.loaded, w.problem = text, nil; err != nil {
		w.problem = fmt.Errorf("%s: %w", w.path, err)
		return false
	}
	w.current.Store(p)
	return true
}
