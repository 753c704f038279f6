package authority

import (
	"crypto/rand"
	"errors"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/keys"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

// Offline changes the records without a running replica or an operator's key.
// Its right to do so is the database and the secret.
type Offline struct {
	a  *Authority
	tx *store.Tx
}

// NewOffline works in an exclusive transaction, if the vault opens its keys.
func NewOffline(tx *store.Tx, vault *keys.Vault, now func() time.Time) (Offline, error) {
	state, err := tx.State()
	if errors.Is(err, store.ErrNotFound) {
		err = store.ErrEmpty
	}
	if err != nil {
		return Offline{}, err
	}
	a := &Authority{Config: Config{Vault: vault, Now: now}}
	a.cache.stops = stop.NewSet(state.Generation)
	_, err = a.loadDirectory(tx.Reader, state.Revision)
	return Offline{a, tx}, err
}

// Recover makes a key the admin of a name, and bans the key that had the name.
func (o Offline) Recover(name string, key did.DID) (api.Changes, error) {
	m, err := o.a.newAmendment(o.tx, Requester{})
	if err != nil {
		return api.Changes{}, err
	}
	e := api.Enrolment{Kind: api.Operator, Name: name, DID: key, Roles: []api.Role{api.Admin}}
	err = m.put(e)
	return api.Changes{Changes: m.changes}, err
}

// Renew makes records that may lack later changes safe to serve. The stops that
// they lack cannot be known, so a new generation ends every chain, and nothing
// is delegated until an operator resumes.
func (o Offline) Renew(backup time.Time) (event.Restore, error) {
	a, tx := o.a, o.tx
	state, err := tx.State()
	if err != nil {
		return event.Restore{}, err
	}
	restore := event.Restore{Generation: max(state.Generation+1, uint64(a.Now().UnixMilli())), Previous: state.Generation, Backup: backup}
	const why = "the records were restored"
	if err := tx.Renew(restore.Generation); err != nil {
		return restore, err
	}
	if err := a.Record(tx, Requester{}, event.Event{Restore: &restore}); err != nil {
		return restore, err
	}
	if _, _, err := a.addStop(tx, Requester{}, target{kind: revocation.All}, why); err != nil {
		return restore, err
	}
	// A key may have been revoked since, and verifiers would take no lease under it.
	if _, err := a.replaceKeys(tx, Requester{}, why); err != nil {
		return restore, err
	}
	// These may have been withdrawn since, and would outlast the chains.
	if err := tx.RemoveAllStanding(); err != nil {
		return restore, err
	}
	// So may these, and a provider ends a grant whose rotated refresh token comes again.
	if err := tx.RemoveAllLinkedAccounts(); err != nil {
		return restore, err
	}
	// And so may a stolen passkey.
	if err := a.removeAllPasskeys(tx, why); err != nil {
		return restore, err
	}
	return restore, o.expectUnknownVerifiers()
}

// expectUnknownVerifiers adds an instance that never acknowledges, so that stops
// wait out the leases of processes whose rows were lost.
func (o Offline) expectUnknownVerifiers() error {
	known, err := o.tx.Instances()
	if err != nil {
		return err
	}
	unknown := store.Instance{Verifier: store.Unknown, ID: "restore", Name: "(any from before the restore)", Beat: rand.Text(), SeenMS: o.a.Now().UnixMilli()}
	for _, i := range known {
		unknown.LeaseMS = max(unknown.LeaseMS, i.LeaseMS)
	}
	_, err = o.tx.PutInstance(unknown, maxInstances)
	return err
}

// Reseal puts all that is sealed under another secret. With newLogKey it also
// replaces the key that signs the record, and returns the new one.
func (o Offline) Reseal(next *keys.Vault, newLogKey bool) (log api.Key, err error) {
	old, tx := o.a.Vault, o.tx
	stored, err := tx.AllKeys()
	if err != nil {
		return log, err
	}
	o.a.Vault = next
	for _, key := range stored {
		if len(key.Sealed) == 0 {
			continue
		}
		if key, err = old.Reseal(key, next); err != nil {
			return log, err
		}
		if key.Purpose != keys.ForLog || !newLogKey {
			err = tx.PutKey(key)
		} else {
			err = o.a.moveKey(tx, Requester{}, key, api.KeyRetired)
		}
		if err != nil {
			return log, err
		}
	}
	reseal := func(record string, sealed []byte) ([]byte, error) {
		data, err := old.Unseal(record, sealed)
		return next.Seal(record, data), err
	}
	if err = tx.ResealApprovals(reseal); err == nil {
		err = tx.ResealLinkedAccounts(reseal)
	}
	if err == nil {
		err = o.a.Record(tx, Requester{}, event.Event{Resealing: &event.Resealing{NewLogKey: newLogKey}})
	}
	if err != nil || !newLogKey {
		return log, err
	}
	key, err := o.a.addKey(tx, Requester{}, keys.ForLog, api.KeySigning)
	if err != nil {
		return log, err
	}
	return DescribeKey(key)
}
