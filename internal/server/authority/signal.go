package authority

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

// Heed acts on a provider's signal, once however often it comes. It returns when the
// stop is committed, and the landing goes on. It can only take away.
func (a *Authority) Heed(ctx context.Context, s provider.Signal) error {
	r := a.Store.Read(ctx)
	sum := sha256.Sum256([]byte("signal " + s.Provider + " " + s.ID))
	once := [16]byte(sum[:16])
	// Anyone who saw a signal can send it again, and must not get as far as the exclusive lock.
	if used, err := r.Used(once); used || err != nil {
		return err
	}
	if _, err := a.trusted(r); err != nil {
		return err
	}
	var stops []store.Stop
	var committed store.State
	err := a.Store.Exclusive(ctx, func(tx *store.Tx) (err error) {
		if fresh, err := tx.Use(once, s.Issued.Add(provider.MaxSignalAge)); !fresh {
			return err
		}
		if stops, err = a.applySignal(tx, s); err != nil {
			return err
		}
		committed, err = tx.State()
		return err
	})
	if err != nil || len(stops) == 0 {
		return err
	}
	if err := a.publishCommit(ctx, committed); err != nil {
		return err
	}
	for _, stop := range stops {
		a.beginLanding(&landing{generation: committed.Generation, stop: stop, confirm: a.confirmations.do})
	}
	return nil
}

// applySignal records a signal for each person whom it names, and returns the new stops.
func (a *Authority) applySignal(tx *store.Tx, s provider.Signal) (stops []store.Stop, err error) {
	subjects, err := subjectsOf(tx.Reader, s)
	if err != nil {
		return nil, err
	}
	for _, n := range s.Names {
		// Someone not yet known may turn up with an older token, also if another has claimed their address.
		if len(subjects) == 0 || n.Kind == provider.ByLogin {
			if _, err := tx.AddLogout(s.Provider, n.Key(), s.Issued); err != nil {
				return nil, err
			}
		}
	}
	if len(subjects) == 0 {
		if err := a.missSignal(tx, s); err != nil || !s.Leaver {
			return nil, err
		}
		subjects = spelledOut(s) // blocked before their first visit
	}
	for _, subject := range subjects {
		entry := signalEntry(s)
		stop, err := a.signOut(tx, s, subject)
		if entry.Subject, entry.Stop = subject, stop.Number; err == nil && stop.Number != 0 {
			stops, err = append(stops, stop), tx.AddLandings(stop.Number)
		}
		if err == nil {
			err = a.Record(tx, Requester{}, event.Event{Signal: entry})
		}
		if err != nil {
			return nil, err
		}
	}
	return stops, nil
}

// subjectsOf returns the provider's own people whom a signal names.
func subjectsOf(r store.Reader, s provider.Signal) (subjects []string, err error) {
	if len(s.Names) == 0 {
		return nil, nil
	}
	if subjects, err = r.Named(provider.Keys(s.Names)); err != nil {
		return nil, err
	}
	for _, subject := range spelledOut(s) { // roots may be older than the names
		if known, err := r.HasSubject(subject); err != nil {
			return nil, err
		} else if known {
			subjects = append(subjects, subject)
		}
	}
	slices.Sort(subjects)
	return ofProvider(s.Provider, slices.Compact(subjects)), nil
}

// spelledOut returns the subjects that can be made of a signal's own words.
func spelledOut(s provider.Signal) (subjects []string) {
	for _, n := range s.Names {
		if n.Kind == provider.BySubject && CheckText(api.InvalidRequest, "", n.Value, maxNoteBytes) == nil {
			subjects = append(subjects, n.Value)
		}
	}
	return subjects
}

// signOut ends what a person has. It returns a zero stop if it needed no new one.
func (a *Authority) signOut(tx *store.Tx, s provider.Signal, subject string) (none store.Stop, err error) {
	t, reason := target{kind: revocation.Subject, id: subject}, signalEntry(s).Cause()
	news, err := tx.AddLogout(s.Provider, provider.Name{Kind: provider.BySubject, Value: subject}.Key(), s.Issued)
	if err != nil {
		return none, err
	}
	if s.Leaver {
		stop, repeated, err := a.order(tx, Requester{}, t, reason)
		if repeated {
			return none, err
		}
		return stop, err
	}
	if !news { // all that they have now came from a later token
		return none, nil
	}
	if err := tx.EndSignIns(subject); err != nil {
		return none, err
	}
	// Most logouts find no chain, and a stop wakes every verifier.
	if live, err := tx.MayHaveLiveRoot(subject, a.compacted()); !live {
		return none, err
	}
	return a.appendStop(tx, Requester{}, t, reason)
}

// missSignal records one that names nobody known.
func (a *Authority) missSignal(tx *store.Tx, s provider.Signal) error {
	entry := signalEntry(s)
	for _, n := range s.Names {
		if n.Kind != provider.BySubject {
			entry.Names = append(entry.Names, fmt.Sprintf("%s %.256s", n.Kind, n.Value))
		}
	}
	a.Log.Warn("a signal names nobody known", "provider", s.Provider, "type", s.Type, "names", entry.Names)
	return a.Record(tx, Requester{}, event.Event{Signal: entry})
}

func signalEntry(s provider.Signal) *event.Signal {
	return &event.Signal{Provider: s.Provider, Type: s.Type, ID: s.ID, Issued: s.Issued.UTC()}
}
