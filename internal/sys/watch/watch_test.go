package watch

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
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

func TestUnreadFilesMustKeepStillToo(t *testing.T) {
	if files := Unread(filepath.Join(t.TempDir(), "tools")); files.Poll() || !files.Poll() {
		t.Error("want them due at the second poll")
	}
}

func TestFollowUsesOnlyWholeFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "policy")
		save := func(text string) {
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Error(err)
			}
		}
		used := make(chan string, 9)
		read := func() (string, error) {
			text, err := os.ReadFile(path)
			switch string(text) {
			case "bad":
				err = errors.New("bad")
			case "overtaken":
				save("its successor")
			}
			return string(text), err
		}
		Follow(t.Context(), Note(path), &Log{Logger: slog.New(slog.DiscardHandler)}, read, func(text string) { used <- text })
		time.Sleep(Interval / 2)
		save("half")
		time.Sleep(Interval)
		for _, text := range []string{"half and half", "bad", "overtaken"} {
			save(text)
			time.Sleep(5 * Interval)
		}
		Hangup()
		synctest.Wait()
		var got []string
		for len(used) > 0 {
			got = append(got, <-used)
		}
		if want := []string{"half and half", "its successor", "its successor"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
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
