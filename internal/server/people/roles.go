package people

import (
	"context"
	"errors"
	"time"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

const (
	// keepRoles is how long after a person's last sign-in their approvals count. It
	// outlasts the longest standing approval.
	keepRoles   = 91 * 24 * time.Hour
	reviewEvery = time.Minute
	pageSize    = 200
)

// reviewRoles reviews those who have a role, are blocked, or have signed in since a time.
func (p *People) reviewRoles(ctx context.Context, since time.Time) error {
	for after := ""; ; {
		page, err := p.a.Store.Read(ctx).Persons(after, since.UnixMilli(), pageSize)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, person := range page {
			if err := p.review(ctx, person); err != nil {
				return err
			}
			after = person.Subject
		}
	}
}

// review gives a person the roles that they are due. Only a change takes the exclusive lock.
func (p *People) review(ctx context.Context, person store.Person) error {
	if _, roles := p.due(person); authority.JoinRoles(roles) == person.Roles && !person.Blocked {
		return nil
	}
	return p.a.Store.Exclusive(ctx, func(tx *store.Tx) error {
		person, err := tx.Person(person.Subject)
		if found, err := store.Found(err); !found {
			return err
		}
		if person.Blocked { // by an older replica, whose stop leaves all this for a resume to bring back
			return errors.Join(tx.EndSignIns(person.Subject), p.forget(tx, person.Subject, "the subject was stopped"))
		}
		name, roles := p.due(person)
		return p.a.Appoint(tx, person.Subject, name, roles)
	})
}

// dismissFormer takes the roles from a person's other subjects. Else whoever can change
// their subject claim, such as an address, would count as any number of approvers.
func (p *People) dismissFormer(ctx context.Context, id *provider.Identity) error {
	subjects, err := p.a.Store.Read(ctx).Named([]string{id.SubKey()})
	if err != nil {
		return err
	}
	for _, former := range provider.SubjectsOf(id.Provider, subjects) {
		if former == id.Subject {
			continue
		}
		if _, err = p.a.Store.Read(ctx).Person(former); err == nil {
			err = p.a.Store.Exclusive(ctx, func(tx *store.Tx) error {
				return errors.Join(p.a.Appoint(tx, former, "", nil), p.forget(tx, former, "its owner has another subject now"))
			})
		}
		if _, err := store.Found(err); err != nil {
			return err
		}
	}
	return nil
}

// forget ends a person's party, and with it their approvals and passkeys.
func (p *People) forget(tx *store.Tx, subject, why string) error {
	return errors.Join(p.a.RemovePasskeysOf(tx, api.Person, subject, why), tx.ForgetRoles(subject, p.a.Now().UnixMilli()))
}

func (p *People) due(person store.Person) (name string, roles []api.Role) {
	id := p.a.Identify(person.Vouched)
	if id == nil || p.a.Now().Sub(store.Time(person.CreatedMS)) > keepRoles {
		return "", nil
	}
	return id.Name(), p.a.Providers.Roles(id)
}
