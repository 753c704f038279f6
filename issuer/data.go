package issuer

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/credential"
	"github.com/mandat/mandat/internal/keys"
	"github.com/mandat/mandat/internal/store"
	"github.com/mandat/mandat/internal/textfile"
)

// The files in the data folder.
const (
	databaseFile = "mandat.db"
	secretFile   = "secret"
	operatorFile = "operator.json"
)

const maxSecretBytes = 4 << 10

// openData opens the store and the vault for its keys.
func (c Config) openData(ctx context.Context) (*store.Store, *keys.Vault, error) {
	if err := os.MkdirAll(c.DataDir, 0o700); err != nil {
		return nil, nil, fmt.Errorf("make the data folder: %w", err)
	}
	secret, err := c.secret()
	if err != nil {
		return nil, nil, err
	}
	vault, err := keys.NewVault(secret)
	if err != nil {
		return nil, nil, err
	}
	if c.Postgres != "" {
		s, err := store.OpenPostgres(ctx, c.Postgres)
		return s, vault, err
	}
	s, err := store.OpenSQLite(ctx, filepath.Join(c.DataDir, databaseFile))
	return s, vault, err
}

func (c Config) secret() ([]byte, error) {
	if len(c.Secret) > 0 {
		return c.Secret, nil
	}
	if c.Postgres != "" {
		return nil, errors.New("with Postgres the signing keys are sealed under a secret that all replicas share: " +
			"set MANDAT_SECRET or --secret-file, for example to the output of \"openssl rand -base64 32\"")
	}
	path := filepath.Join(c.DataDir, secretFile)
	secret, err := textfile.Read(path, maxSecretBytes)
	if !errors.Is(err, fs.ErrNotExist) {
		return bytes.TrimSpace(secret), err
	}
	if _, err := os.Stat(filepath.Join(c.DataDir, databaseFile)); err == nil {
		return nil, fmt.Errorf("%s is missing, and the signing keys cannot be opened without it: put it back, or set MANDAT_SECRET", path)
	}
	secret = []byte(rand.Text() + rand.Text())
	return secret, replaceFile(path, append(secret, '\n'))
}

// ensureOperator enrols the first operator. The file is written first, so that a
// crash cannot leave an authority that nobody can operate.
func (s *Server) ensureOperator(ctx context.Context, dataDir string) error {
	path := filepath.Join(dataDir, operatorFile)
	operated, err := s.authority.HasOperator(ctx)
	if err != nil {
		return err
	}
	own, err := credential.Load(path)
	fresh := errors.Is(err, fs.ErrNotExist)
	switch {
	case err != nil && operated:
		return nil // the operator has moved it elsewhere
	case fresh:
		own.Key = did.NewKey()
	case err != nil:
		return err
	}
	if own.Issuer != s.URL() {
		if !fresh {
			s.authority.Log.Warn("the authority's URL has changed; other credentials still name the old one", "was", own.Issuer)
		}
		own.Issuer = s.URL()
		if err := replaceFile(path, own.Marshal()); err != nil {
			return err
		}
	}
	if operated {
		return nil
	}
	enrolled, err := s.authority.EnrolFirstOperator(ctx, own.Key.DID())
	switch {
	case enrolled:
		s.authority.Log.Info("enrolled the first operator", "credential", path)
	case err == nil && fresh: // another replica was first
		return os.Remove(path)
	}
	return err
}

// replaceFile writes a private file whole or not at all.
func replaceFile(path string, data []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}
