package session

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/sdk"
)

// Start gives a sub-agent a key and a delegation below its session's. One that
// is resumed keeps a delegation that it still has, even if that was revoked.
func (s *Store) Start(ctx context.Context, who Actor, sessionName string, request sdk.Request) error {
	main, err := s.current(ctx, Actor{Session: who.Session}.slot(), sessionName, "")
	if err != nil {
		return err
	}
	at := who.slot()
	unlock, err := s.lock(at)
	if err != nil {
		return err
	}
	defer unlock()
	r, found, err := s.read(at)
	if err != nil {
		return err
	}
	if r.Finished = false; found {
		return s.write(at, r)
	}
	parent, err := s.agent(main)
	if err != nil {
		return err
	}
	child, err := parent.Delegate(ctx, request)
	if err != nil {
		return err
	}
	held, err := credential.Parse(child.Credential())
	if err != nil {
		return err
	}
	return s.write(at, record{Key: held.Key.PrivateJWK(), Delegation: held.Delegation, RefreshToken: held.RefreshToken})
}

// End ends a sub-agent's delegation, or all those of a session.
func (s *Store) End(ctx context.Context, who Actor) error { return s.endAll(ctx, string(who.slot())) }

// EndAll ends every session. Those that were not revoked take a new root at
// their next call.
func (s *Store) EndAll(ctx context.Context) error { return s.endAll(ctx, "") }

func (s *Store) endAll(ctx context.Context, prefix string) error {
	entries, err := os.ReadDir(filepath.Join(s.dir, agentsDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// Sub-agents come first, or they would look revoked.
	for _, entry := range slices.Backward(entries) {
		if strings.HasPrefix(entry.Name(), prefix) && entry.Name()[0] != '.' { // which is still being written
			err = errors.Join(err, s.end(ctx, slot(entry.Name())))
		}
	}
	return err
}

func (s *Store) end(ctx context.Context, at slot) error {
	r, live, err := s.release(ctx, at)
	// The credential's own delegation belongs to whoever handed it over.
	if err != nil || !live || r.Delegation == s.own.Delegation {
		return err
	}
	c, err := s.client(r)
	if err != nil {
		return err
	}
	return c.Revoke(ctx, r.RefreshToken)
}

// release forgets an actor, unless it was or may have been revoked: that record
// stays, so that resuming the actor does not undo an operator's stop.
func (s *Store) release(ctx context.Context, at slot) (r record, live bool, err error) {
	unlock, err := s.lock(at)
	if err != nil {
		return r, false, err
	}
	defer unlock()
	r, found, err := s.read(at)
	if !found {
		return r, false, err
	}
	if r.Finished = at.isSubagent(); r.Finished {
		if err := s.write(at, r); err != nil {
			return r, false, err
		}
	}
	switch err := s.refresh(ctx, &r); {
	case err == nil || reason(err) == api.ReasonExpired:
		return r, err == nil, os.Remove(s.path(at))
	case reason(err) == api.ReasonRevoked:
		return r, false, nil
	default:
		return r, false, err
	}
}
