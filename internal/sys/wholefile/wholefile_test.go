package wholefile_test

import (
	"os"
	"testing"

	"github.com/mandat/mandat/internal/sys/wholefile"
)

func TestRewriteLeavesExactlyTheText(t *testing.T) {
	t.Chdir(t.TempDir())
	const relative = "folder/file"
	for _, text := range []string{"", "long", "lo", "lo", "", "longer"} {
		err := wholefile.Rewrite(relative, text)
		if got, unread := os.ReadFile(relative); err != nil || unread != nil || string(got) != text {
			t.Errorf("wrote %q, and read %q: %v, %v", text, got, err, unread)
		}
	}
}
