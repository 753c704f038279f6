package draft

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/internal/wire/journal"
)

// A change is what a widening did at one place, and for which call.
type change struct {
	path keyPath
	item jsontext.Value // if one was added to a list
	what string
	// undoes is set if the grant's author had ruled this out.
	undoes bool
	call   string
}

func (c change) String() string {
	text := join(", for ", c.what, c.call)
	if c.undoes {
		return "UNDOES AN EXCLUSION: " + text
	}
	return text
}

// note keeps a change. A bound that moves again is still one change, from what the file had.
func (w *widener) note(c change) {
	if w.call.Line > 0 && !w.exact {
		if c.call = "the call on "; w.call.Verdict == journal.Denied {
			c.call = "the denied call on "
		}
		c.call += placeOf(w.call).String()
	}
	w.changes = slices.Clone(w.changes) // an earlier revision may hold them
	i := slices.IndexFunc(w.changes, func(old change) bool { return slices.Equal(old.path, c.path) && old.item == nil })
	if i >= 0 && c.item == nil && !c.undoes {
		w.changes[i].call = c.call
		return
	}
	w.changes = append(w.changes, c)
}

// addItem adds to a list what it lacks. cautions follow the item in its comment.
func (w *widener) addItem(path keyPath, item jsontext.Value, cautions ...string) {
	if !slices.ContainsFunc(w.operands(path), func(listed jsontext.Value) bool { return bytes.Equal(listed, item) }) {
		w.add(path, item)
		w.note(change{path: path, item: item, what: join(", ", "added "+flow(item), join(", ", cautions...))})
	}
}

// markChanges ends each changed line with a comment.
func (w *widener) markChanges() {
	if w.isJSON || w.err != nil {
		return
	}
	remarks := map[int][]string{} // by the end of the line
	for _, c := range w.changes {
		n, value := child(w.find(c.path.parent()), c.path.last())
		if n == nil {
			continue
		}
		if i := slices.IndexFunc(value.Content, func(item *yaml.Node) bool { return bytes.Equal(toJSON(item), c.item) }); i >= 0 {
			n = value.Content[i]
		}
		at := w.endOfLine(w.start(n))
		if c.undoes { // first, so that it is never cut off
			remarks[at] = slices.Insert(remarks[at], 0, c.String())
		} else {
			remarks[at] = append(remarks[at], c.String())
		}
	}
	var inline []splice
	for at, all := range remarks {
		inline = append(inline, insertion(at, "  "+comment("WIDENED: "+strings.Join(all, "; "))))
	}
	marked := w.editor
	if marked.apply(inline...); marked.err == nil && bytes.Equal(toJSON(marked.root), toJSON(w.root)) {
		w.editor = marked
		return
	}
	var head string // some line ends inside a string
	for _, c := range w.changes {
		head += comment(fmt.Sprintf("WIDENED: %s: %s", strings.Join(c.path, "."), c)) + "\n"
	}
	w.apply(insertion(0, head))
}
