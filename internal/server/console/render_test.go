package console

import (
	"io/fs"
	"path"
	"strings"
	"testing"
)

// A page is parsed only at its first use, so a fault in one would not show at the start.
func TestEveryPageParses(t *testing.T) {
	names, err := fs.Glob(files, "pages/*.html")
	if err != nil || len(names) == 0 {
		t.Fatalf("%d pages: %v", len(names), err)
	}
	for _, name := range names {
		if _, err := new(Console).template(strings.TrimSuffix(path.Base(name), ".html"), ""); err != nil {
			t.Error(err)
		}
	}
}
