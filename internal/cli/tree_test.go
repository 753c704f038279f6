package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
)

func TestLargeTreeStaysShort(t *testing.T) {
	for _, fanOut := range [][]int{{10_000}, {100, 100}, {10, 10, 10, 10}} {
		var all []api.Delegation
		var grow func(parent string, fanOut []int)
		grow = func(parent string, fanOut []int) {
			id := fmt.Sprint("dlg_", len(all))
			all = append(all, api.Delegation{ID: id, Parent: parent, Name: "n", State: api.Live, Ends: time.Now()})
			for i := 0; len(fanOut) > 0 && i < fanOut[0]; i++ {
				grow(id, fanOut[1:])
			}
		}
		grow("", fanOut)

		var short, full strings.Builder
		(&app{stdout: &short}).printTree(all, false)
		(&app{stdout: &full}).printTree(all, true)
		if lines := strings.Count(short.String(), "\n"); lines < 100 || lines > 2*maxTreeRows {
			t.Errorf("fan-out %v: %d lines", fanOut, lines)
		}
		if want := fmt.Sprintf("\n%d live;", len(all)); !strings.Contains(short.String(), want) {
			t.Errorf("fan-out %v: the total %q is missing", fanOut, want)
		}
		if rows := strings.Count(full.String(), "dlg_"); rows != len(all) {
			t.Errorf("fan-out %v: --full shows %d of %d", fanOut, rows, len(all))
		}
	}
}

func TestOthersTextCannotActOnTheTerminal(t *testing.T) {
	const hostile = "a\x1b[2J\u009b\u202e\tb\nc"
	all := []api.Delegation{{ID: "dlg_1", Name: hostile, Intent: hostile, Subject: hostile, Grant: []byte(`{"scope":["\u202e"]}`)}}
	var out strings.Builder
	a := &app{stdout: &out, stderr: &out}
	a.printTree(all, true)
	a.printInspection(api.Inspection{Chain: all})
	a.printStop(api.Stop{Name: hostile, Halted: []api.Halt{{Name: hostile}}})
	a.warnAbout(api.Stop{LiveParents: []api.Halt{{Name: hostile}}})
	a.printChange(api.Change{Before: &api.Enrolment{Kind: hostile}}, true)
	if err := a.printJSON(all); err != nil {
		t.Fatal(err)
	}
	if text := out.String(); strings.ContainsAny(text, "\x1b\u009b\u202e\t") || strings.Contains(text, "b\nc") || !strings.Contains(text, `a\x1b[2J`) {
		t.Errorf("printed %q", text)
	}
}
