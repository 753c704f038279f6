package login

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/mandat/mandat/internal/sys/realpath"
	"github.com/mandat/mandat/internal/sys/wholefile"
	"github.com/mandat/mandat/internal/wire/credential"
)

// Earlier returns the sign-in that a file holds, or a zero credential if there is no file.
// It is an error if [Save] could not write there, which is best known before a person is asked.
func Earlier(path string, operator bool) (credential.Credential, error) {
	old, err := credential.Load(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case old.SignIn == nil && old.Operator == nil:
		return credential.Credential{}, fmt.Errorf("%s: %w, and a sign-in replaces only a credential that a sign-in wrote", path, fs.ErrExist)
	case operator != (old.Operator != nil): // or an agent that reads the file would get an operator's key
		return credential.Credential{}, fmt.Errorf("%s: %w, and a sign-in with --operator and one without do not replace each other", path, fs.ErrExist)
	}
	trial, err := os.CreateTemp(filepath.Dir(path), ".mandat-*")
	if err != nil {
		return old, fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	return old, errors.Join(trial.Close(), os.Remove(trial.Name()))
}

// Save writes a sign-in's credential whole, and returns the one that it replaced, which the caller ends.
func Save(path string, own credential.Credential) (old credential.Credential, err error) {
	if old, err = Earlier(path, own.Operator != nil); err != nil {
		return old, err
	}
	if path, err = realpath.Of(path); err != nil {
		return old, err
	}
	return old, wholefile.Write(path, own.Marshal())
}
