package authority

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/jws"
)

const maxInstanceBytes = 64

// Sync takes a verifier's acknowledgement, and gives it the entries that it
// lacks and a lease.
func (a *Authority) Sync(ctx context.Context, by Requester, request api.SyncRequest) (api.SyncReply, error) {
	r := a.Store.Read(ctx)
	v, err := a.trusted(r)
	if err != nil {
		return api.SyncReply{}, err
	}
	verifier, err := v.verifiers.enrolled(by)
	if err != nil {
		return api.SyncReply{}, err
	}
	if err := a.checkSync(ctx, v, request); err != nil {
		return api.SyncReply{}, err
	}
	if request.Generation != v.Generation {
		request.Have, request.Wait = 0, false
	}
	// The row comes first and the log second: see land.
	if err := a.acknowledge(ctx, verifier, v.Generation, request); err != nil {
		return api.SyncReply{}, err
	}
	now, err := a.await(ctx, v.Revision, request)
	if err != nil {
		return api.SyncReply{}, err
	}
	if verifier, err = now.verifiers.enrolled(by); err != nil { // it may have been moved meanwhile
		return api.SyncReply{}, err
	}
	if now.Generation != v.Generation {
		return api.SyncReply{}, api.Unavailable.Errorf("the authority was restored during the sync")
	}
	return a.signLease(r, now, verifier, request)
}

func (a *Authority) checkSync(ctx context.Context, v view, request api.SyncRequest) error {
	for _, id := range []string{request.Instance, request.Nonce} {
		if id == "" || CheckText(api.InvalidRequest, "", id, maxInstanceBytes) != nil {
			return api.InvalidRequest.Errorf("instance and nonce must each be 1 to %d bytes of text", maxInstanceBytes)
		}
	}
	if err := a.checkWitness(ctx, v, request.Witness); err != nil {
		return err
	}
	if request.Generation > v.Generation || (request.Generation == v.Generation && request.Have > v.Head) {
		return api.InvalidRequest.Errorf("the verifier has entries that the log lacks")
	}
	return nil
}

// checkWitness suspends the authority if it once signed a head that SQL now lacks.
// Stops may have been lost, so it must neither issue nor vouch.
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
	if agrees, err := hasHead(a.Store.Read(ctx), v, lease); agrees || err != nil {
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

func hasHead(r store.Reader, v view, lease api.Lease) (bool, error) {
	switch {
	case lease.Generation != v.Generation:
		return lease.Generation < v.Generation, nil
	case lease.Head >= v.Head:
		return lease.Head == v.Head && lease.Mark == v.Mark, nil
	case lease.Head == 0:
		return true, nil
	}
	stop, err := r.Stop(lease.Head)
	return stop.Mark == lease.Mark, err
}

func (a *Authority) acknowledge(ctx context.Context, verifier store.Party, generation uint64, request api.SyncRequest) error {
	defer a.synced.fire()
	return a.Store.Control(ctx, func(tx *store.Tx) error {
		stored, err := tx.PutInstance(store.Instance{
			Verifier: verifier.DID, ID: request.Instance, Name: verifier.Name, Generation: generation,
			Acknowledged: request.Have, LeaseMS: a.Lease.Milliseconds(), Beat: rand.Text(), SeenMS: a.Now().UnixMilli(),
		}, maxInstances)
		if err == nil && !stored {
			return api.LimitExceeded.Errorf("the verifier %q runs in %d processes, which is the limit", verifier.Name, maxInstances)
		}
		return err
	})
}

// await reads the state, and holds the sync for a while if there is no news.
func (a *Authority) await(ctx context.Context, revision uint64, request api.SyncRequest) (v view, err error) {
	err = a.hold(ctx, a.Lease/5, func() (bool, error) {
		v, err = a.trusted(a.Store.Read(ctx))
		return !request.Wait || v.Head != request.Have || v.Revision != revision, err
	})
	return v, err
}

// hold looks for news whenever the view changes, and a last time at the limit or a shutdown.
func (a *Authority) hold(ctx context.Context, limit time.Duration, look func() (news bool, err error)) error {
	held := time.NewTimer(limit)
	defer held.Stop()
	for last := false; ; {
		advanced := a.advanced.next()
		if news, err := look(); err != nil || news || last {
			return err
		}
		select {
		case <-advanced:
		case <-held.C:
			last = true
		case <-a.draining.Done():
			last = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (a *Authority) signLease(r store.Reader, v view, verifier store.Party, request api.SyncRequest) (reply api.SyncReply, err error) {
	compacted := a.compacted()
	entries, through, err := a.entries(r, request.Have, v.Head, compacted)
	if err != nil {
		return reply, err
	}
	if reply.Entries, err = json.Marshal(entries); err != nil {
		return reply, err
	}
	reply.Lease, err = v.leaseSigner.Sign(api.Lease{
		Issuer: a.Issuer, Nonce: request.Nonce, Generation: v.Generation, Head: v.Head, Mark: v.Mark,
		Through: through, EntriesHash: dpop.Hash(reply.Entries), Compacted: compacted, Millis: a.Lease.Milliseconds(),
		Verifier: verifier.Name, Audience: verifier.Audience, Keys: v.keyIDs,
	})
	return reply, err
}

// Leave forgets a verifier process that has stopped admitting.
func (a *Authority) Leave(ctx context.Context, by Requester, request api.LeaveRequest) (api.None, error) {
	v, err := a.current(a.Store.Read(ctx))
	if err != nil {
		return api.None{}, err
	}
	verifier, err := v.verifiers.enrolled(by)
	if err != nil {
		return api.None{}, err
	}
	if err := CheckText(api.InvalidRequest, "the instance", request.Instance, maxInstanceBytes); err != nil {
		return api.None{}, err
	}
	defer a.synced.fire()
	return api.None{}, a.Store.Control(ctx, func(tx *store.Tx) error { return tx.RemoveInstance(verifier.DID, request.Instance) })
}
