package compat

import (
	"bytes"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
)

const module = "github.com/mandat/mandat"

// promised loads the packages in dir that a user may import and rely on.
func promised(t *testing.T, dir, pattern string, overlay map[string][]byte) *apidiff.Module {
	t.Helper()
	config := &packages.Config{Dir: dir, Env: append(os.Environ(), "GOWORK=off"), Mode: packages.NeedName, Overlay: overlay}
	all, err := packages.Load(config, pattern)
	must(t, err)
	var paths []string
	for _, p := range all {
		folders := strings.Split(strings.TrimPrefix(p.PkgPath, module+"/"), "/")
		if p.Name != "main" && !slices.Contains(folders, "internal") && folders[0] != "exchange" && folders[0] != "e2e" {
			paths = append(paths, p.PkgPath)
		}
	}
	config.Mode |= packages.NeedTypes
	loaded, err := packages.Load(config, paths...)
	must(t, err)
	if packages.PrintErrors(loaded) > 0 || len(paths) == 0 {
		t.Fatalf("the packages %v in %s do not load", paths, dir)
	}
	var typed []*types.Package
	for _, p := range loaded {
		typed = append(typed, p.Types)
	}
	return &apidiff.Module{Path: module, Packages: typed}
}

// movedInternal is a field that no user can name: of an unexported type, and with a type from internal/.
var movedInternal = regexp.MustCompile(`(?m)^- \./[\w/]+\.[a-z]\w*\.\w+: changed from \S+/internal/\S+ to \S+/internal/\S+\n`)

func breaks(t *testing.T, pattern string, overlay map[string][]byte) string {
	t.Helper()
	released := promised(t, e2etest.Released(t).Source(), pattern, nil)
	var out strings.Builder
	must(t, apidiff.ModuleChanges(released, promised(t, testenv.Root(), pattern, overlay)).TextIncompatible(&out, false))
	return movedInternal.ReplaceAllString(out.String(), "")
}

func TestTheGoAPIHasNoBreak(t *testing.T) {
	t.Parallel()
	if found := breaks(t, "./...", nil); found != "" {
		t.Errorf("these changes break released programs:\n%s", found)
	}
}

func TestARenamedExportIsCaught(t *testing.T) {
	t.Parallel()
	file := filepath.Join(testenv.Root(), "sdk", "delegate.go")
	overlay := map[string][]byte{file: bytes.ReplaceAll(read(t, file), []byte("RootFor"), []byte("RootOnBehalf"))}
	wantText(t, breaks(t, "./sdk", overlay), "RootFor: removed")
}
