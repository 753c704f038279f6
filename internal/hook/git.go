package hook

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// untracked lists files that git does not track, and none outside a repository.
func untracked(ctx context.Context, dir string, options ...string) []string {
	// A repository's configuration can name a program to run as its monitor.
	args := []string{"-c", "core.fsmonitor=false", "ls-files", "-z", "--others", "--exclude-standard"}
	git := exec.CommandContext(ctx, "git", append(args, options...)...) //nolint:gosec // an agent's words come after "--"
	git.Dir = dir
	out, _ := git.Output()
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 })
}

// stagedByAdd returns the new files that "git add" would take in, after which
// "git diff" shows them.
func stagedByAdd(ctx context.Context, words []string, dir string) []string {
	specs := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return strings.HasPrefix(word, "-") })
	if len(specs) == 0 {
		specs = []string{":/"}
	}
	return untracked(ctx, dir, append([]string{"--"}, specs...)...)
}

// comparesFolders reports whether "git diff" would act as with --no-index, which
// it does unasked for two folders that are not both in its repository.
func comparesFolders(words []string, dir string) bool {
	top := dir
	for top != "" && !isFile(filepath.Join(top, ".git", "HEAD")) && !isFile(filepath.Join(top, ".git")) {
		if parent := filepath.Dir(top); parent != top {
			top = parent
		} else {
			top = ""
		}
	}
	folders, outside := 0, false
	for _, word := range words {
		if info, err := os.Stat(below(dir, word)); err == nil && info.IsDir() {
			rest, err := filepath.Rel(top, below(dir, word))
			folders, outside = folders+1, outside || err != nil || !filepath.IsLocal(rest)
		}
	}
	return folders > 1 && outside
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
