package reach

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/agent/program"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/textfile"
)

// A tree is a folder that a call searches.
type tree struct {
	root   string
	filter program.Filter
	// unsure says that the call may leave out files in a way that is not known here.
	unsure bool
}

const (
	// maxEntries bounds what is looked at for one search.
	maxEntries = 100_000
	// maxSmallBytes bounds what is read of an ignore file or a configuration.
	maxSmallBytes = 1 << 20
)

// A search looks for an excluded name among at least the files that a program would open.
type search struct {
	tree
	excluded    func(names []string) (name string, found bool)
	only, skips []string
	ignored     map[string]bool

	pathOf  map[string]string // the first place with each name
	pending []string          // the names still to judge
	entries int
	found   string
	doubt   error
}

// firstExcluded returns an excluded file that the search may read, and whether it surely would.
func (t tree) firstExcluded(ctx context.Context, excluded func([]string) (string, bool)) (file string, sure bool, doubt error) {
	s := search{tree: t, excluded: excluded, pathOf: map[string]string{}, ignored: map[string]bool{}}
	s.readGlobs()
	if t.filter.Ignores {
		listed, _ := untracked(ctx, t.root, "--ignored", "--directory") // without it, nothing counts as ignored
		for _, file := range slices.Sorted(slices.Values(listed)) {
			// Git also lists a folder that merely holds only ignored files, and then those.
			s.ignored[file], s.ignored[filepath.Dir(file)] = true, false
		}
		for dir := t.root; dir != filepath.Dir(dir); {
			dir = filepath.Dir(dir)
			s.heedIgnoreFiles(dir)
		}
	}
	if s.visit(ctx, t.root) {
		s.judge()
	}
	if ctx.Err() != nil {
		return "", false, errTooSlow
	}
	return s.found, !s.unsure, s.doubt
}

// visit reports whether to go on. A folder's files come before its folders, since secrets mostly lie near the top.
func (s *search) visit(ctx context.Context, dir string) bool {
	entries, _ := os.ReadDir(dir) // what the hook cannot read, the host cannot
	if s.entries += len(entries); s.entries > maxEntries {
		s.doubt = refuse("the search covers over %d files, which are too many to look at", maxEntries)
	}
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return strings.HasSuffix(entry.Name(), "ignore") }) {
		s.heedIgnoreFiles(dir)
	}
	var folders []string
	for _, entry := range entries {
		name, file := entry.Name(), filepath.Join(dir, entry.Name())
		wanted := matchesAny(s.only, name) // which outranks every reason to skip
		switch {
		case entry.IsDir() && matchesAny(s.filter.SkipDirs, name):
		case !wanted && (s.ignored[file] || matchesAny(s.skips, name)):
		case !wanted && name == ".git":
			if config := filepath.Join(file, "config"); !s.filter.Ignores && s.takes("config") && stat.IsFile(config) && holdsCredential(config) {
				s.doubt = refuse("the search would read %q, which holds a credential", config)
			}
		case entry.IsDir():
			folders = append(folders, file)
		case entry.Type()&fs.ModeSymlink != 0 && s.filter.Follows:
			s.doubt = refuse("the search would follow the link %q", file)
		case entry.Type().IsRegular() && s.takes(name):
			s.note(file)
		}
	}
	if (len(s.pending) >= batchSize || dir == s.root) && !s.judge() || s.entries > maxEntries || ctx.Err() != nil {
		return false
	}
	return !slices.ContainsFunc(folders, func(folder string) bool { return !s.visit(ctx, folder) })
}

func (s *search) takes(name string) bool {
	return matchesAny(s.only, name) || s.only == nil && !matchesAny(s.filter.SkipFiles, name)
}

// note keeps the new names on the way to a file. Exclusions go by name, so each is judged once.
func (s *search) note(file string) {
	for name := range strings.SplitSeq(strings.TrimPrefix(file, s.root), string(filepath.Separator)) {
		if s.pathOf[name] == "" && name != "" {
			s.pathOf[name], s.pending = file, append(s.pending, name)
		}
	}
}

// judge reports whether none of the pending names is excluded.
func (s *search) judge() bool {
	name, found := s.excluded(s.pending)
	s.found, s.pending = s.pathOf[name], nil
	return !found
}

// heedIgnoreFiles gives up on what git ignores if ripgrep's own files, which outrank it, take anything back.
func (s *search) heedIgnoreFiles(dir string) {
	for _, name := range []string{".ignore", ".rgignore"} {
		if file := filepath.Join(dir, name); len(s.ignored) > 0 && stat.IsEntry(file) {
			if text, whole := readSmall(file); !whole || strings.Contains(text, "!") {
				s.ignored, s.unsure = nil, true
			}
		}
	}
}

func isIgnoreFile(place string) bool { return strings.HasSuffix(strings.ToLower(place), "ignore") }

func readSmall(file string) (text string, whole bool) {
	if !stat.IsFile(file) { // opening a pipe would wait
		return "", false
	}
	content, err := textfile.ReadRaw(file, maxSmallBytes)
	return string(content), err == nil
}

var (
	credentialInConfig = lazy.Regexp(`(?i)https?://[^/\s]*@|extraheader|password`)
	// plainGlob is what every host and program read alike: a name with stars and one choice, perhaps in folders.
	plainGlob = lazy.Regexp(strings.ReplaceAll(`^(!?)((?:C+/)*)(C*)(?:\{(C+(?:,C+)*)\}(C*))?$`, "C", `[\w.*@+-]`))
)

// readGlobs keeps of each glob what it says of a file's own name. One that is not plain could ask for any file.
func (s *search) readGlobs() {
	for _, glob := range s.filter.Globs {
		part := plainGlob().FindStringSubmatch(glob)
		if part == nil || part[3]+part[4] == "" {
			s.only, s.unsure = append(s.only, "*"), true
			continue
		}
		negated, anywhere := part[1] == "!", part[2] == "" || part[2] == "**/"
		s.unsure = s.unsure || !anywhere
		for choice := range strings.SplitSeq(part[4], ",") {
			if name := part[3] + choice + part[5]; !negated {
				s.only = append(s.only, name)
			} else if anywhere {
				s.skips = append(s.skips, name)
			}
		}
	}
}

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matched, _ := path.Match(glob, name)
		return matched
	})
}
