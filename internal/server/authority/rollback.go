package authority

import (
	"context"
	"errors"
	"fmt"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/jws"
)

// A database that lacks a stop which it once had, as after a failover to a stale
// copy, cannot be trusted: a chain has come back, and new stops would reuse numbers
// that others take as applied. The authority then neither issues nor vouches.

// head is the last entry of the log at some time.
type head struct {
	generation, number uint64
	mark               string
}

func headOf(state store.State) head { return head{state.Generation, state.Head, state.Mark} }

// holds reports whether a log that has a state now went through an earlier head,
// or has been restored since.
func holds(r store.Reader, state store.State, earlier head) (bool, error) {
	switch {
	case earlier.generation != state.Generation:
		return earlier.generation < state.Generation, nil
	case earlier.number >= state.Head:
		return earlier == headOf(state), nil
	case earlier.number == 0:
		return true, nil
	}
	s, err := r.Stop(earlier.number)
	return s.Mark == earlier.mark, err
}

// readState reads the state, which is suspended if it lacks what the cache has seen.
func (a *Authority) readState(r store.Reader) (store.State, error) {
	seen, rolledBack := a.cache.lastSeen() // first, so that SQL cannot honestly be behind it
	state, err := r.State()
	if err != nil || state.Suspended != "" || state.Generation > seen.generation {
		return state, err
	}
	if state.Suspended = rolledBack; rolledBack != "" {
		return state, nil
	}
	if kept, err := holds(r, state, seen); kept || err != nil {
		return state, err
	}
	state.Suspended = fmt.Sprintf("it read stop %d of generation %d, which its database now lacks", seen.number, seen.generation)
	a.cache.distrust(seen.generation, state.Suspended)
	return state, nil
}

// checkWitness suspends the authority if it once signed a head that SQL now lacks.
func (a *Authority) checkWitness(ctx context.Context, v view, witness string) error {
	if witness == "" {
		return nil
	}
	var lease api.Lease
	signed, err := jws.ParseAs(api.LeaseType, witness, api.MaxSignedBytes)
	if err != nil || signed.DecodeInsecure(&lease) != nil {
		return api.InvalidRequest.Errorf("the witness is not a lease")
	}
	// Only a witness that disagrees is worth checking a signature for.
	if agrees, err := holds(a.Store.Read(ctx), v.State, head{lease.Generation, lease.Head, lease.Mark}); agrees || err != nil {
		return err
	}
	key, known := v.publicKeys[signed.Header.KeyID]
	if !known || signed.Verify(key, &lease) != nil {
		return api.InvalidRequest.Errorf("the witness disagrees with the log, and is not signed by a known key")
	}
	why := fmt.Sprintf("it signed stop %d of generation %d, which its database lacks", lease.Head, lease.Generation)
	a.Log.Error("suspending the authority: " + why)
	err = a.Store.Exclusive(context.WithoutCancel(ctx), func(tx *store.Tx) error { return tx.Suspend(why) })
	return errors.Join(errSuspended(why), err)
}

func errSuspended(why string) error {
	return api.Unavailable.Errorf("the authority is suspended: %s", why).
		WithHint("its database was rolled back; run \"mandat restore --in-place\" on its host to start a new generation")
}

// poll notices what other replicas did, and tells them of a rollback.
func (a *Authority) poll(ctx context.Context) error {
	r := a.Store.Read(ctx)
	v, err := a.current(r)
	if err != nil || v.Suspended == "" {
		return err
	}
	if stored, err := r.State(); err != nil || stored.Suspended != "" {
		return err
	}
	a.Log.Error("suspending the authority: " + v.Suspended)
	return a.Store.Exclusive(ctx, func(tx *store.Tx) error {
		if stored, err := tx.State(); err != nil || stored.Generation != v.Generation {
			return err
		}
		return tx.Suspend(v.Suspended)
	})
}
