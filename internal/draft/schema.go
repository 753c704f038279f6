package draft

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/wording"
)

const (
	summaryRunes   = 80
	maxSchemaNotes = 20
)

// ErrTooLarge says that no grant has room for all the tools, however little it says of each.
var ErrTooLarge = errors.New("no grant has room for all these tools")

// A Listing is a tool as its verifier will see it.
type Listing struct {
	// Name has no "VERIFIER/".
	Name, Description string
	Tier              grant.Tier
	Scope             []string
	// Schema is an MCP tool's input schema.
	Schema jsontext.Value
	// Operations are those of an HTTP API that reach this tool.
	Operations []Operation
}

// A Catalog is what a server says of its tools. None of it is trusted.
type Catalog struct {
	// Source and Notes are as in a [Draft].
	Source string
	Notes  []string
	Tools  []Listing
	// Document is what the schemas of operations refer into.
	Document jsontext.Value
}

// CanNameVerifier reports whether a tool's id can start with this name.
func CanNameVerifier(name string) bool {
	return !strings.Contains(name, "/") && canName("tools", name+"/tool")
}

// FromSchemas drafts a grant for a verifier's tools up to a tier, or with zero
// for all. It admits what their schemas allow, but for unnamed arguments.
func FromSchemas(verifier string, c Catalog, highest grant.Tier) (Draft, error) {
	d := Draft{Source: c.Source, Notes: slices.Clone(c.Notes), TierWhy: "the highest of these tools"}
	tools, err := d.choose(verifier, c.Tools, cmp.Or(highest, grant.Critical))
	if err != nil {
		return Draft{}, err
	}
	var reader schemaReader
	reader.open(c.Document)
	ways := make([][]way, len(tools))
	for i, tool := range tools {
		if ways[i] = reader.ways(tool); reader.err() != nil {
			return Draft{}, reader.err()
		}
	}
	// What lies deepest is given up first.
	for levels := maxDepth; levels >= 0; levels-- {
		attempt, r := d, ruler{levels: levels}
		if levels < maxDepth {
			attempt.Notes = append(slices.Clip(d.Notes), fmt.Sprintf(
				"A grant has no room for every field, so objects are limited only %s deep. A draft of fewer tools (--tier, or routes in --tools) goes deeper.", wording.Count(levels, "level")))
		}
		for i, tool := range tools {
			attempt.Tools = append(attempt.Tools, r.entry(verifier, tool, ways[i]))
		}
		if r.rules > maxRules {
			err = fmt.Errorf("there are over %d arguments", maxRules)
			continue
		}
		if _, err = attempt.YAML(); err == nil {
			return attempt, nil
		}
	}
	return Draft{}, fmt.Errorf("%w: %w", ErrTooLarge, err)
}

// choose returns the tools that d can and should hold, and gives d their tier and scopes.
func (d *Draft) choose(verifier string, listed []Listing, highest grant.Tier) (chosen []Listing, err error) {
	times, above := map[string]int{}, 0
	for _, tool := range listed {
		times[tool.Name]++
	}
	for _, tool := range listed {
		switch shown := terminal.Shorten(tool.Name, summaryRunes); {
		case !canName("tools", verifier+"/"+tool.Name):
			d.Notes = append(d.Notes, fmt.Sprintf("Left out %q: a grant cannot name it.", shown))
		case times[tool.Name] > 1:
			d.Notes = append(d.Notes, fmt.Sprintf("Left out %q: the server lists it more than once.", shown))
		case tool.Tier > highest:
			above++
		default:
			chosen, d.Tier, d.Scope = append(chosen, tool), max(d.Tier, tool.Tier), append(d.Scope, tool.Scope...)
		}
	}
	if above > 0 {
		d.Notes = append(d.Notes, fmt.Sprintf("Left out %s above the tier %s.", wording.Count(above, "tool"), highest))
	}
	d.Scope, d.Notes = distinct(d.Scope), distinct(d.Notes)
	if len(d.Notes) > maxSchemaNotes {
		d.Notes = append(d.Notes[:maxSchemaNotes], fmt.Sprintf("And %d more such notes.", len(d.Notes)-maxSchemaNotes))
	}
	switch {
	case len(chosen) == 0 && above > 0:
		return nil, fmt.Errorf("every tool is above the tier %s; one that states no tier counts as critical, unless --tools says otherwise", highest)
	case len(chosen) == 0:
		return nil, errors.New(strings.Join(append([]string{"found no tool to grant."}, d.Notes...), " "))
	}
	return chosen, nil
}

// A way is one set of arguments with which a tool can be called.
type way struct {
	about subject
	args  func(*ruler) Object
}

func (r *schemaReader) ways(tool Listing) (ways []way) {
	for _, op := range tool.Operations {
		ways = append(ways, r.requests(op)...)
	}
	if ways != nil {
		return ways
	}
	args := unreadDomain("the server gives no schema")
	if tool.Schema.Kind() == '{' {
		r.open(tool.Schema)
		args = r.follow("#")
	}
	return []way{{subjectOf(tool.Name, tool.Description), func(r *ruler) Object { return r.object(args, 0) }}}
}

// entry gives each of several ways a case.
func (r *ruler) entry(verifier string, tool Listing, ways []way) Tool {
	t := Tool{ID: verifier + "/" + tool.Name, Why: join(": ", tool.Tier.String(), Summary(tool.Description))}
	written := map[string]bool{}
	for _, way := range ways {
		r.tool = way.about
		args, w := way.args(r), writer{terse: true}
		if w.object("", "args", args); !written[string(w.text)] {
			written[string(w.text)], t.Cases = true, append(t.Cases, args)
		}
	}
	if len(t.Cases) == 1 {
		t.Args, t.Cases = t.Cases[0], nil
	}
	t.Args = namesIn(t.Cases, t.Args)
	return t
}

// namesIn adds the arguments of cases to a tool's own, which a call must pass as well.
func namesIn(cases []Object, own Object) Object {
	var names []string
	required := map[string]int{}
	for _, c := range cases {
		for _, m := range c.Members {
			if names = append(names, m.Name); !m.Optional {
				required[m.Name]++
			}
		}
	}
	for _, name := range distinct(names) {
		own.Members = append(own.Members, Member{Name: name, Optional: required[name] < len(cases), Rule: Rule{Why: "see cases"}})
	}
	return own
}

// Summary returns the start of a description.
func Summary(description string) string {
	sentence, _, _ := strings.Cut(strings.Join(strings.Fields(description), " "), ". ")
	return terminal.Shorten(sentence, summaryRunes)
}
