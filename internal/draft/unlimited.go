package draft

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/text/textfile"
)

var (
	drafted  = lazy.Regexp(`(?m)^# ` + header)
	openKind = lazy.Regexp(`# ` + flag + ` (` + string(Path) + `|` + string(URL) + `):`)
	// Keywords that say where a path or a URL may lead.
	confining = []string{"path_under", "url_under", "equals", "one_of", "prefix", "absent", "fields", "min", "max", "email_domain"}
)

// Unlimited returns the paths and URLs that have no limit in a drafted grant. It
// knows them by their flag or their name, and returns none for another grant.
func Unlimited(grantText []byte) (warnings []grant.Warning) {
	text, err := textfile.Decode(grantText)
	if err != nil || !drafted().Match(text) {
		return nil
	}
	if _, err := grant.Parse(text); err != nil {
		return nil
	}
	d, err := parseDocument(string(text))
	if err != nil {
		return nil
	}
	tools := resolve(d.find(keyPath{"tools"}))
	if tools == nil || tools.Kind != yaml.MappingNode {
		return nil
	}
	for tool := range slices.Chunk(tools.Content, 2) {
		path := keyPath{"tools", resolve(tool[0]).Value}
		warnings = append(warnings, d.unlimited(path, keyPath{"args"})...)
		for i := 0; d.find(path.to("cases", strconv.Itoa(i))) != nil; i++ {
			warnings = append(warnings, d.unlimited(path.to("cases", strconv.Itoa(i)), keyPath{"args"})...)
		}
	}
	return warnings
}

// unlimited looks at the members of a tool's or a case's args, or of fields below them.
func (d document) unlimited(tool, members keyPath) (warnings []grant.Warning) {
	n := resolve(d.find(tool.to(members...)))
	if n == nil {
		return nil
	}
	for entry := range slices.Chunk(n.Content, 2) {
		name := resolve(entry[0]).Value
		rule, kind := members.to(name), kindOfName(name)
		at := d.start(entry[0])
		if flagged := openKind().FindStringSubmatch(d.text[at:d.endOfLine(at)]); flagged != nil {
			kind = Kind(flagged[1])
		}
		for d.find(tool.to(rule...).to("each")) != nil {
			rule = rule.to("each")
		}
		warnings = append(warnings, d.unlimited(tool, rule.to("fields"))...)
		toldOnce := len(tool) > 2 && d.find(tool[:2].to(rule...)) != nil // for the case's tool, which names it too
		if (kind == Path || kind == URL) && !toldOnce && !d.confines(tool.to(rule...)) && !d.casesConfine(tool, rule) {
			warnings = append(warnings, grant.Warning{
				Field:   terminal.Line(strings.Join(tool.to(rule...), ".")),
				Message: "this " + string(kind) + " has no limit",
				Hint:    advice[kind] + "; or, if that is meant, remove the draft's first comment",
			})
		}
	}
	return warnings
}

func (d document) confines(rule keyPath) bool {
	if n := d.find(rule.to("max_length")); n != nil && n.Value == "0" {
		return true
	}
	if d.find(rule.to("each")) != nil {
		return d.confines(rule.to("each"))
	}
	return slices.ContainsFunc(confining, func(keyword string) bool { return d.find(rule.to(keyword)) != nil })
}

func (d document) casesConfine(tool, rule keyPath) bool {
	cases := resolve(d.find(tool.to("cases")))
	if cases == nil {
		return false
	}
	for i := range cases.Content {
		if !d.confines(tool.to("cases", strconv.Itoa(i)).to(rule...)) {
			return false
		}
	}
	return true
}
