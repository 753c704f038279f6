package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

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

func TestACursorFileOutlastsAKillOfEitherSide(t *testing.T) {
	t.Parallel()
	a, dir := e2etest.Serve(t), t.TempDir()
	out, cursor := filepath.Join(dir, "record.jsonl"), filepath.Join(dir, "cursor")
	follow := func(flags ...string) *testenv.Process {
		file := sure(os.OpenFile(out, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))
		defer file.Close()
		cmd := e2etest.Command(t, append([]string{"audit", "list", "--json", "--proofs", "--cursor-file", cursor, "--as", a.Operator}, flags...)...)
		cmd.Stdout = file
		return testenv.Start(t, cmd)
	}
	gateway := a.Gateway("api", "--http", idleUpstream(t))
	lead := a.Lead("lead", "{tools: [api/GET], budget: {calls: 1}}")
	work := func() {
		for range 30 {
			subAgent(t, lead, "")
			e2etest.Outcome(lead, gateway.URL)
		}
	}
	work()
	follower := follow("--follow")
	work()
	testenv.Eventually(t, "a cursor", func() bool { _, err := os.Stat(cursor); return err == nil })
	follower.Kill()
	work()
	a.Kill()
	if runtime.GOOS == "linux" {
		rewrite(t, out, string(sure(os.ReadFile(out)))+`{"index":`)
	}
	rewrite(t, cursor, "\uFEFF "+strings.TrimSpace(string(sure(os.ReadFile(cursor))))+"\r\n")
	kept := string(sure(os.ReadFile(cursor)))
	follower = follow("--follow", "--since", "1ms")
	testenv.Eventually(t, "it to wait", func() bool { return strings.Contains(follower.Output(), "waiting") })
	a.Start()
	testenv.Eventually(t, "it to go on", func() bool { return string(sure(os.ReadFile(cursor))) != kept })
	follower.Kill()
	work()
	export := a.Run("audit", "export")
	must(t, follow().Wait())

	var events []string
	for text := range strings.Lines(string(sure(os.ReadFile(out)))) {
		var e struct {
			Index int            `json:"index"`
			Event jsontext.Value `json:"event"`
		}
		if json.Unmarshal([]byte(text), &e) != nil { // half a line must not take an entry with it
			continue
		} else if e.Index > len(events) || e.Event == nil {
			t.Fatalf("after %d entries comes %s", len(events), text)
		}
		events = append(events[:e.Index], string(e.Event))
	}
	for text := range strings.Lines(export) {
		var line event.Line
		if must(t, json.Unmarshal([]byte(text), &line)); line.Entry != nil && events[*line.Index] != string(line.Entry) {
			t.Fatalf("the export has %s, and the stream %s", line.Entry, events[*line.Index])
		}
	}
	rewrite(t, cursor, "a password")
	if failed := follow(); failed.Wait() == nil || !strings.Contains(failed.Output(), "holds no cursor") {
		t.Errorf("with a wrong file: %s", failed.Output())
	}
}
