package supervise

import (
	"context"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// endLapsed ends the requests that have expired or whose chain is stopped, which
// deletes their arguments. Neither can release a call meanwhile.
func (s *Supervisor) endLapsed(ctx context.Context) error {
	lapsed, err := s.a.Store.Read(ctx).Lapsed(s.a.Now().UnixMilli(), 10*pageSize)
	for i := 0; i < len(lapsed) && err == nil; i++ {
		err = s.a.Store.Control(ctx, func(tx *store.Tx) error {
			rows, d, err := lockRequests(tx, lapsed[i].ID)
			if api.NotFound.Is(err) { // retention has removed the delegation
				lapsed[i].State = api.Cancelled
				return tx.PutApproval(lapsed[i])
			} else if err != nil {
				return err
			}
			a := rows[0]
			if a.State = s.stateOf(a, d); a.State == rows[0].State {
				return nil
			}
			if err := tx.PutApproval(a); err != nil {
				return err
			}
			return s.a.Record(tx, authority.Requester{}, event.Event{Approval: stepOf(a, string(a.State))})
		})
	}
	return err
}

func (s *Supervisor) forget(ctx context.Context) error {
	now := s.a.Now()
	return s.a.Store.Control(ctx, func(tx *store.Tx) error {
		return tx.ForgetSupervision(now.Add(-keepRulings), now.Add(-keepEnded))
	})
}
