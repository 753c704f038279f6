package draft

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/shell"
)

// menders has, for each keyword, the least change that lets a refused value
// pass. Where only dropping the keyword would, a mender changes nothing.
var menders = map[string]func(w *widener, path keyPath, at site, value jsontext.Value){
	"equals":         (*widener).listValue,
	"one_of":         (*widener).listValue,
	"min":            (*widener).moveBound,
	"max":            (*widener).moveBound,
	"max_length":     (*widener).lengthen,
	"prefix":         (*widener).shortenAffix,
	"suffix":         (*widener).shortenAffix,
	"path_under":     (*widener).addFolder,
	"url_under":      (*widener).addURL,
	"email_domain":   (*widener).addDomain,
	"command":        (*widener).addCommands,
	"none_of":        (*widener).liftExclusion,
	"path_not_match": (*widener).liftExclusion,
}

func (w *widener) listValue(path keyPath, at site, value jsontext.Value) {
	listed := path.parent().to("one_of")
	if at.secret || len(value) > 4*maxListedBytes || looksSecret(string(value)) || !w.fresh.passes("equals", value, value) {
		return
	}
	if path.last() == "equals" {
		if w.find(listed) != nil {
			return
		}
		w.set(path, list([]jsontext.Value{toJSON(w.find(path))}))
		w.rename(path, "one_of")
	}
	w.addItem(listed, value)
}

func (w *widener) replace(path keyPath, value jsontext.Value) {
	w.note(change{path: path, what: path.last() + " was " + flow(toJSON(w.find(path)))})
	w.set(path, value)
}

// moveBound rounds to two digits, so that rising values need few changes.
func (w *widener) moveBound(path keyPath, at site, value jsontext.Value) {
	number, ok := parseNumber(value)
	switch places := 1 - magnitude(number); {
	case !ok || at.secret:
		return
	case w.exact:
	case path.last() == "min":
		number = number.RoundFloor(places)
	default:
		number = number.RoundCeil(places)
	}
	w.replace(path, jsontext.Value(number.String()))
}

func (w *widener) lengthen(path keyPath, _ site, value jsontext.Value) {
	n := 0
	if value.Kind() == '"' {
		n = utf8.RuneCountInString(unquote(value))
	} else if value.Kind() == '[' {
		for range children(value) {
			n++
		}
	}
	if n > 0 {
		w.moveBound(path, site{}, encode(n))
	}
}

func (w *widener) shortenAffix(path keyPath, _ site, value jsontext.Value) {
	affix, text := []rune(resolve(w.find(path)).Value), unquote(value)
	for path.last() == "prefix" && !strings.HasPrefix(text, string(affix)) {
		affix = affix[:len(affix)-1]
	}
	for path.last() == "suffix" && !strings.HasSuffix(text, string(affix)) {
		affix = affix[1:]
	}
	// Less than half of it is no limit that its author would know again.
	if value.Kind() == '"' && 2*len(string(affix)) >= len(resolve(w.find(path)).Value) {
		w.replace(path, encode(string(affix)))
	}
}

func (w *widener) addFolder(path keyPath, at site, value jsontext.Value) {
	if dir, ok := w.folderFor(path, at, value); ok {
		w.addItem(path, encode(dir.String()))
	}
}

// folderFor returns what the list at path needs for a value.
func (w *widener) folderFor(path keyPath, at site, value jsontext.Value) (folder, bool) {
	f := newFolders(at)
	dir, ok := f.folderOf(w.fresh.judge, unquote(value), value)
	// A file's folder must not swallow the narrower ones that the author chose.
	for _, listed := range w.operands(path) {
		if narrower, _ := splitPath(unquote(listed)); dir.covers(narrower) {
			dir, _ = splitPath(unquote(value))
			dir = dir.cutAt(isUnwritable)
			break
		}
	}
	return f.withoutID(dir), ok
}

