package authority

import (
	"context"
	"slices"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/revocation"
)

// rotateCompromised kills what the old keys signed. Honest holders refresh.
//
// So could a thief who exchanged a forged token for a real delegation. Once the
// keys are revoked no more of those can be made, and they are found and stopped.
func (a *Authority) rotateCompromised(ctx context.Context, by Requester) (report api.Rotation, err error) {
	committed, err := a.changeStops(ctx, by, MayRotate, func(tx *store.Tx, _ store.State) error {
		key, err := a.replaceKeys(tx, by, "the signing key is compromised")
		report.Key = key.ID
		return err
	})
	if err != nil {
		return api.Rotation{}, err
	}
	// The caller's hang-up must not leave a forgery standing.
	if report.Forged, err = a.stopForged(context.WithoutCancel(ctx), by); err != nil {
		return api.Rotation{}, err
	}
	report.Verifiers, err = a.landAll(ctx, committed)
	return report, err
}

// stopForged stops each live delegation that does not follow from its parent's row.
func (a *Authority) stopForged(ctx context.Context, by Requester) (count int, err error) {
	r := a.Store.Read(ctx)
	v, err := a.trusted(r) // wakes the held syncs, so the keys' entries do not wait for this
	if err != nil {
		return 0, err
	}
	for after := ""; ; {
		page, err := r.Children(after, a.compacted(), stampBatch)
		if err != nil || len(page) == 0 {
			return count, err
		}
		after = page[len(page)-1].ID
		var forged []target
		for _, row := range slices.DeleteFunc(page, a.isStopped) {
			parent, err := r.Delegation(row.Parent)
			if exists, err := store.Found(err); err != nil {
				return count, err
			} else if !exists || !v.verifiers.follows(row, parent) {
				forged = append(forged, target{kind: revocation.Delegation, id: row.ID, name: row.Name})
			}
		}
		if err := a.stopEach(ctx, by, forged, "it was made from a forged token"); err != nil {
			return count, err
		}
		count += len(forged)
	}
}

func (a *Authority) stopEach(ctx context.Context, by Requester, targets []target, why string) error {
	if len(targets) == 0 {
		return nil
	}
	return a.Store.Exclusive(ctx, func(tx *store.Tx) (err error) {
		for i := 0; err == nil && i < len(targets); i++ {
			_, _, err = a.addStop(tx, by, targets[i], why)
		}
		return err
	})
}

// follows reports whether an exchange of a real token of parent could have made row.
func (v verifiers) follows(row, parent store.Delegation) bool {
	own, err := fromRow(row)
	if err != nil {
		return false
	}
	above, err := fromRow(parent)
	return err == nil && own.Follows(&above, v.canonical) == nil
}
