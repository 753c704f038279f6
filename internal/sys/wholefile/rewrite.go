package wholefile

import (
	"os"
	"path/filepath"

	"github.com/mandat/mandat/internal/sys/realpath"
	"github.com/mandat/mandat/internal/text/textfile"
)

// Rewrite replaces a file through any link and with its mode, unless it holds
// the text already. A new file is private.
func Rewrite(path, text string) error {
	path, err := realpath.Resolve(path)
	if old, _ := textfile.ReadRaw(path, int64(len(text))); err != nil || string(old) == text {
		return err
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
