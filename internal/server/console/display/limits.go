package display

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
)

const (
	// maxExactBytes is the longest value that a prefilled limit repeats.
	maxExactBytes = 2000
	// maxFieldsDepth is how deep it gives an object's members a line each.
	maxFieldsDepth = 3
)

// ExactLimits writes the args of a grant that allows these arguments and no others. A value
// that a grant cannot repeat is left without a limit, which is refused until someone writes one.
func ExactLimits(args []Argument) string { return exactFields(args, 0) }

func exactFields(args []Argument, depth int) string {
	if len(args) == 0 {
		return "{}"
	}
	lines := make([]string, len(args))
	for i, arg := range args {
		lines[i] = yamlKey(arg.Name) + ":" + exactLimit(arg, depth)
	}
	return strings.Join(lines, "\n")
}

func exactLimit(arg Argument, depth int) string {
	value := jsontext.Value(arg.Value)
	switch {
	case arg.IsString:
		value = jsontext.Value(strconv.Quote(arg.Value)) // YAML reads all of Go's escapes
	case value.Kind() == '{' && depth < maxFieldsDepth:
		if members, err := Arguments(value); err == nil {
			return "\n  fields:" + strings.ReplaceAll("\n"+exactFields(members, depth+1), "\n", "\n    ")
		}
	case value.Compact() == nil && value.Kind() == 'n':
		return " {nullable: true, one_of: []}"
	}
	if len(value) <= maxExactBytes {
		rule := " {equals: " + escapeHidden(string(value)) + "}"
		if _, err := LimitOf("any/tool", "value:"+rule); err == nil {
			return rule
		}
	}
	return " # this value cannot be repeated here: write a limit, or {} for any"
}

func yamlKey(name string) string {
	if name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz_") == "" && !slices.Contains([]string{"null", "true", "false"}, name) {
		return name
	}
	return escapeHidden(strconv.Quote(name))
}

// escapeHidden spells out what would be invisible in YAML's quoted strings.
func escapeHidden(text string) string {
	var out strings.Builder
	for _, r := range text {
		if isHidden(r) {
			fmt.Fprintf(&out, `\U%08X`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// LimitOf makes a grant of one tool from the text of its args.
func LimitOf(tool, args string) ([]byte, error) {
	const headLines, indent = 3, "\n      "
	quoted, err := jsontext.AppendQuote(nil, tool)
	if err != nil {
		return nil, err
	}
	args = strings.NewReplacer("\r\n", indent, "\n", indent, "\r", indent).Replace(strings.TrimPrefix(args, "\uFEFF"))
	request, err := grant.Parse(fmt.Appendf(nil, "tools:\n  %s:\n    args:%s%s", quoted, indent, args))
	if e, ok := errors.AsType[*grant.Error](err); ok {
		place := strings.TrimPrefix(e.Field, "tools."+tool+".")
		return nil, api.InvalidRequest.Errorf("the limits, line %d: %s: %s", max(e.Line-headLines, 1), place, e.Message).WithHint("%s", e.Hint)
	} else if err != nil {
		return nil, err
	}
	return request.MarshalJSON()
}
