// Package wholefile replaces a file whole or not at all.
package wholefile

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/robustio"

	"github.com/mandat/mandat/internal/sys/realpath"
	"github.com/mandat/mandat/internal/text/textfile"
)

// Write replaces a file with a private one that holds data.
func Write(path string, data []byte) error {
	return Build(path, func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
}

// Build gives a private file its name only once fill has succeeded. Until then its name starts with a dot.
func Build(path string, fill func(*os.File) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	if err = errors.Join(fill(file), file.Sync(), file.Close()); err == nil {
		err = robustio.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = dir.Sync(), dir.Close() // Windows and some network file systems cannot sync a folder
	}
	return nil
}

// Rewrite replaces a file through any link and with its mode, unless it holds
// the text already. A new file is private.
func Rewrite(path, text string) error {
	path, err := realpath.Of(path)
	if err != nil {
		return err
	}
	if old, err := textfile.ReadRaw(path, int64(len(text))); err == nil && string(old) == text {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	return Build(path, func(file *os.File) error {
		_, err := file.WriteString(text)
		if old, missing := os.Stat(path); missing == nil && err == nil {
			err = file.Chmod(old.Mode().Perm())
		}
		return err
	})
}
