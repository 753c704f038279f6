// Package draft writes grants for a person to review: from a journal's calls,
// from schemas, or as changes to a grant that exists. It never applies one.
//
// A source builds a [Draft], in which each limit has its reason and whatever
// stays open has a flag. [Draft.YAML] writes it, and package grant judges it.
//
// The files, by the starts of their names, in the order in which they build on each other:
//
//	write, names, secrets  a draft's text; what an argument's name says of it; what no draft may hold
//	calls                  [FromCalls] sums up the values at each place, and generalises them
//	schema                 [FromSchemas] reads what JSON Schemas allow
//	file                   edits that leave the rest of a grant's file as it is, and [Merge]
//	widen                  [Widen] asks the grant why it denies a call, and edits that rule
//	allow                  [Allow] does so for a coding agent's kind of call, and lifts no guard
package draft

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
)

// A Draft is a grant with its reasons. Its texts may come from anyone: the
// writer quotes and escapes them. It keeps the order that it is given.
type Draft struct {
	// Source ends the sentence "Drafted by mandat from".
	Source string
	// Notes say what was left out, or cannot pass. They head the file.
	Notes   []string
	Tier    grant.Tier
	TierWhy string
	Scope   []string
	Tools   []Tool
}

// A Tool is one entry of a draft.
type Tool struct {
	ID, Why string
	Args    Object
	// Cases, if any, are further limits of which one must hold.
	Cases []Object
}

// An Object is a tool's arguments, or a value's fields. Its zero value admits none.
type Object struct {
	Members []Member
	// Others, if set, lets unnamed members pass, and says why.
	Others string

	partial bool // it is part of a case, and the tool's own arguments close it
}

// A Member is one argument or field.
type Member struct {
	Name     string
	Optional bool
	Rule
}

// A Rule limits one value. Its zero value admits any.
type Rule struct {
	Limits   []Limit
	Nullable bool
	Each     *Rule
	Fields   *Object
	// Why is a remark on the value, such as why it needs no limit.
	Why string
	// Open flags a value of this kind that has no limit and should get one. The
	// writer adds what to do about it.
	Open Kind

	// forms are rules of which one must hold, until branch makes cases of them.
	forms []Rule
	// refused are calls that were drawn on and cannot pass. cause continues the value's name.
	refused lines
	cause   string
}

// A Limit is a keyword, its operand or list of them, and the reason for it.
type Limit struct {
	Keyword string
	Value   jsontext.Value
	Why     string
}

// limit takes strings, integers, JSON values, and lists of those.
func limit(keyword string, value any, why string, args ...any) Limit {
	return Limit{Keyword: keyword, Value: encode(value), Why: fmt.Sprintf(why, args...)}
}

func (r Rule) isLimited() bool { return len(r.Limits) > 0 || r.Each != nil || r.Fields != nil }

// Flags counts the values and objects that d leaves open.
func (d Draft) Flags() (n int) {
	for _, tool := range d.Tools {
		for _, args := range append([]Object{tool.Args}, tool.Cases...) {
			Rule{Fields: &args}.visit(tool.ID, func(_ string, r Rule) {
				if r.Open != Unknown || r.Fields != nil && r.Fields.Others != "" {
					n++
				}
			})
		}
	}
	return n
}

// visit calls f for r and for each rule inside it, with a name such as "mail/send: to".
func (r Rule) visit(name string, f func(string, Rule)) {
	f(name, r)
	for _, form := range r.forms {
		form.visit(name, f)
	}
	if r.Each != nil {
		r.Each.visit(name, f)
	}
	if r.Fields == nil {
		return
	}
	separator := "."
	if !strings.Contains(name, ": ") {
		separator = ": "
	}
	for _, m := range r.Fields.Members {
		m.visit(name+separator+m.Name, f)
	}
}

// Ceiling reads a grant's text as a lead's.
func Ceiling(text []byte) (grant.Grant, error) {
	request, err := grant.Parse(text)
	if err != nil {
		return grant.Grant{}, err
	}
	return request.Ceiling()
}
