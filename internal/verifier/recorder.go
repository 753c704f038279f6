package verifier

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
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
	shipTimeout = 10 * time.Second
	// lastShipTimeout bounds Close. What it leaves, the next process ships.
	lastShipTimeout = 3 * time.Second
)

// Recorder takes a verifier's decisions to the authority.
type Recorder struct {
	client *client.Client
	log    *slog.Logger
	warn   rate.Sometimes

	spool    *spool.Spool // without one, each decision is shipped at once
	maxBytes int64
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// NewRecorder returns a recorder that waits for the authority.
func NewRecorder(c *client.Client, log *slog.Logger) *Recorder {
	return &Recorder{client: c, log: log, warn: rate.Sometimes{Interval: time.Minute}}
}

// Spool makes a new recorder write to the first of the folders that it can. It
// also ships what earlier processes left in the others.
func (r *Recorder) Spool(dirs []string, maxBytes int64, syncs bool) (failures error) {
	var ctx context.Context
	ctx, r.stop = context.WithCancel(context.Background())
	for _, dir := range dirs {
		if _, err := os.Stat(dir); err != nil && r.spool != nil {
			continue
		}
		s, err := spool.Open(spool.Config{Dir: dir, MaxBytes: maxBytes, Sync: syncs})
		switch {
		case err != nil:
			failures = errors.Join(failures, err)
			continue
		case r.spool == nil:
			r.spool, r.maxBytes = s, maxBytes
		default:
			s.Close()
		}
		r.running.Go(func() { s.Run(ctx, r.send, r.log) })
	}
	if r.spool != nil {
		return nil
	}
	return failures
}

// Record returns nil once a decision is as durable as it must be.
func (r *Recorder) Record(ctx context.Context, d *event.Decision) error {
	err := r.store(ctx, d)
	if err != nil {
		r.warn.Do(func() { r.log.Error("cannot record a decision, so its call is refused", "error", err) })
	}
	return err
}

func (r *Recorder) store(ctx context.Context, d *event.Decision) error {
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
		spare = r.maxBytes / 4
	}
	return r.spool.Append(encoded, spare)
}

// send ships a batch. An older replica beside the one that gave the lease refuses
// a decision's newer members, and then gets the batch without them.
func (r *Recorder) send(ctx context.Context, batch event.Batch) error {
	err := r.ship(ctx, batch)
	if errors.Is(err, spool.ErrRefused) {
		if plain, differs := batch.ForOlderAuthority(); differs {
			return r.ship(ctx, plain)
		}
	}
	return err
}

func (r *Recorder) ship(ctx context.Context, batch event.Batch) error {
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

// Backlog returns the bytes that wait to be shipped.
func (r *Recorder) Backlog() int64 {
	if r.spool == nil {
		return 0
	}
	return r.spool.Backlog()
}

// Close ships what it can.
func (r *Recorder) Close() error {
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
