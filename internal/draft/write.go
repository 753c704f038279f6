package draft

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/terminal"
)

const (
	// header starts every draft, and is how one is known later.
	header = "Drafted by mandat from "
	// flag starts the comment on whatever a draft leaves open.
	flag = "OPEN"

	listWidth    = 100 // a longer list gets a line for each item
	commentRunes = 400
)

// YAML returns the draft's text, which it has read back as a lead's grant.
func (d Draft) YAML() ([]byte, error) {
	text := d.write(false)
	_, err := Ceiling(text)
	if err != nil { // a grant's size counts its comments
		d.Notes = append(slices.Clip(d.Notes), "The reasons are left out, since a grant's file has no room for them.")
		text = d.write(true)
		_, err = Ceiling(text)
	}
	if err != nil {
		return nil, fmt.Errorf("the draft is not a valid grant: %w", err)
	}
	return text, nil
}

type writer struct {
	text  []byte
	terse bool // only flags, and no reasons
}

func (d Draft) write(terse bool) []byte {
	w := writer{terse: terse}
	w.line("", "", header+d.Source+".")
	w.line("", "", "Read it before you apply it. Unnamed tools and arguments are refused; "+flag+" marks what still needs a limit.")
	for _, note := range d.Notes {
		w.line("", "", note)
	}
	if d.Tier != 0 {
		w.line("", "tier: "+d.Tier.String(), d.TierWhy)
	}
	if len(d.Scope) > 0 {
		w.limit("", limit("scope", d.Scope, "what the tools need"))
	}
	if len(d.Tools) > 0 {
		w.line("", "tools:", "")
	}
	for _, tool := range d.Tools {
		w.tool("  ", tool)
	}
	return w.text
}

// line writes YAML, a comment, or both.
func (w *writer) line(indent, yaml, remark string) {
	if remark != "" {
		yaml = strings.TrimLeft(yaml+"  "+comment(remark), " ")
	}
	w.text = fmt.Appendf(w.text, "%s%s\n", indent, yaml)
}

// comment keeps text on one line, whatever it holds.
func comment(text string) string {
	return "# " + terminal.Line(terminal.Shorten(strings.Join(strings.Fields(text), " "), commentRunes))
}

func (w *writer) reason(why string) string {
	if w.terse {
		return ""
	}
	return why
}

func (w *writer) tool(indent string, t Tool) {
	w.line(indent, scalar(t.ID)+":", w.reason(t.Why))
	w.object(indent+"  ", "args", t.Args)
	if len(t.Cases) > 0 {
		w.line(indent+"  ", "cases:", w.reason("one must hold"))
	}
	for _, c := range t.Cases {
		dash := len(w.text) + len(indent) + 4
		w.object(indent+"      ", "args", c)
		w.text[dash] = '-'
	}
}

// object writes "args" or "fields".
func (w *writer) object(indent, key string, o Object) {
	switch {
	case len(o.Members) > 0:
		w.line(indent, key+":", "")
	case o.Others == "":
		w.line(indent, key+": {}", w.reason("none"))
	}
	for _, m := range o.Members {
		w.member(indent+"  ", m)
	}
	if o.Others != "" {
		w.line(indent, "other_"+key+": allow", flag+": "+o.Others)
	} else if o.partial {
		w.line(indent, "other_"+key+": allow", w.reason("as limited above"))
	}
}

func (w *writer) member(indent string, m Member) {
	var marks []string
	if m.Optional {
		marks = append(marks, "optional: true")
	}
	if m.Nullable { // also without a limit, so that adding one does not refuse the null
		marks = append(marks, "nullable: true")
	}
	isList := func(l Limit) bool { return l.Value.Kind() == '[' }
	if (len(m.Limits) <= 1 || !slices.ContainsFunc(m.Limits, isList) || w.terse) && m.Each == nil && m.Fields == nil {
		var parts []string
		remark := w.remark(m.Rule)
		for _, l := range m.Limits {
			parts, remark = append(parts, l.Keyword+": "+flow(l.Value)), join("; ", remark, w.reason(l.Why))
		}
		yaml := scalar(m.Name) + ": {" + strings.Join(append(parts, marks...), ", ") + "}"
		if len(m.Limits) == 0 || len(indent+yaml) <= listWidth || w.terse {
			w.line(indent, yaml, remark)
			return
		}
	}
	w.line(indent, scalar(m.Name)+":", w.remark(m.Rule))
	indent += "  "
	for _, mark := range marks {
		w.line(indent, mark, "")
	}
	for _, l := range m.Limits {
		w.limit(indent, l)
	}
	if m.Each != nil {
		w.member(indent, Member{Name: "each", Rule: *m.Each})
	}
	if m.Fields != nil {
		w.object(indent, "fields", *m.Fields)
	}
}

func (w *writer) remark(r Rule) string {
	if r.Open == Unknown {
		return w.reason(r.Why)
	}
	return fmt.Sprintf("%s %s: %s", flag, r.Open, join("; ", w.reason(r.Why), advice[r.Open]))
}

func (w *writer) limit(indent string, l Limit) {
	yaml := l.Keyword + ": " + flow(l.Value)
	if len(indent+yaml) <= listWidth || l.Value.Kind() != '[' || w.terse {
		w.line(indent, yaml, w.reason(l.Why))
		return
	}
	w.line(indent, l.Keyword+":", l.Why)
	for _, item := range children(l.Value) {
		w.line(indent, "  - "+flow(item), "")
	}
}

func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

var (
	plainScalar = lazy.Regexp(`^\.?[A-Za-z/_][\w./-]*( [\w./-]+)*$`)
	yamlWord    = lazy.Regexp(`(?i)^(null|true|false|yes|no|on|off|y|n|\.inf|\.nan|\.?_.*)$|^/.* `)
)

// scalar writes a string that every YAML reader takes for that string. Go's
// escapes are all YAML's too.
func scalar(text string) string {
	if plainScalar().MatchString(text) && !yamlWord().MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}

// flow writes JSON as YAML on one line.
func flow(value jsontext.Value) string {
	var parts []string
	switch value.Kind() {
	case '"':
		return scalar(unquote(value))
	case '[':
		for _, item := range children(value) {
			parts = append(parts, flow(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case '{':
		for name, item := range children(value) {
			parts = append(parts, scalar(name)+": "+flow(item))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return strings.TrimSpace(string(value))
}

func when(applies bool, text string) string {
	if !applies {
		return ""
	}
	return text
}