// addURL adds a new host as a whole. At a host that is listed with a path, it adds a path.
func (w *widener) addURL(path keyPath, _ site, value jsontext.Value) {
	page, whole, ok := splitURL(w.fresh.judge, unquote(value), value)
	listed := slices.ContainsFunc(w.operands(path), func(base jsontext.Value) bool {
		return strings.HasPrefix(lowerASCII(unquote(base)), page.volume+"/")
	})
	switch {
	case !ok:
		return
	case !listed && !w.exact:
		page = page.cut(0)
	case whole && len(page.segments) > 1:
		page = page.cut(len(page.segments) - 1)
	}
	w.addItem(path, encode(page.url()))
}

func (w *widener) addDomain(path keyPath, _ site, value jsontext.Value) {
	if domain, ok := domainOf(w.fresh.judge, unquote(value), value); ok {
		w.addItem(path, encode(domain), caution(publicDomain().MatchString(domain), "anyone can get an address there"))
	}
}

func caution(applies bool, text string) string { return when(applies, "which is "+flag+": "+text) }

// liftExclusion takes out the first operand that refuses the value.
func (w *widener) liftExclusion(path keyPath, _ site, value jsontext.Value) {
	if i := w.exclusionOf(path, value); i >= 0 {
		w.note(change{path: path, what: "took " + flow(w.operands(path)[i]) + " out of " + path.last(), undoes: true})
		w.remove(path, i)
	}
}

// exclusionOf returns the index of the first operand that refuses the value, or -1.
func (w *widener) exclusionOf(path keyPath, value jsontext.Value) int {
	if path.last() == "path_not_match" && !w.passesBeside(path, encode("no such name"), value) {
		return -1 // no glob is the cause
	}
	return slices.IndexFunc(w.operands(path), func(operand jsontext.Value) bool {
		return operand.Kind() == value.Kind() && !w.passesBeside(path, list([]jsontext.Value{operand}), value)
	})
}

// A writtenCommand is an operand of command, in its long form.
type writtenCommand struct {
	Run   string         `json:"run"`
	Not   jsontext.Value `json:"not,omitzero"`
	Stdin bool           `json:"stdin,omitzero"`
}

// addCommands lists the first command of a line that does not pass.
func (w *widener) addCommands(path keyPath, _ site, value jsontext.Value) {
	commands, _ := shell.Parse(unquote(value)) // none, if the line is not plain
	for _, c := range commands {
		plain, before := start{Words: c.Words}.String(), w.text
		if !c.Stdin && w.holds(path, encode(plain)) || w.mendListed(path, c) {
			if w.text != before {
				return
			}
			continue
		}
		used, ok := startsFor(nil, plain)
		if !ok {
			return
		}
		s := start{Words: used[0].Words, Stdin: c.Stdin}
		w.addItem(path, s.operand(), caution(s.isUnbounded(), "arguments can make it do nearly anything"))
		for _, operand := range w.operands(path) {
			if listed, words := readCommand(operand); listed.Not != nil && s.covers(shell.Command{Words: words}) {
				w.note(change{path: path, what: s.String() + " covers " + listed.Run + " without its not", undoes: true})
			}
		}
		return
	}
}

func readCommand(operand jsontext.Value) (c writtenCommand, words []string) {
	if json.Unmarshal(operand, &c) != nil {
		c.Run = unquote(operand)
	}
	words, _ = shell.Words(c.Run) // the grant is valid
	return c, words
}

// mendListed changes the operand that c starts with, and reports whether there is one.
func (w *widener) mendListed(path keyPath, c shell.Command) bool {
	line := encode(start{Words: c.Words}.String())
	for i, operand := range w.operands(path) {
		listed, words := readCommand(operand)
		if !(start{Words: words, Stdin: true}).covers(c) {
			continue
		}
		at := path
		if len(resolve(w.find(path)).Content) > 0 && w.find(path.to("run")) == nil {
			at = path.to(strconv.Itoa(i))
		}
		for j, glob := range w.operands(at.to("not")) {
			if !w.fresh.passes("command", []writtenCommand{{Run: listed.Run, Not: glob}}, line) {
				w.remove(at.to("not"), j)
				w.note(change{path: at.to("not"), what: "took " + flow(glob) + " out of not", undoes: true})
				return true
			}
		}
		if c.Stdin && !listed.Stdin {
			listed.Stdin = true
			w.set(at, encode(listed))
			w.note(change{path: at, what: "now takes a here-document"})
		}
		return true
	}
	return false
}
