package watch

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestFilesAreDueOnceAllKeepStill(t *testing.T) {
	cert, key := filepath.Join(t.TempDir(), "cert"), filepath.Join(t.TempDir(), "key")
	files := Note(cert, key)
	for i, step := range []struct {
		path, text string
		due        bool
	}{{}, {cert, "half", false}, {cert, "half and half", false}, {key, "key", false}, {due: true}} {
		if step.path != "" {
			if err := os.WriteFile(step.path, []byte(step.text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if files.Poll() != step.due {
			t.Fatalf("step %d: want due to be %v", i, step.due)
		}
	}
}

func TestAFileOfTheSameSizeAndDateIsAChange(t *testing.T) {
	path, next := filepath.Join(t.TempDir(), "key"), filepath.Join(t.TempDir(), "key")
	date := time.Unix(1, 0) // as in a store of reproducible builds
	err := errors.Join(os.WriteFile(path, []byte("old"), 0o600), os.WriteFile(next, []byte("new"), 0o600), os.Chtimes(path, date, date), os.Chtimes(next, date, date))
	files := Note(path)
	if err != nil || files.Changed() {
		t.Fatalf("changed too early, or: %v", err)
	}
	if err := os.Rename(next, path); err != nil || !files.Changed() {
		t.Errorf("no change, or: %v", err)
	}
}
