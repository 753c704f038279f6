package reach

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestAnIgnoreFileThatIsTooMuchCouldTakeBackAnything(t *testing.T) {
	holding := func(text string) func(string) error {
		return func(file string) error { return os.WriteFile(file, []byte(text), 0o600) }
	}
	for name, c := range map[string]struct {
		create func(file string) error
		want   []string
	}{
		"ordinary":   {holding("build\n!*.{a,b}\n"), []string{"*.a", "*.b"}},
		"large":      {holding(strings.Repeat("#", maxIgnoreBytes+1)), []string{"*"}},
		"many globs": {holding(strings.Repeat("!{a,b}{c,d}\n", maxUnignored)), []string{"*"}},
		"a device":   {func(file string) error { return os.Symlink(os.DevNull, file) }, []string{"*"}},
	} {
		dir := t.TempDir()
		if err := c.create(filepath.Join(dir, ".ignore")); err != nil {
			t.Fatal(err)
		}
		if got := unignored(dir); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %d globs, want %q", name, len(got), c.want)
		}
	}
}

func TestADeniedPlaceIsNamedInFewChecks(t *testing.T) {
	places := make([]string, 8000)
	for i := range places {
		places[i] = strconv.Itoa(i)
	}
	checks := 0
	place, _ := firstDenied(places, func(some []string) error {
		if checks++; slices.Contains(some, "7001") || slices.Contains(some, "7500") {
			return errors.New("denied")
		}
		return nil
	})
	if place != "7001" || checks > 15 {
		t.Errorf("named %q after %d checks", place, checks)
	}
}

func FuzzGlobs(f *testing.F) {
	f.Add("*.{go,md} src/**,a")
	f.Add("!**/{a,b}{c,d}")
	f.Fuzz(func(t *testing.T, text string) {
		only, except := parseGlobs(text)
		if all := slices.Concat(only, except); len(all) > 2*maxGlobs || strings.ContainsAny(strings.Join(all, ""), "{}[\\") {
			t.Fatalf("%q expands to %q", text, all)
		}
	})
}
