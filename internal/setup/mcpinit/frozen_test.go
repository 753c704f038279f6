//go:build unix

package mcpinit_test

import (
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/testenv"
)

var freeze = flag.String("freeze", "", "write what init saves today to the new folder testdata/frozen/`NAME`")

// frozenDesk has nothing of this machine's in its variables, which init saves.
func frozenDesk(t *testing.T) (_ *desk, places []string) {
	d := newDesk(t)
	d.env = slices.DeleteFunc(d.env, func(variable string) bool { return !strings.Contains(variable, d.home) })
	authority := testenv.FreeAddr(t)
	d.env = append(d.env, "PATH=/usr/bin:/bin", "MANDAT_LISTEN="+authority, "MANDAT_LEASE=5s")
	program, err := filepath.EvalSymlinks(testenv.Binary(t))
	d.ok(err)
	return d, []string{"@ROOT@", filepath.Dir(d.home), "@PROGRAM@", program, "@AUTHORITY@", authority, "@GATEWAY@", testenv.FreeAddr(t)}
}

// TestFreeze keeps the host's file and its profile, with marks for paths and ports. The authority's files are e2e/frozen's job.
func TestFreeze(t *testing.T) {
	if *freeze == "" {
		return
	}
	d, places := frozenDesk(t)
	d.write(d.file, oneServer)
	d.init("--listen", places[len(places)-1])
	slices.Reverse(places)
	kept, dir := regexp.MustCompile(`^app/\.mcp\.json$|^data/mcp/[^/]+/(saved\.json|lead\.json|\w+\.yaml|servers/.+/(verifier\.json|tools\.yaml|secrets/.+))$`), t.TempDir()
	d.copy(d.home, dir, kept.MatchString, places)
	d.ok(os.CopyFS(filepath.Join("testdata", "frozen", *freeze), os.DirFS(dir))) // never overwrites
}

func (d *desk) copy(from, to string, keep func(name string) bool, replacements []string) {
	d.ok(fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && keep(name) {
			d.write(filepath.Join(to, name), strings.NewReplacer(replacements...).Replace(d.read(filepath.Join(from, name))))
		}
		return err
	}))
}

func TestWhatEachReleaseSavedStillServesAndUndoes(t *testing.T) {
	t.Parallel()
	releases, _ := filepath.Glob("testdata/frozen/*")
	if len(releases) == 0 {
		t.Fatal("nothing is frozen")
	}
	for _, release := range releases {
		t.Run(filepath.Base(release), func(t *testing.T) {
			d, places := frozenDesk(t)
			d.copy(release, d.home, func(string) bool { return true }, places)
			d.has(d.read(d.file), "not SECRET")
			d.init()
			d.has(d.open("files")(call("look")), "'SECRET-1' in app")
			if d.init("--undo"); d.read(d.file) != oneServer {
				t.Errorf("undo left:\n%s", d.read(d.file))
			}
		})
	}
}
