// Package verifier is what runs behind a tool endpoint: the loop that keeps its
// stops and lease current, and the recorder of its decisions.
package verifier

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/jws"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/revocation"
)

const (
	retryPause   = 100 * time.Millisecond
	watchEvery   = 100 * time.Millisecond
	leaveTimeout = 3 * time.Second
	// catchUpTimeout bounds a sync that is not racing a running lease.
	catchUpTimeout = 10 * time.Second
)

// Follower keeps a verifier's replica current, by sync and by stream.
type Follower struct {
	Replica  *stop.Replica
	Keys     *Keys
	Instance string
	// Name and Audience are what the process serves as: the first lease's.
	Name, Audience string

	client  *client.Client
	log     *slog.Logger
	lease   atomic.Pointer[api.Lease] // the last one
	witness string                    // its signed form
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Follow returns once the replica has its first lease, and renews it until
// Close. The stream may be nil.
func Follow(ctx context.Context, c *client.Client, stream revocation.Stream, log *slog.Logger) (*Follower, error) {
	f := &Follower{Replica: stop.New(c.Now), Keys: NewKeys(c), Instance: rand.Text(), client: c, log: log}
	f.lease.Store(&api.Lease{})
	for complete := false; !complete; {
		if err := f.sync(ctx, false); err != nil {
			return nil, err
		}
		complete = f.Lease().Through == f.Lease().Head
	}
	ctx, f.stop = context.WithCancel(context.WithoutCancel(ctx))
	f.running.Go(func() { f.renew(ctx) })
	f.running.Go(func() {
		// On the clock's beat, so that a gateway's many verifiers wake their process once.
		for client.Sleep(ctx, watchEvery-time.Duration(time.Now().Nanosecond())%watchEvery) {
			f.Replica.CancelStopped()
		}
	})
	if stream != nil {
		f.running.Go(func() { f.listen(ctx, stream) })
	}
	return f, nil
}

// Lease returns the authority's last answer, which may have run out.
func (f *Follower) Lease() *api.Lease { return f.lease.Load() }

// Close stops admitting, and only then tells the authority not to wait for it.
func (f *Follower) Close() error {
	f.Replica.Close()
	f.stop()
	f.running.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	if _, err := client.Call(ctx, f.client, api.Leave, api.LeaveRequest{Instance: f.Instance}); err != nil {
		return fmt.Errorf("give back the lease: %w", err)
	}
	return nil
}

func (f *Follower) renew(ctx context.Context) {
	for failing, moved := false, false; ; {
		err := f.sync(ctx, !failing && f.Replica.Status().Current && f.Lease().Through == f.Lease().Head)
		wasMoved := moved
		moved = f.moved(f.Lease())
		switch {
		case ctx.Err() != nil:
			return
		case moved && !wasMoved:
			f.log.Error("the verifier has been moved, and refuses every call", "error", err)
		case err != nil && !failing:
			f.log.Warn("cannot renew the lease; calls are refused once it ends", "error", err)
		case err == nil && failing:
			f.log.Info("the lease is renewed")
		}
		if failing = err != nil; failing {
			client.Sleep(ctx, max(retryPause, min(f.length()/20, time.Second)))
		}
	}
}

func (f *Follower) moved(lease *api.Lease) bool {
	return lease.Verifier != f.Name || lease.Audience != f.Audience
}

func (f *Follower) length() time.Duration {
	return time.Duration(f.Lease().Millis) * time.Millisecond
}

// sync acknowledges what the replica holds and applies the answer.
func (f *Follower) sync(ctx context.Context, wait bool) error {
	timeout := catchUpTimeout
	if f.Replica.Status().Current {
		// Leave time to try another replica before the lease ends.
		timeout = f.length() * 2 / 5
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	last, asked := f.Lease(), f.client.Now()
	request := api.SyncRequest{
		Instance: f.Instance, Nonce: rand.Text(), Generation: last.Generation, Have: last.Through,
		Witness: f.witness, Wait: wait,
	}
	call := client.CallHedged[api.SyncRequest, api.SyncReply]
	if wait { // silence means nothing while the authority may be holding the sync
		call = client.Call
	}
	reply, err := call(ctx, f.client.Serving(f.Audience), api.Sync, request)
	if err != nil {
		return err
	}
	var lease api.Lease
	if err := f.open(ctx, reply.Lease, api.LeaseType, f.Keys.Expect, &lease); err != nil {
		return fmt.Errorf("the lease: %w", err)
	}
	update := stop.Update{Generation: lease.Generation, Compacted: lease.Compacted, Asked: asked}
	switch {
	case lease.Issuer != f.client.Issuer || lease.Nonce != request.Nonce || lease.EntriesHash != dpop.Hash(reply.Entries):
		return errors.New("the lease does not answer this sync")
	case lease.Generation < last.Generation, lease.Generation == last.Generation && lease.Head < last.Head:
		return errors.New("the authority's log has gone backwards")
	case json.Unmarshal(reply.Entries, &update.Entries) != nil:
		return errors.New("the lease's entries are malformed")
	case lease.Through == lease.Head:
		update.Lease = time.Duration(lease.Millis) * time.Millisecond
	}
	if f.witness == "" {
		f.Name, f.Audience = lease.Verifier, lease.Audience
	}
	update.Moved = f.moved(&lease)
	f.Replica.Apply(update)
	f.lease.Store(&lease)
	f.witness = reply.Lease
	for _, id := range lease.Keys {
		// Only a head start: a token under the key triggers a fetch as well.
		_, _ = f.Keys.Expect(ctx, id)
	}
	for _, id := range last.Keys {
		if !slices.Contains(lease.Keys, id) {
			f.Keys.forget(id)
		}
	}
	if update.Moved {
		return fmt.Errorf("this process serves %q at %s, but its key is now enrolled as %q at %s: restart it there",
			f.Name, f.Audience, lease.Verifier, lease.Audience)
	}
	return nil
}

// TokenKey finds the key that a token names, unless it was revoked.
func (f *Follower) TokenKey(ctx context.Context, id string) (ed25519.PublicKey, error) {
	if f.Replica.KeyRevoked(id) {
		return nil, stop.ErrKeyRevoked
	}
	return f.Keys.Key(ctx, id)
}

// listen applies the stream's entries. Whatever it misses, a sync brings.
func (f *Follower) listen(ctx context.Context, stream revocation.Stream) {
	deliver := func(signed string) {
		var entry api.SignedStop
		if f.open(ctx, signed, api.StopType, f.Keys.Key, &entry) == nil && entry.Issuer == f.client.Issuer {
			f.Replica.Add(entry.Generation, entry.Entry)
		}
	}
	for warned := (time.Time{}); ctx.Err() == nil; client.Sleep(ctx, retryPause) {
		last := f.Lease()
		err := stream.Follow(ctx, f.client.Issuer, revocation.Position{Generation: last.Generation, Number: last.Through}, deliver)
		if ctx.Err() == nil && time.Since(warned) > time.Minute {
			f.log.Warn("cannot follow the revocation stream; stops arrive by sync alone", "error", err)
			warned = time.Now()
		}
	}
}

// open checks that the authority signed a message with a key that still stands.
func (f *Follower) open(ctx context.Context, compact, typ string, find token.KeyFunc, claims any) error {
	signed, err := jws.ParseAs(typ, compact, api.MaxSignedBytes)
	if err != nil {
		return err
	}
	if f.Replica.KeyRevoked(signed.Header.KeyID) {
		return errors.New("its signing key was revoked")
	}
	key, err := find(ctx, signed.Header.KeyID)
	if err != nil {
		return err
	}
	return signed.Verify(key, claims)
}
