package reach

import (
	"context"
	"strings"

	"github.com/mandat/mandat/internal/agent/program"
	"github.com/mandat/mandat/internal/sys/realpath"
	"github.com/mandat/mandat/internal/text/lazy"
)

// inspectSearch looks at the files that a host's own search reaches without naming
// them. The path in args is resolved.
func (c *inspection) inspectSearch(ctx context.Context, args arguments) (denied arguments, err error) {
	mode, glob := args.text("output_mode"), args.text("glob")
	listsNames := mode == "files_with_matches" || mode == "count" || (mode == "" && c.NamesOnly)
	switch {
	case c.Tool == "Glob" && c.names("path"):
		return c.inspectGlob(args)
	case c.Tool != "Grep" || !c.limits("path", "path_not_match") || listsNames && glob == "":
		return nil, nil
	}
	file, err := c.searchTree(ctx, tree{root: args.text("path"), filter: program.Filter{Globs: splitGlobs(glob), Ignores: true}}, c.rulesOf("path", mentionsArg))
	if file != "" {
		return args.with("path", file), err
	}
	return args, err
}

// splitGlobs splits a list as Claude Code does. Cursor does not, so with a ! a list stays one glob, which is not plain.
func splitGlobs(text string) (globs []string) {
	if strings.Contains(text, "!") {
		return []string{text}
	}
	for word := range strings.FieldsSeq(text) {
		if strings.Contains(word, "{") {
			globs = append(globs, word)
		} else {
			globs = append(globs, strings.Split(word, ",")...)
		}
	}
	return globs
}

// searchTree returns a file that the search would read and the rules exclude, with
// the denial. Where that is not certain, it has the person asked.
func (c *inspection) searchTree(ctx context.Context, t tree, rules []rule) (string, error) {
	excluded, err := excludedNames(rules)
	if err != nil || excluded == nil {
		return "", err
	}
	switch file, sure, doubt := t.firstExcluded(ctx, excluded); {
	case file != "" && sure:
		return file, refuse("the search would read %q, which the grant excludes", file).
			WithHint("search a subfolder, or give a glob such as \"*.go\"")
	case file != "":
		c.ask(refuse("the search may read %q, which the grant excludes", file))
	default:
		c.ask(doubt)
	}
	return "", nil
}

// escape finds a ".." segment, or a choice that starts at a root.
var escape = lazy.Regexp(`[/\\{,]\.\.($|[/\\},])|[{,]([/\\~]|\w:)`)

// inspectGlob follows a pattern that leaves its folder, such as /etc/* or ../*.
func (c *inspection) inspectGlob(args arguments) (denied arguments, err error) {
	pattern := args.text("pattern")
	wild := strings.IndexAny(pattern+"*", "*?[{")
	if escape().MatchString(pattern[wild:]) || strings.HasPrefix(pattern, "~") {
		return nil, refuse("the pattern could leave its folder").WithHint("name the folder in \"path\"")
	}
	start := below(args.text("path"), pattern[:wild])
	place, err := realpath.Resolve(start)
	if err != nil {
		return nil, refuse("the pattern's folder cannot be resolved: %v", err)
	}
	return args.with("path", place), c.check(args.with("path", place))
}
