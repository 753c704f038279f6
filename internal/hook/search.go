package hook

import (
	"context"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/realpath"
)

// inspectSearch looks at the files that a search reaches without naming them.
func (c *call) inspectSearch(ctx context.Context, args arguments) (denied arguments, err error) {
	mode := args.text("output_mode")
	listsNames := mode == "files_with_matches" || mode == "count" || (mode == "" && c.namesOnly)
	switch {
	case c.tool == "Glob" && c.names("path"):
		return c.inspectGlob(args)
	case c.tool == "Grep" && c.limits("path", "path_not_match") && (!listsNames || args.text("glob") != ""):
		return c.inspectGrep(ctx, args)
	}
	return nil, nil
}

// escape finds a ".." segment, or a choice that starts at a root.
var escape = regexp.MustCompile(`[/\\{,]\.\.($|[/\\},])|[{,]([/\\~]|\w:)`)

// inspectGlob follows a pattern that leaves its folder, such as /etc/* or ../*.
func (c *call) inspectGlob(args arguments) (denied arguments, err error) {
	pattern := args.text("pattern")
	wild := strings.IndexAny(pattern+"*", "*?[{")
	if escape.MatchString(pattern[wild:]) || strings.HasPrefix(pattern, "~") {
		return nil, refuse("the pattern could leave its folder").WithHint("name the folder in \"path\"")
	}
	start := below(args.text("path"), pattern[:wild])
	place, err := realpath.Resolve(start)
	if err != nil {
		return nil, refuse("the pattern's folder cannot be resolved: %v", err)
	}
	return args.with("path", place), c.check(args.with("path", place))
}

// inspectGrep visits what ripgrep would: hidden files too, no links, and what
// git ignores only where a glob asks for it.
func (c *call) inspectGrep(ctx context.Context, args arguments) (denied arguments, err error) {
	root, filter := args.text("path"), parseFilter(args.text("glob"))
	ignored := map[string]bool{}
	for _, name := range untracked(ctx, root, "--ignored", "--directory") {
		ignored[filepath.Join(root, name)] = true
	}
	// Exclusions go by name, so one check stands for a name and for a folder.
	cleared := map[string]bool{}
	err = filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || file == root || ctx.Err() != nil {
			return ctx.Err() // what the hook cannot read, the host cannot
		}
		name := entry.Name()
		wanted, unwanted := filter.match(name)
		skipped := unwanted || (ignored[file] && !wanted) || name == ".git"
		switch {
		case entry.IsDir() && skipped:
			return fs.SkipDir
		case !entry.Type().IsRegular() || skipped || (filter.selects && !wanted) || (cleared[name] && cleared[filepath.Dir(file)]):
			return nil
		}
		cleared[name], cleared[filepath.Dir(file)] = true, true
		if reading := args.with("path", file); c.check(reading) != nil {
			denied = reading
			return refuse("the search would read %q, which the grant excludes", file).
				WithHint("search a subfolder, or give a glob such as \"*.go\" or %q", "!"+name)
		}
		return nil
	})
	return denied, err
}

// A filter is a search's globs, read so as to err towards more files.
type filter struct {
	globs   []string // for a name; the last match decides, and "!" negates
	selects bool     // only files that match are searched
}

// maxGlobs bounds what braces expand to.
const maxGlobs = 256

func parseFilter(text string) (f filter) {
	pending := strings.Fields(text)
	for len(pending) > 0 {
		glob := pending[0]
		pending = pending[1:]
		before, after, closed := strings.Cut(glob, "}")
		open := strings.LastIndex(before, "{")
		switch {
		case len(pending)+len(f.globs) > maxGlobs:
			return filter{globs: []string{"*"}}
		case closed && open >= 0:
			choices := strings.Split(before[open+1:], ",")
			for i, choice := range choices {
				choices[i] = before[:open] + choice + after
			}
			pending = append(choices, pending...)
		case strings.Contains(glob, ",") && !strings.Contains(glob, "["):
			pending = append(strings.Split(glob, ","), pending...)
		case strings.HasPrefix(glob, "!"):
			f.globs = append(f.globs, strings.Replace(glob, "!**/", "!", 1))
		case glob != "":
			f.globs, f.selects = append(f.globs, "./"+path.Base(glob)), true
		}
	}
	return f
}

func (f filter) match(name string) (wanted, unwanted bool) {
	for _, glob := range slices.Backward(f.globs) {
		pattern, negated := strings.CutPrefix(glob, "!")
		matched, err := path.Match(strings.ReplaceAll(strings.TrimPrefix(pattern, "./"), "[!", "[^"), name)
		if matched || (err != nil && !negated) {
			return !negated, negated
		}
	}
	return false, false
}
