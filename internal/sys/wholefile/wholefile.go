// Package wholefile replaces a file whole or not at all.
package wholefile

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/robustio"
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
