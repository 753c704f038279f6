package datadir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/backup"
	"github.com/mandat/mandat/internal/server/keys"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/sys/wholefile"
	"github.com/mandat/mandat/internal/wire/api"
)

// existing returns the database, which must have been used.
func (p Place) existing(ctx context.Context) (store.Location, error) {
	at := store.Location{Postgres: p.Postgres, File: p.path(DatabaseFile)}
	if p.Postgres == "" && !exists(at.File) {
		return at, fmt.Errorf("there is no database in %s: give the authority's --data or --postgres", p.Dir)
	}
	return at, at.Check(ctx)
}

// Change runs fn in one transaction on an existing database. Running replicas
// notice by themselves.
func (p Place) Change(ctx context.Context, fn func(authority.Offline) error) error {
	if _, err := p.existing(ctx); err != nil {
		return err
	}
	vault, err := p.vault()
	if err != nil {
		return err
	}
	s, err := p.store(ctx)
	if err != nil {
		return err
	}
	return errors.Join(s.Exclusive(ctx, offline(vault, fn)), s.Close())
}

func offline(vault *keys.Vault, fn func(authority.Offline) error) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		o, err := authority.NewOffline(tx, vault, time.Now)
		if err != nil {
			return err
		}
		return fn(o)
	}
}

// Backup writes a backup. It needs no secret, and changes nothing.
func (p Place) Backup(ctx context.Context, to io.Writer) (backup.Summary, error) {
	at, err := p.existing(ctx)
	if err != nil {
		return backup.Summary{}, err
	}
	return at.Backup(ctx, to)
}

// BackupTo is Backup to a new, private file, which appears only when complete.
func (p Place) BackupTo(ctx context.Context, path string) (summary backup.Summary, err error) {
	if exists(path) {
		return summary, fmt.Errorf("%s: %w, and a backup never overwrites one", path, fs.ErrExist)
	}
	err = wholefile.Build(path, func(file *os.File) (err error) {
		summary, err = p.Backup(ctx, file)
		return err
	})
	return summary, err
}

// Restore fills an empty database from a backup, and starts a new generation.
// If it fails, the database stays empty. The export may be nil.
func (p Place) Restore(ctx context.Context, from io.Reader, later *authority.Export) (restored authority.Restored, err error) {
	file, err := backup.NewReader(from)
	if err != nil {
		return restored, err
	}
	vault, err := p.vault()
	if err != nil {
		return restored, err
	}
	fill := func(at store.Location) error {
		_, err := at.Restore(ctx, file, offline(vault, func(o authority.Offline) (err error) {
			restored, err = o.Restore(file.Taken, later)
			return err
		}))
		return err
	}
	if p.Postgres != "" {
		err = fill(store.Location{Postgres: p.Postgres})
		return restored, err
	}
	// SQLite would replay a log that was left behind into the new file.
	for _, name := range []string{DatabaseFile, DatabaseFile + "-wal"} {
		if exists(p.path(name)) {
			return restored, fmt.Errorf("%s: %w", p.path(name), store.ErrNotEmpty)
		}
	}
	if err := os.MkdirAll(p.Dir, 0o700); err != nil {
		return restored, fmt.Errorf("make the data folder: %w", err)
	}
	err = wholefile.Build(p.path(DatabaseFile), func(file *os.File) error { return fill(store.Location{File: file.Name()}) })
	return restored, err
}

// Reseal puts the keys under another secret.
func (p Place) Reseal(ctx context.Context, secret []byte, newLogKey bool) (log api.Key, err error) {
	next, err := keys.NewVault(secret)
	if err != nil {
		return log, err
	}
	if old, err := p.vault(); err == nil {
		if _, err := next.Unseal("", old.Seal("", nil)); err == nil {
			return log, errors.New("the new secret is the same as the old one")
		}
	}
	err = p.Change(ctx, func(o authority.Offline) (err error) {
		log, err = o.Reseal(next, newLogKey)
		return err
	})
	return log, err
}

// ReplaceSecret writes the folder's secret anew, after a Reseal.
func (p Place) ReplaceSecret(secret []byte) error {
	if err := wholefile.Write(p.path(SecretFile), fmt.Appendf(nil, "%s\n", secret)); err != nil {
		return fmt.Errorf("the keys are under the new secret, but %s still holds the old one: %w", p.path(SecretFile), err)
	}
	return nil
}
