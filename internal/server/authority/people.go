package authority

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

const (
	// peopleKept is how long a name that no token repeats, and a logout, are remembered.
	peopleKept = 400 * 24 * time.Hour
	// nameFresh spares most of a person's requests a write.
	nameFresh = time.Hour
	// keptIDs is how many of a person's sessions are remembered, and how many subs,
	// since a provider may give each client another. Of an address only the last is.
	keptIDs = 64
)

// Welcome refuses a person who is stopped, or whose token is from before a logout, and
// notes what a signal may call them. Call it in the Shared transaction that stores
// anything on their behalf, so that no stop can slip between.
func (a *Authority) Welcome(tx *store.Tx, id *provider.Identity) error {
	if err := CheckSubject(id.Subject); err != nil {
		return err
	}
	// A subject can be made of an address, and a new address must not lift a block.
	blocked, err := tx.BlockedAs(id.Subject, id.SubKey())
	if err != nil {
		return err
	}
	if blocked = provider.SubjectsOf(id.Provider, blocked); len(blocked) > 0 {
		return api.AccessDenied.Errorf("subject %s is stopped", blocked[0]).WithReason(api.ReasonRevoked).
			WithHint("an operator can lift that with \"mandat resume --subject\"")
	}
	names := id.Names()
	keys := provider.Keys(names)
	if logout, err := tx.LastLogout(id.Provider, keys); err != nil {
		return err
	} else if logout != 0 && id.Issued.Unix() <= logout { // so is a token without iat
		return api.InvalidRequest.Errorf("%s was signed out at the provider, and the token's iat is not later than that", id.Subject).
			WithReason(api.ReasonRevoked).WithHint("sign in again")
	}
	fresh, err := tx.NamesSince(id.Subject, keys, a.Now().Add(-nameFresh))
	for i, n := range names {
		if name := (store.PersonName{Claim: n.Claim, Name: keys[i]}); err == nil && !slices.Contains(fresh, name) {
			keep := 1
			if n.Kind == provider.BySub || n.Kind == provider.BySession {
				keep = keptIDs
			}
			err = tx.AddName(id.Subject, name, a.Now(), keep)
		}
	}
	return err
}

func (a *Authority) forgetPeople(ctx context.Context) error {
	return a.Store.Background(ctx, func(tx *store.Tx) error { return tx.ForgetPeople(a.Now().Add(-peopleKept)) })
}

// UnknownSubject returns nil if anyone on record has had a subject, and else whom an
// operator may have meant by it.
func UnknownSubject(r store.Reader, typed string) (*api.UnknownSubject, error) {
	if known, err := r.HasSubject(typed); known || err != nil {
		return nil, err
	}
	_, unqualified, _ := strings.Cut(typed, ":")
	var names []provider.Name
	for _, kind := range []string{provider.BySub, provider.ByLogin, provider.ByMailbox} {
		names = append(names, provider.Name{Kind: kind, Value: typed}, provider.Name{Kind: kind, Value: unqualified})
	}
	near, err := r.Named(provider.Keys(names))
	if err != nil {
		return nil, err
	}
	// Roots may be older than the names.
	subjects, err := r.Subjects()
	for _, subject := range subjects {
		_, sub, _ := strings.Cut(subject, ":")
		mailbox, _, _ := strings.Cut(sub, "@")
		if slices.ContainsFunc([]string{sub, mailbox}, func(s string) bool { return strings.EqualFold(s, typed) || strings.EqualFold(s, unqualified) }) {
			near = append(near, subject)
		}
	}
	slices.Sort(near)
	near = slices.Compact(near)
	return &api.UnknownSubject{Near: near[:min(len(near), maxCandidates)]}, err
}

// forgetLeaver deletes what is kept for a person, and records the end of each linked account.
func (a *Authority) forgetLeaver(tx *store.Tx, by Requester, subject string) error {
	linked, err := tx.LinkedAccounts(subject)
	for i := 0; err == nil && i < len(linked); i++ {
		err = a.Record(tx, Requester{DID: by.DID}, linked[i].Step(event.Unlinked))
	}
	if err == nil {
		err = a.RemovePasskeysOf(tx, api.Person, subject, "the subject was stopped")
	}
	if err != nil {
		return err
	}
	return tx.ForgetLeaver(subject, a.Now().UnixMilli())
}
