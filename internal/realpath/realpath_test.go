//go:build unix

package realpath

import (
	"os"
	"path/filepath"
	"testing"
)

func TestResolve(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err == nil {
		err = os.MkdirAll(dir+"/a/b", 0o700)
	}
	if err != nil {
		t.Fatal(err)
	}
	for name, target := range map[string]string{"deep": "a/b", "absolute": dir + "/a", "dangling": "a/new", "twice": "deep/..", "loop": "loop"} {
		if err := os.Symlink(target, dir+"/"+name); err != nil {
			t.Fatal(err)
		}
	}
	for path, want := range map[string]string{
		"/a/./b/": "/a/b", "/deep/x/y": "/a/b/x/y", "/deep/../x": "/a/x", "/absolute/b": "/a/b",
		"/dangling": "/a/new", "/twice/x": "/a/x", "/missing/../deep": "/a/b",
	} {
		if got, err := Resolve(dir + path); got != dir+want || err != nil {
			t.Errorf("%s leads to %s, %v; want %s", path, got, err, want)
		}
	}
	for _, path := range []string{dir + "/loop", "a/b", ""} {
		if got, err := Resolve(path); err == nil {
			t.Errorf("%q leads to %s, want an error", path, got)
		}
	}
}

// Where the file system keeps the two forms apart, a tool may still join them.
func TestAnotherUnicodeFormDoesNotHideALink(t *testing.T) {
	for link, spelled := range map[string]string{"Keys": "\u212aeys", "\u212aeys": "Keys", "caf\u00e9": "cafe\u0301"} {
		dir := t.TempDir()
		if err := os.Symlink("/", filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
		if got, err := Resolve(filepath.Join(dir, spelled, "missing")); err == nil && got != "/missing" {
			t.Errorf("%+q leads to %s", spelled, got)
		}
		if _, err := Resolve(filepath.Join(dir, spelled+"2")); err != nil {
			t.Errorf("a new name: %v", err)
		}
	}
}
