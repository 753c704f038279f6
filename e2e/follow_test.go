package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/event"
)

func TestFollowingOutlastsARestartAndTellsOfARestore(t *testing.T) {
	t.Parallel()
	a, backup := e2etest.Serve(t), filepath.Join(t.TempDir(), "backup")
	a.AddVerifier("files", "https://files.example")
	follower := testenv.Start(t, e2etest.Command(t, "audit", "list", "--follow", "--since", "1h", "--kind", "enrolment", "--json", "--as", a.Operator))
	var leads, cursors []string
	enrol := func(names ...string) {
		t.Helper()
		want := slices.Concat(leads, names)
		for _, name := range names {
			a.AddLead(name, "tools: [files/*]")
		}
		testenv.Eventually(t, "exactly "+strings.Join(want, " "), func() bool {
			leads, cursors = nil, nil
			for line := range strings.Lines(follower.Stdout()) {
				if e := new(event.Entry); json.Unmarshal([]byte(line), e) == nil && e.Agent != "" {
					leads, cursors = append(leads, e.Event.Enrolment.Name), append(cursors, e.Cursor)
				}
			}
			return slices.Equal(leads, want)
		})
	}
	enrol("first")
	a.Kill()
	a.Start()
	enrol("second")
	a.Run("backup", backup, "--data", a.Dir)
	enrol("lost-1", "lost-2")

	a.Kill()
	restored := []string{"--secret-file", filepath.Join(a.Dir, "secret"), "--data", t.TempDir()}
	a.Run(append([]string{"restore", backup}, restored...)...)
	serveAt(t, a.Addr, append(restored, "--url", a.URL)...)
	enrol("third")
	if got := follower.Output(); strings.Count(got, "the records were restored") != 1 || !strings.Contains(got, "the last 2 before the cursor") {
		t.Errorf("of the restore it said: %s", got)
	}
	for cursor, lost := range map[string]int64{cursors[1]: 0, cursors[2]: 1} {
		var page event.Page
		if err := json.Unmarshal([]byte(a.Run("audit", "list", "--cursor", cursor, "--kind", "enrolment", "--json")), &page); err != nil ||
			page.Restored == nil || page.Restored.Lost != lost || len(page.Entries) != 1 || page.Entries[0].Event.Enrolment.Name != "third" {
			t.Errorf("after %s: %+v, %v", cursor, page, err)
		}
	}
	wantText(t, a.Run("audit", "show", "3"), "entry 3")
	wantText(t, exits(t, 3, "", "audit", "list", "--cursor", "cur_2_9999999999999_0011223344556677", "--as", a.Operator), "no longer has the entry")
}
