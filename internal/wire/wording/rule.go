package wording

import (
	"cmp"
	"maps"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/lazy"
)

// plain has the keywords whose operand, or list of operands, follows a phrase.
// Operands stay JSON, so that where one ends is never in doubt.
var plain = []struct {
	keyword, phrase string
	say             func(operand string) string
}{
	{"equals", "exactly ", asIs},
	{"one_of", "only ", anyOf(asIs)},
	{"none_of", "not ", anyOf(asIs)},
	{"min", "at least ", asIs},
	{"max", "at most ", asIs},
	{"prefix", "starts with ", asIs},
	{"suffix", "ends with ", asIs},
	{"path_under", "", anyOf(folder)},
	{"url_under", "a URL under ", anyOf(asIs)},
	{"email_domain", "a mail address at ", anyOf(asIs)},
	{"command", "commands that start with ", anyOf(command)},
	{"path_not_match", "with no file or folder named ", anyOf(asIs)},
	{"max_length", "no longer than ", asIs},
}

// flags has the keywords that are true or false. "" needs no words.
var flags = []struct{ keyword, on, off string }{
	{"nullable", "may be null", "never null"},
	{"optional", "may be left out", ""},
}

// rule describes the keywords on one value.
func rule(keywords map[string]string) string {
	left := maps.Clone(keywords)
	take := func(keyword string) string {
		defer delete(left, keyword)
		return left[keyword]
	}
	if take("absent") == "true" {
		return "must not be sent"
	}
	var parts []string
	for _, k := range plain {
		if operand := take(k.keyword); operand != "" {
			parts = append(parts, k.phrase+k.say(operand))
		}
	}
	if each := take("each"); each != "" {
		parts = append(parts, "a list (each item: "+rule(members(each))+")")
	}
	if fields, others := take("fields"), take("other_fields"); fields != "" {
		parts = append(parts, object(members(fields), others == `"allow"`))
	}
	if len(parts) == 0 {
		parts = append(parts, "any value")
	}
	for _, f := range flags {
		if phrase := map[string]string{"true": f.on, "false": f.off}[take(f.keyword)]; phrase != "" {
			parts = append(parts, phrase)
		}
	}
	// A keyword that has no words yet must still show.
	for _, keyword := range sortedKeys(left) {
		parts = append(parts, keyword+" "+left[keyword])
	}
	return strings.Join(parts, "; ")
}

func object(fields map[string]string, isOpen bool) string {
	var parts []string
	for _, name := range sortedKeys(fields) {
		parts = append(parts, "("+member(name, members(fields[name]))+")")
	}
	others := "no other fields"
	if isOpen {
		others = "any other fields"
	}
	return "an object with " + strings.Join(append(parts, others), ", ")
}

var absolute = lazy.Regexp(`^"([/\\]|[A-Za-z]:)`)

func folder(operand string) string {
	switch {
	case absolute().MatchString(operand):
		return "a path under " + operand
	case operand == `"."`:
		return "any relative path"
	}
	return "a relative path under " + operand
}

func command(operand string) string {
	keys := members(operand)
	var notes []string
	if not := anyOf(asIs)(keys["not"]); not != "" {
		notes = append(notes, "never with "+not)
	}
	if keys["stdin"] == "true" {
		notes = append(notes, "may be given a here-document")
	}
	if len(notes) == 0 {
		return cmp.Or(keys["run"], operand)
	}
	return keys["run"] + " (" + strings.Join(notes, "; ") + ")"
}

func asIs(operand string) string { return operand }

// anyOf words a list as "a, b or c".
func anyOf(say func(string) string) func(string) string {
	return func(list string) string {
		var items []jsontext.Value
		if json.Unmarshal([]byte(list), &items) != nil {
			return list
		}
		var text strings.Builder
		for i, item := range items {
			if i > 0 && i == len(items)-1 {
				text.WriteString(" or ")
			} else if i > 0 {
				text.WriteString(", ")
			}
			text.WriteString(say(string(item)))
		}
		return text.String()
	}
}

// members returns those of a JSON object, or none of any other value.
func members(object string) map[string]string {
	var values map[string]jsontext.Value
	_ = json.Unmarshal([]byte(object), &values)
	texts := make(map[string]string, len(values))
	for name, value := range values {
		texts[name] = string(value)
	}
	return texts
}
