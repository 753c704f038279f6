package authority

import (
	"context"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/revocation"
)

// SubjectStops is an exclusive transaction in which the authority stops people in its own name.
type SubjectStops struct {
	*store.Tx
	a     *Authority
	added []store.Stop
}

// StopSubjects runs fn, and returns when its stops are committed. Their landings go on.
func (a *Authority) StopSubjects(ctx context.Context, fn func(*SubjectStops) error) error {
	if err := a.Trusted(ctx); err != nil {
		return err
	}
	var stops SubjectStops
	var committed store.State
	err := a.Store.Exclusive(ctx, func(tx *store.Tx) (err error) {
		stops = SubjectStops{Tx: tx, a: a}
		if err := fn(&stops); err != nil {
			return err
		}
		committed, err = tx.State()
		return err
	})
	if err != nil || len(stops.added) == 0 {
		return err
	}
	if err := a.publishCommit(ctx, committed); err != nil {
		return err
	}
	for _, stop := range stops.added {
		a.beginLanding(&landing{generation: committed.Generation, stop: stop, confirm: a.confirmTogether})
	}
	return nil
}

// Shut stops a subject until an operator resumes it. It returns the stop's number,
// or zero if one stands already.
func (s *SubjectStops) Shut(subject, reason string) (uint64, error) {
	stop, repeated, err := s.a.order(s.Tx, Requester{}, target{kind: revocation.Subject, id: subject}, reason)
	if repeated || err != nil {
		return 0, err
	}
	return s.land(stop)
}

// SignOut ends a subject's sign-ins and chains, and blocks nothing. It returns the stop's
// number, or zero if no chain can be live: that is usual, and a stop wakes every verifier.
func (s *SubjectStops) SignOut(subject, reason string) (uint64, error) {
	if err := s.EndSignIns(subject); err != nil {
		return 0, err
	}
	if live, err := s.MayHaveLiveRoot(subject, s.a.compacted()); !live {
		return 0, err
	}
	stop, err := s.a.appendStop(s.Tx, Requester{}, target{kind: revocation.Subject, id: subject, chainsOnly: true}, reason)
	if err != nil {
		return 0, err
	}
	return s.land(stop)
}

func (s *SubjectStops) land(stop store.Stop) (uint64, error) {
	s.added = append(s.added, stop)
	return stop.Number, s.AddLandings(stop.Number)
}
