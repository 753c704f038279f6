package reach

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/sys/stat"
)

// A staging is a "git add", after which "git diff" shows the new files that it took in.
type staging struct {
	dir   string
	paths []string // as git is given them. An empty one is the whole repository
}

// newFiles asks git which they are.
func (s staging) newFiles(ctx context.Context) ([]string, error) {
	top, err := repositoryOf(s.dir)
	isOneFile := func(path string) bool { return stat.IsFile(below(s.dir, path)) && !strings.ContainsAny(path, `*?[\:`) }
	if top == "" || !slices.ContainsFunc(s.paths, func(path string) bool { return !isOneFile(path) }) {
		return nil, err
	}
	// Exclusions alone, such as :!a, apply to the whole repository.
	if !slices.Contains(s.paths, "") && slices.ContainsFunc(s.paths, func(path string) bool { return path[0] != ':' }) {
		// This fails in a folder that an earlier command has yet to make.
		if files, err := untracked(ctx, s.dir, append([]string{"--"}, s.paths...)...); err == nil {
			return files, nil
		}
	}
	return untracked(ctx, top)
}

// repositoryOf returns the top of the repository around dir, or "". Git also takes
// a folder with a HEAD for one, whose configuration the agent could have written.
func repositoryOf(dir string) (string, error) {
	for ; !stat.IsFile(filepath.Join(dir, ".git", "HEAD")) && !stat.IsFile(filepath.Join(dir, ".git")); dir = filepath.Dir(dir) {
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

// untracked asks git for the full paths of the files below dir that it does not track.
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

// holdsCredential reports whether a repository's configuration has a password or a token.
func holdsCredential(config string) bool {
	text, whole := readSmall(config)
	return !whole || credentialInConfig().MatchString(text)
}
