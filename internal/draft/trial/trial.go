// Package trial tries calls against grants' files, offline, and names the line that denies each.
package trial

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/text/hint"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/wording"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

// maxShown is how many characters of a line a rule shows.
const maxShown = 200

// ErrNoAudience says that a grant does not reach a tool's verifier.
var ErrNoAudience = errors.New("is not an audience of the grant")

// A File is a grant with the text that it was written as.
type File struct {
	Path  string // empty if no file has this text
	Text  []byte
	Grant grant.Grant
}

// Files are a lead's ceiling, and then what each child in turn gets.
type Files []File

// With adds a file: the first is a ceiling, and each later one narrows the one before.
func (files Files) With(path string, text []byte) (Files, error) {
	f := File{Path: path, Text: text}
	request, err := grant.Parse(text)
	switch {
	case err != nil:
	case len(files) == 0:
		f.Grant, err = request.Ceiling()
	default:
		f.Grant, err = files.Last().Narrow(request)
	}
	return append(files, f), err
}

// Last returns what the last child gets.
func (files Files) Last() grant.Grant { return files[len(files)-1].Grant }

// A Rule is a place in a grant.
type Rule struct {
	Pointer jsontext.Pointer `json:"pointer"`
	File    string           `json:"file,omitzero"`
	Line    int              `json:"line,omitzero"`
	Text    string           `json:"text,omitzero"`
}

// RuleAt returns the line that a pointer leads to.
func (f File) RuleAt(pointer jsontext.Pointer) Rule {
	r := Rule{Pointer: pointer, File: f.Path}
	r.Line, r.Text = yamlfile.Line(f.Text, pointer)
	if r.Text = terminal.Shorten(r.Text, maxShown); f.Path == "" {
		r.Line = 0
	}
	return r
}

func (r Rule) String() string {
	switch {
	case r.Line > 0:
		return fmt.Sprintf("%s:%d: %s", r.File, r.Line, r.Text)
	case r.File != "":
		return fmt.Sprintf("%s has no %s", r.File, r.Pointer)
	}
	return cmp.Or(r.Text, string(r.Pointer))
}

// A Denial is a grant's no to one call.
type Denial struct {
	Reason   string `json:"reason"`
	Message  string `json:"message"`
	Hint     string `json:"hint,omitzero"`
	Argument string `json:"argument,omitzero"`
	Keyword  string `json:"keyword,omitzero"`
	Rule     Rule   `json:"rule,omitzero"`
}

// DenialOf takes an error from [Try]. The rule has only its pointer.
func DenialOf(err error) Denial {
	e, ok := errors.AsType[*grant.Error](err)
	if !ok {
		return Denial{Reason: "tool", Message: err.Error(), Hint: hint.Of(err), Rule: Rule{Pointer: "/audience"}}
	}
	section := map[string]string{"scope": "/scope", "tier": "/tier"}[e.Field]
	return Denial{e.Field, e.Message, e.Hint, e.Argument, e.Keyword, Rule{Pointer: jsontext.Pointer(cmp.Or(e.Rule, section, "/tools"))}}
}

// Blame returns the rule in the first of the files that denies a call.
func (files Files) Blame(call grant.Call) Rule {
	for _, f := range files {
		if _, err := Try(f.Grant, call); err != nil {
			return f.RuleAt(DenialOf(err).Rule.Pointer)
		}
	}
	return Rule{}
}

// Try judges a call as far as a grant alone can.
func Try(g grant.Grant, call grant.Call) (grant.Demand, error) {
	demand, err := g.Demand(call)
	if err != nil {
		return 0, err
	}
	// Only the authority knows which verifier a URL stands for.
	verifier, _, _ := strings.Cut(call.Tool, "/")
	reaches := func(audience string) bool { return audience == verifier || strings.Contains(audience, "://") }
	if call.Tool != "" && !slices.ContainsFunc(g.Audience(), reaches) {
		return 0, hint.With(fmt.Errorf("the verifier %q %w", verifier, ErrNoAudience), "add it to the grant's audience")
	}
	return demand, nil
}

// DescribeDemand words what a call needs of people.
func DescribeDemand(d grant.Demand, approvers grant.Approvers) string {
	if d == grant.Confirm {
		return "a confirmation at the host, or else 1 approval"
	}
	return wording.Demand(d, approvers)
}
