// Package datadir finds an authority's database and secret, for the server and
// for the commands that work on its host.
package datadir

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/rogpeppe/go-internal/lockedfile"

	"github.com/mandat/mandat/internal/server/keys"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/sys/wholefile"
	"github.com/mandat/mandat/internal/text/textfile"
)

// The files in the data folder.
const (
	DatabaseFile = "mandat.db"
	SecretFile   = "secret"
	// ClaimFile is locked by [Claim].
	ClaimFile = "serve.lock"
)

// MaxSecretBytes bounds a file that holds a secret.
const MaxSecretBytes = 4 << 10

// Place is where an authority keeps its records.
type Place struct {
	Dir string
	// Postgres, if set, takes the place of the folder's database.
	Postgres string
	// Secret, if set, takes the place of the folder's.
	Secret []byte
}

func (p Place) path(file string) string { return filepath.Join(p.Dir, file) }

// Open opens the store and the vault for its keys, and makes what is missing.
func (p Place) Open(ctx context.Context) (*store.Store, *keys.Vault, error) {
	if err := os.MkdirAll(p.Dir, 0o700); err != nil {
		return nil, nil, fmt.Errorf("make the data folder: %w", err)
	}
	vault, err := p.vault()
	if errors.Is(err, fs.ErrNotExist) && !exists(p.path(DatabaseFile)) {
		if err = wholefile.Write(p.path(SecretFile), []byte(rand.Text()+rand.Text()+"\n")); err == nil {
			vault, err = p.vault()
		}
	}
	if err != nil {
		return nil, nil, err
	}
	s, err := p.store(ctx)
	return s, vault, err
}

func (p Place) store(ctx context.Context) (*store.Store, error) {
	if p.Postgres != "" {
		return store.OpenPostgres(ctx, p.Postgres)
	}
	return store.OpenSQLite(ctx, p.path(DatabaseFile))
}

func (p Place) vault() (*keys.Vault, error) {
	if len(p.Secret) > 0 {
		return keys.NewVault(p.Secret)
	}
	if p.Postgres != "" {
		return nil, errors.New("with Postgres the signing keys are sealed under a secret that all replicas share: " +
			"set MANDAT_SECRET or --secret-file, or fetch it with --secret-command. For a new database, make it with \"openssl rand -base64 32\"")
	}
	secret, err := textfile.Read(p.path(SecretFile), MaxSecretBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, missingSecret(p.path(SecretFile))
	} else if err != nil {
		return nil, err
	}
	return keys.NewVault(bytes.TrimSpace(secret))
}

// missingSecret is the path of a secret that does not exist.
type missingSecret string

func (path missingSecret) Error() string {
	return string(path) + " is missing, and the signing keys cannot be opened without it: put it back, or set MANDAT_SECRET"
}

func (missingSecret) Unwrap() error { return fs.ErrNotExist }

// exists errs towards true.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// ErrClaimed is what a second authority on one SQLite folder gets.
var ErrClaimed = errors.New("another authority is running on the data folder")

// Claim refuses a second authority on one SQLite folder. It would point
// operator.json at itself, and leave operators unable to reach the first.
func Claim(ctx context.Context, dir string) (release func(), err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the data folder: %w", err)
	}
	claimed := make(chan func(), 1)
	go func() { // the library can only wait for a lock
		unlock, err := lockedfile.MutexAt(filepath.Join(dir, ClaimFile)).Lock()
		if err != nil {
			unlock = func() {} // the lock is a courtesy, and SQLite reports what matters
		}
		claimed <- sync.OnceFunc(unlock)
	}()
	select {
	case release = <-claimed:
		context.AfterFunc(ctx, release) // a successor need not wait for the shutdown
		return release, nil
	case <-time.After(2 * time.Second):
		return nil, fmt.Errorf("%w %s", ErrClaimed, dir)
	}
}
