package verify

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/mandat/mandat/internal/verifier"
	"github.com/mandat/mandat/internal/verifier/spool"
	"github.com/mandat/mandat/internal/wire/client"
)

const defaultSpoolBytes = 256 << 20

// Recording says how a verifier records its decisions. The zero value suits most.
type Recording struct {
	// Dir holds the spool. The default is a folder beside the credential or, if
	// that cannot be written, in the user's state folder. Processes may share it.
	Dir string
	// MaxBytes bounds the spool: 256 MiB if zero. A full spool refuses calls.
	MaxBytes int64
	// Durability says what a decision outlasts before its call is admitted.
	Durability Durability
	// OmitProofs keeps agents' proofs out of the record. A proof holds the URL's
	// path and the body's plain hash; without it, the record rests on the
	// verifier's word.
	OmitProofs bool
}

// Durability is where a decision must be before its call is admitted.
type Durability string

// The kinds of durability.
const (
	// Spooled, the default, outlasts a crash of the process.
	Spooled Durability = "spooled"
	// Synced waits for the disk, and outlasts a loss of power.
	Synced Durability = "synced"
	// Shipped waits for the authority, and needs no disk.
	Shipped Durability = "shipped"
)

func (r Recording) open(credential string, c *client.Client, log *slog.Logger) (*verifier.Recorder, error) {
	switch {
	case r.MaxBytes < 0:
		return nil, errors.New("the spool's size cannot be negative")
	case r.Durability == Shipped:
		return verifier.NewRecorder(c, log), nil
	case r.Durability != "" && r.Durability != Spooled && r.Durability != Synced:
		return nil, fmt.Errorf("there is no durability %.40q: write spooled, synced or shipped", r.Durability)
	}
	key := c.Key.DID().Thumbprint()
	dirs := spool.Dirs(credential, key)
	if r.Dir != "" {
		dir, err := filepath.Abs(r.Dir)
		if err != nil {
			return nil, err
		}
		dirs = []string{filepath.Join(dir, key)}
	}
	recorder := verifier.NewRecorder(c, log)
	if err := recorder.Spool(dirs, cmp.Or(r.MaxBytes, defaultSpoolBytes), r.Durability == Synced); err != nil {
		return nil, fmt.Errorf("no folder can hold the spool of decisions; name one, or choose the durability %q: %w", Shipped, err)
	}
	return recorder, nil
}
