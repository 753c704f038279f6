// Package signals acts on what providers say of their people: a logout, or an account
// that was disabled. A signal can only take away.
package signals

import (
	"context"
	"fmt"
	"slices"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/event"
)

// Heed acts on a signal, once however often it comes. It returns when the stop is committed.
func Heed(ctx context.Context, a *authority.Authority, s provider.Signal) error {
	once := store.UseID("signal " + s.Provider + " " + s.ID)
	// Anyone who saw a signal can send it again, and must not get as far as the exclusive lock.
	if used, err := a.Store.Read(ctx).Used(once); used || err != nil {
		return err
	}
	return a.StopSubjects(ctx, func(stops *authority.SubjectStops) error {
		if fresh, err := stops.Use(once, s.Issued.Add(provider.MaxSignalAge)); !fresh {
			return err
		}
		return apply(a, stops, s)
	})
}

// apply records a signal for each person whom it names, and stops them.
func apply(a *authority.Authority, stops *authority.SubjectStops, s provider.Signal) error {
	subjects, err := subjectsOf(stops.Reader, s)
	if err != nil {
		return err
	}
	for _, n := range s.Names {
		// Someone not yet known may turn up with an older token, also if another has claimed their address.
		if len(subjects) == 0 || n.Kind == provider.ByLogin {
			if _, err := stops.AddLogout(s.Provider, n.Key(), s.Issued); err != nil {
				return err
			}
		}
	}
	if len(subjects) == 0 {
		if err := recordMiss(a, stops.Tx, s); err != nil || !s.Leaver {
			return err
		}
		subjects = spelledOut(s) // blocked before their first visit
	}
	for _, subject := range subjects {
		number, err := stop(stops, s, subject)
		if err != nil {
			return err
		}
		entry := entryOf(s)
		entry.Subject, entry.Stop = subject, number
		if err := a.Record(stops.Tx, authority.Requester{}, event.Event{Signal: entry}); err != nil {
			return err
		}
	}
	return nil
}

// stop ends what a person has. It returns the stop's number, or zero if it needed no new one.
func stop(stops *authority.SubjectStops, s provider.Signal, subject string) (uint64, error) {
	isNews, err := stops.AddLogout(s.Provider, provider.Name{Kind: provider.BySubject, Value: subject}.Key(), s.Issued)
	switch {
	case err != nil:
		return 0, err
	case s.Leaver:
		return stops.Shut(subject, entryOf(s).Cause())
	case isNews:
		return stops.SignOut(subject, entryOf(s).Cause())
	}
	return 0, nil // all that they have now came from a later token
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
	return provider.SubjectsOf(s.Provider, slices.Compact(subjects)), nil
}

// spelledOut returns the subjects that can be made of a signal's own words.
func spelledOut(s provider.Signal) (subjects []string) {
	for _, n := range s.Names {
		if n.Kind == provider.BySubject && authority.CheckSubject(n.Value) == nil {
			subjects = append(subjects, n.Value)
		}
	}
	return subjects
}

// recordMiss records a signal that names nobody known.
func recordMiss(a *authority.Authority, tx *store.Tx, s provider.Signal) error {
	entry := entryOf(s)
	for _, n := range s.Names {
		if n.Kind != provider.BySubject {
			entry.Names = append(entry.Names, fmt.Sprintf("%s %.256s", n.Kind, n.Value))
		}
	}
	a.Log.Warn("a signal names nobody known", "provider", s.Provider, "type", s.Type, "names", entry.Names)
	return a.Record(tx, authority.Requester{}, event.Event{Signal: entry})
}

func entryOf(s provider.Signal) *event.Signal {
	return &event.Signal{Provider: s.Provider, Type: s.Type, ID: s.ID, Issued: s.Issued.UTC()}
}
