package reach

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

var (
	gitReaders = []string{"blame", "diff", "log", "ls-files", "rev-parse", "show", "status"}
	// plainAddOptions take no value, and stage nothing beyond the paths given.
	plainAddOptions = []string{"-A", "--all", "-u", "--update", "-N", "--intent-to-add", "-n", "--dry-run", "-v", "--verbose"}
)

// gitOnlyReads reports whether a command is git's, and writes to no operand.
func gitOnlyReads(words []string) bool {
	return len(words) > 1 && words[0] == "git" && slices.Contains(gitReaders, words[1]) &&
		!slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, "--ou") }) // --output
}

// reachedByGit returns the new files that a git command would stage, after which
// "git diff" shows them. It refuses a command that could reach any file.
func reachedByGit(ctx context.Context, verb string, words []string, dir string) ([]string, error) {
	top, err := repositoryOf(dir)
	switch {
	case err != nil:
		return nil, err
	case verb == "diff" && comparesFolders(ctx, words, dir, top):
		return nil, refuse("outside a repository, git diff shows every file in a folder")
	case top == "":
		return nil, nil
	case verb == "add":
		specs, known := stagedByAdd(words)
		if known && specs == nil {
			return nil, nil
		}
		if known {
			// This fails in a folder that an earlier command has yet to make.
			if files, err := untracked(ctx, dir, append([]string{"--"}, specs...)...); err == nil {
				return files, nil
			}
		}
	case verb != "commit" || !slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, "--int") }): // --interactive
		return nil, nil
	}
	return untracked(ctx, top)
}

// stagedByAdd returns the paths among which "git add" takes in new files, and
// false if its words do not say.
func stagedByAdd(words []string) (specs []string, known bool) {
	if i := slices.Index(words, "--"); i >= 0 {
		words, specs = words[:i], slices.Clone(words[i+1:])
	}
	for _, word := range words {
		if !strings.HasPrefix(word, "-") {
			specs = append(specs, word)
		} else if !slices.Contains(plainAddOptions, word) {
			return nil, false
		}
	}
	if slices.Contains(words, "-u") || slices.Contains(words, "--update") {
		return nil, true
	}
	// Exclusions alone, such as :!a, apply to the whole repository.
	return specs, slices.ContainsFunc(specs, func(spec string) bool { return !strings.HasPrefix(spec, ":") })
}

// repositoryOf returns the top of the repository around dir, or "". Git also takes
// a folder with a HEAD for one, whose configuration the agent could have written.
func repositoryOf(dir string) (string, error) {
	for ; !isFile(filepath.Join(dir, ".git", "HEAD")) && !isFile(filepath.Join(dir, ".git")); dir = filepath.Dir(dir) {
		if info, err := os.Lstat(filepath.Join(dir, "HEAD")); err == nil && !info.IsDir() {
			return "", refuse("git could take %q for a bare repository, since it has a file named HEAD", dir)
		}
		if dir == filepath.Dir(dir) {
			return "", nil
		}
	}
	return dir, nil
}

// Git runs git in dir, without the monitor that a repository's configuration can name.
func Git(ctx context.Context, dir string, args ...string) ([]byte, error) {
	git := exec.CommandContext(ctx, "git", append([]string{"-c", "core.fsmonitor=false"}, args...)...) //nolint:gosec // an agent's words come after "--"
	git.Dir = dir
	return git.Output()
}

// untracked lists the full paths of files that git does not track.
func untracked(ctx context.Context, dir string, options ...string) ([]string, error) {
	if _, err := repositoryOf(dir); err != nil {
		return nil, err
	}
	out, err := Git(ctx, dir, append([]string{"ls-files", "-z", "--others", "--exclude-standard"}, options...)...)
	if err != nil {
		return nil, refuse("git cannot list the new files: %v", err)
	}
	files := strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 })
	for i, name := range files {
		files[i] = filepath.Join(dir, name)
	}
	return files, nil
}

// comparesFolders reports whether "git diff" could act on a folder as with
// --no-index. It does so unasked if one of two paths is spelled as leaving its
// repository, even to come back, or if it will not use the repository.
func comparesFolders(ctx context.Context, words []string, dir, top string) bool {
	folder, outside := false, false
	for _, word := range words {
		path := filepath.Clean(below(dir, word))
		from, rest := dir, word
		if filepath.IsAbs(word) {
			from, rest = path, ""
		}
		from, err := filepath.Rel(top, from)
		outside = outside || err != nil || !filepath.IsLocal(filepath.Join(from, rest))
		folder = folder || isFolder(path) || isFolder(below(dir, word))
	}
	if len(words) < 2 || !folder {
		return false
	}
	if outside {
		return true
	}
	_, err := untracked(ctx, top, "--", ".git") // lists nothing
	return err != nil
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
