package authority_test

import (
	"fmt"
	"path/filepath"
	"sync"
	"testing"

	"github.com/mandat/mandat/internal/wire/api"
)

func TestChangingAttributesRefusesNoRoot(t *testing.T) {
	w := newWorld(t, "sqlite", filepath.Join(t.TempDir(), "mandat.db"))
	var job sync.WaitGroup
	defer job.Wait()
	job.Go(func() {
		for i := range 30 {
			if _, err := w.Apply(t.Context(), w.admin, api.Roster{Attributes: map[string]api.Attributes{"lead": {"score": fmt.Append(nil, i)}}}); err != nil {
				t.Error(err)
			}
		}
	})
	for i := range 30 {
		w.grow(fmt.Sprint("lead#", i))
	}
}
