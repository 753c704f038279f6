package authority

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/keys"
	"github.com/mandat/mandat/internal/server/ledger"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// sequenceEvery is how long events gather when nobody is reading the record.
const sequenceEvery = 250 * time.Millisecond

// ShipGrace is how long a decision usually takes to leave its spool, at most.
const ShipGrace = time.Second

// openLedger opens the log, and makes its key on the first start.
func (a *Authority) openLedger(ctx context.Context) error {
	var sealed store.Key
	err := a.Store.Exclusive(ctx, func(tx *store.Tx) error {
		stored, err := tx.Keys(keys.ForLog)
		if err != nil {
			return err
		}
		if len(stored) > 0 {
			sealed = stored[0]
			return nil
		}
		sealed = a.Vault.New(keys.ForLog, a.Now())
		return tx.AddKey(sealed)
	})
	if err != nil {
		return err
	}
	key, err := a.Vault.Open(sealed)
	if err == nil {
		a.Ledger, err = ledger.New(a.Store, key, a.Sequenced)
	}
	return err
}

// keepLedger starts the log's upkeep.
func (a *Authority) keepLedger() {
	a.Every(sequenceEvery, "add events to the record", func(ctx context.Context) error {
		_, _, err := a.Ledger.File(ctx)
		return err
	})
	a.Every(sequenceEvery, "pack the record", a.Ledger.Packer(a.Log))
	if a.Retention == 0 {
		return
	}
	// The limit moves in steps, since each removal is itself kept for good.
	step := min(a.Retention/10, time.Hour)
	a.Every(min(step, time.Minute), "remove old entries", func(ctx context.Context) error {
		return a.Ledger.Prune(ctx, a.Now().Add(-a.Retention).Truncate(step), a.Now())
	})
}

// shipper returns the caller's enrolment if it may record decisions. A banned
// verifier admits calls until its last lease ends, and so records until then.
func (a *Authority) shipper(r store.Reader, by Requester) (store.Party, error) {
	// A suspended authority's records may be replaced, so the spool is the safer place.
	v, err := a.trusted(r)
	if err != nil {
		return store.Party{}, err
	}
	p, refusal := v.verifiers.enrolled(by)
	if refusal == nil {
		return p, nil
	}
	p, err = r.Party(by.DID.String())
	if known, err := store.Found(err); err != nil {
		return store.Party{}, err
	} else if !known || p.Kind != api.Verifier || a.Now().Sub(store.Time(p.RemovedMS)) > a.Lease+ShipGrace {
		return store.Party{}, refusal
	}
	return p, nil
}

// Ship records a batch of a verifier's own decisions, once.
func (a *Authority) Ship(ctx context.Context, by Requester, batch event.Batch) (api.None, error) {
	verifier, err := a.shipper(a.Store.Read(ctx), by)
	if err != nil {
		return api.None{}, err
	}
	if !event.BatchID.Matches(batch.ID) || len(batch.Decisions) > event.MaxBatch {
		return api.None{}, api.InvalidRequest.Errorf("a batch needs an id, and at most %d decisions", event.MaxBatch).WithReason(event.ReasonBadBatch)
	}
	now, events := a.Now().UnixMilli(), make([]event.Event, len(batch.Decisions))
	for i, raw := range batch.Decisions {
		var d event.Decision
		if err := json.Unmarshal(raw, &d, json.RejectUnknownMembers(true)); err != nil {
			return api.None{}, api.InvalidRequest.Errorf("decision %d: %s", i, api.DescribeJSONError(err)).
				WithReason(event.ReasonBadBatch).WithHint("upgrade the authority before its verifiers")
		}
		if err := d.CheckShipped(verifier.Name); err != nil {
			return api.None{}, api.InvalidRequest.Errorf("decision %d: %v", i, err).WithReason(event.ReasonBadBatch)
		}
		events[i] = event.Event{Time: store.Time(now), By: verifier.DID, Decision: &d}
	}
	encoded, err := store.Encode(events...)
	if err != nil {
		return api.None{}, err
	}
	return api.None{}, a.Store.Background(ctx, func(tx *store.Tx) error {
		if fresh, err := tx.AddBatch(batch.ID, verifier.Name, now); err != nil || !fresh {
			return err
		}
		kept, err := withoutRecorded(tx, verifier.Name, events, encoded)
		if err != nil {
			return err
		}
		return tx.Enqueue(kept)
	})
}
