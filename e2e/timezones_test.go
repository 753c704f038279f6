package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/testenv"
)

// Go prefers the system's zones, so only the imports show what a bare image would get.
func TestTimeZonesAreBuiltIn(t *testing.T) {
	for _, pkg := range []string{"./cmd/mandat", "./issuer"} {
		list := exec.Command("go", "list", "-deps", pkg)
		list.Dir = testenv.Root()
		if out, err := list.Output(); err != nil || !slices.Contains(strings.Fields(string(out)), "time/tzdata") {
			t.Errorf("%s does not link time/tzdata: %v", pkg, err)
		}
	}
}
