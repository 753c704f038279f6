package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/time/rate"

	"github.com/mandat/mandat/internal/verifier/spool"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
)

const (
	defaultSpoolBytes = 256 << 20
	shipTimeout       = 10 * time.Second
	// lastShipTimeout bounds Close. What it leaves, the next process ships.
	lastShipTimeout = 3 * time.Second
)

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

// recorder takes a verifier's decisions to the authority.
type recorder struct {
	Recording
	client *client.Client
	log    *slog.Logger
	spool  *spool.Spool // nil if Shipped
	// others are spools that earlier processes may have used.
	others  []*spool.Spool
	warn    rate.Sometimes
	stop    context.CancelFunc
	running sync.WaitGroup
}

func newRecorder(config Config, c *client.Client) (*recorder, error) {
	r := &recorder{Recording: config.Recording, client: c, log: config.Logger, warn: rate.Sometimes{Interval: time.Minute}}
	r.MaxBytes = cmp.Or(r.MaxBytes, defaultSpoolBytes)
	switch {
	case r.MaxBytes < 0:
		return nil, errors.New("the spool's size cannot be negative")
	case r.Durability == Shipped:
		return r, nil
	case r.Durability != "" && r.Durability != Spooled && r.Durability != Synced:
		return nil, fmt.Errorf("there is no durability %.40q: write spooled, synced or shipped", r.Durability)
	}
	key := c.Key.DID().Thumbprint()
	dirs := spool.Dirs(config.Credential, key)
	if r.Dir != "" {
		dir, err := filepath.Abs(r.Dir)
		if err != nil {
			return nil, err
		}
		dirs = []string{filepath.Join(dir, key)}
	}
	if err := r.open(dirs); err != nil {
		return nil, fmt.Errorf("no folder can hold the spool of decisions; name one, or choose the durability %q: %w", Shipped, err)
	}
	var ctx context.Context
	ctx, r.stop = context.WithCancel(context.Background())
	for _, s := range append(r.others, r.spool) {
		r.running.Go(func() { s.Run(ctx, r.send, r.log) })
	}
	return r, nil
}

// open takes the first folder that can be written.
func (r *recorder) open(dirs []string) (failures error) {
	for _, dir := range dirs {
		if _, err := os.Stat(dir); err != nil && r.spool != nil {
			continue
		}
		s, err := spool.Open(spool.Config{Dir: dir, MaxBytes: r.MaxBytes, Sync: r.Durability == Synced})
		switch {
		case err != nil:
			failures = errors.Join(failures, err)
		case r.spool == nil:
			r.spool = s
		default:
			s.Close()
			r.others = append(r.others, s)
		}
	}
	if r.spool != nil {
		return nil
	}
	return failures
}

// record returns nil once a decision is as durable as it must be.
func (r *recorder) record(ctx context.Context, d *event.Decision) error {
	err := r.store(ctx, d)
	if err != nil {
		r.warn.Do(func() { r.log.Error("cannot record a decision, so its call is refused", "error", err) })
	}
	return err
}

func (r *recorder) store(ctx context.Context, d *event.Decision) error {
	if r.OmitProofs {
		d.Proof = ""
	}
	encoded, err := json.Marshal(d)
	if err != nil {
		return err
	}
	if r.spool == nil {
		// A caller that hangs up is still recorded.
		return r.send(context.WithoutCancel(ctx), event.Batch{ID: event.BatchID.New(time.Now()), Decisions: []jsontext.Value{encoded}})
	}
	// A stopped agent can still be refused at will, and must not use up the
	// room that others need.
	var spare int64
	if d.Verdict == event.Denied && !d.Overrules {
		spare = r.MaxBytes / 4
	}
	return r.spool.Append(encoded, spare)
}

func (r *recorder) send(ctx context.Context, batch event.Batch) error {
	ctx, cancel := context.WithTimeout(ctx, shipTimeout)
	defer cancel()
	ship := client.Call[event.Batch, api.None]
	if r.spool == nil { // a call is waiting
		ship = client.CallHedged
	}
	_, err := ship(ctx, r.client, event.Ship, batch)
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Reason == event.ReasonBadBatch {
		return fmt.Errorf("%w: %w", spool.ErrRefused, err)
	}
	return err
}

func (r *recorder) backlog() int64 {
	if r.spool == nil {
		return 0
	}
	return r.spool.Backlog()
}

// close ships what it can.
func (r *recorder) close() error {
	if r.spool == nil {
		return nil
	}
	r.spool.Close()
	r.stop()
	r.running.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), lastShipTimeout)
	defer cancel()
	if err := r.spool.Ship(ctx, r.send, r.log); err != nil {
		return fmt.Errorf("decisions stay in the spool until the next start: %w", err)
	}
	return nil
}
