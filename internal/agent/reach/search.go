package reach

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/sys/realpath"
	"github.com/mandat/mandat/internal/text/textfile"
)

// inspectSearch looks at the files that a search reaches without naming them. The
// path in args is resolved, and spelled is how the host has it.
func (c *inspection) inspectSearch(ctx context.Context, args arguments, spelled string) (denied arguments, err error) {
	mode := args.text("output_mode")
	listsNames := mode == "files_with_matches" || mode == "count" || (mode == "" && c.NamesOnly)
	switch {
	case c.Tool == "Glob" && c.names("path"):
		return c.inspectGlob(args)
	case c.Tool == "Grep" && c.limits("path", "path_not_match") && (!listsNames || args.text("glob") != ""):
		return c.inspectGrep(ctx, args, spelled)
	}
	return nil, nil
}

// escape finds a ".." segment, or a choice that starts at a root.
var escape = regexp.MustCompile(`[/\\{,]\.\.($|[/\\},])|[{,]([/\\~]|\w:)`)

// inspectGlob follows a pattern that leaves its folder, such as /etc/* or ../*.
func (c *inspection) inspectGlob(args arguments) (denied arguments, err error) {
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

// inspectGrep visits what ripgrep would: hidden files too, no links, and .git and
// what git ignores only where a glob or an ignore file asks for it.
func (c *inspection) inspectGrep(ctx context.Context, args arguments, spelled string) (denied arguments, err error) {
	root := args.text("path")
	only, except := parseGlobs(args.text("glob"))
	ignored := map[string]bool{}
	listed, _ := untracked(ctx, root, "--ignored", "--directory") // without it, nothing counts as ignored
	for _, file := range slices.Sorted(slices.Values(listed)) {
		// Git also lists a folder that merely holds only ignored files, and then those.
		ignored[file], ignored[filepath.Dir(file)] = true, false
	}
	shown := unignored(root)
	for dir := root; dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		shown = append(shown, unignored(dir)...)
	}
	// Exclusions go by name, so one check stands for a name and for a folder.
	cleared := map[string]bool{}
	err = filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || file == root || ctx.Err() != nil {
			return ctx.Err() // what the hook cannot read, the host cannot
		}
		name := entry.Name()
		matches := func(globs []string) bool { return matchesAny(globs, name, file, spelled) }
		wanted := matches(only)
		skipped := matches(except) || !wanted && (name == ".git" || ignored[file] && !matches(shown))
		switch {
		case entry.IsDir() && skipped:
			return fs.SkipDir
		case entry.IsDir():
			shown = append(shown, unignored(file)...)
			return nil
		case !entry.Type().IsRegular() || skipped || (only != nil && !wanted) || (cleared[name] && cleared[filepath.Dir(file)]):
			return nil
		}
		cleared[name], cleared[filepath.Dir(file)] = true, true
		if reading := args.with("path", file); c.check(reading) != nil {
			denied = reading
			return refuse("the search would read %q, which the grant excludes", file).
				WithHint("search a subfolder, or give one glob, such as \"*.{go,md}\" or %q", "!{"+name+",OTHER}")
		}
		return nil
	})
	return denied, err
}

// These bound what is read of one ignore file. Past them, it could take back any file.
const maxIgnoreBytes, maxUnignored = 1 << 20, 4096

// unignored returns the globs that a folder's ignore files for ripgrep take back
// from git's, which they outrank.
func unignored(dir string) (globs []string) {
	anything := []string{"*"}
	for _, name := range []string{".ignore", ".rgignore"} {
		file := filepath.Join(dir, name)
		info, err := os.Stat(file)
		if err != nil || info.IsDir() { // most folders have neither
			continue
		}
		if !info.Mode().IsRegular() { // opening a pipe would wait
			return anything
		}
		text, err := textfile.ReadRaw(file, maxIgnoreBytes)
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return anything
		}
		for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
			if glob, negated := strings.CutPrefix(strings.TrimSpace(line), "!"); negated {
				choices := expand(glob)
				if choices == nil || len(globs) > maxUnignored {
					return anything
				}
				globs = append(globs, choices...)
			}
		}
	}
	return globs
}

// These bound what braces expand to.
const maxGlobs, maxGlobBytes = 256, 1024

// plainGlob is what every host and ripgrep read alike: names, stars and choices.
var plainGlob = regexp.MustCompile(strings.ReplaceAll(`^(C|\{C+(,C+)*\})+$`, "C", `[\pL\pN_.*/@+-]`))

// parseGlobs returns the globs that a search is kept to, or those that it skips.
// It errs towards more files: what is not plain could ask for any.
func parseGlobs(text string) (only, except []string) {
	anything := []string{"*"}
	if glob, negated := strings.CutPrefix(text, "!"); negated {
		glob = strings.TrimPrefix(glob, "**/")
		switch except = expand(glob); {
		case except == nil:
			return anything, nil
		case strings.Contains(glob, "/"): // it holds in one folder only
			return nil, nil
		}
		return nil, except
	}
	for word := range strings.FieldsSeq(text) {
		globs := []string{word}
		if !strings.Contains(word, "{") {
			globs = strings.Split(word, ",")
		}
		for _, glob := range globs {
			choices := expand(glob)
			if choices == nil || len(only) > maxGlobs {
				return anything, nil
			}
			only = append(only, choices...)
		}
	}
	return only, nil
}

// expand writes out a glob's choices, or returns nil if it is not plain or has too many.
func expand(glob string) (globs []string) {
	if len(glob) > maxGlobBytes || !plainGlob.MatchString(glob) {
		return nil
	}
	for pending := []string{glob}; len(pending) > 0; pending = pending[1:] {
		before, rest, found := strings.Cut(pending[0], "{")
		if !found {
			globs = append(globs, before)
			continue
		}
		choices, after, _ := strings.Cut(rest, "}")
		for choice := range strings.SplitSeq(choices, ",") {
			if pending = append(pending, before+choice+after); len(pending) > maxGlobs {
				return nil
			}
		}
	}
	return globs
}

// matchesAny reports whether a glob could match a file with this name. Hosts differ
// in where a glob starts, so the folders that it names may be anywhere in the paths.
func matchesAny(globs []string, name string, paths ...string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		if matched, _ := path.Match(path.Base(glob), name); !matched { // a plain glob is well formed
			return false
		}
		around := filepath.ToSlash("/./" + strings.Join(paths, "/") + "/")
		return !slices.ContainsFunc(strings.Split(glob, "/"), func(folder string) bool {
			return folder != "" && !strings.Contains(folder, "*") && !strings.Contains(around, "/"+folder+"/")
		})
	})
}
