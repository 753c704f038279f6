// Package manifest learns a project's own builds, tests and linters from its
// manifests, and runs nothing.
//
// rules.yaml says which files are manifests and what each gives. formats.go
// reads a manifest's tasks, and tasks.go picks the ordinary ones. A manifest is
// untrusted: nothing of it reaches a command but a task's name, as one plain word.
package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/sys/stat"
)

const (
	maxDepth    = 3
	maxFolders  = 2000
	maxBytes    = 1 << 20 // of a manifest
	maxTasks    = 1000    // of a manifest
	maxIncludes = 20      // of a Makefile
	maxWarnings = 10
	maxCommands = 150 // the grant is parsed at each hook call
)

// Found is what one manifest adds to those before it.
type Found struct {
	Manifest string   // relative to the project, with slashes
	Commands []string // for a grant's command list, such as "go test"
	Tasks    []string // those that may also follow another task, such as "make lint"
}

// Learn reads the manifests in dir and its sub-folders, the nearest first. It
// gives each command once. A warning says what it could not read or left out.
func Learn(dir string) (found []Found, warnings []string) {
	p := project{dir: dir, risky: map[string]bool{}}
	p.walk()
	if more := len(p.warnings) - maxWarnings; more > 0 {
		p.warnings = append(p.warnings[:maxWarnings], fmt.Sprintf("%d more warnings about manifests are not shown", more))
	}
	for _, c := range p.choose() {
		at := slices.IndexFunc(found, func(f Found) bool { return f.Manifest == c.manifest })
		if at < 0 {
			at, found = len(found), append(found, Found{Manifest: c.manifest})
		}
		found[at].Commands = append(found[at].Commands, c.text)
		if c.several {
			found[at].Tasks = append(found[at].Tasks, c.text)
		}
	}
	return found, p.warnings
}

type project struct {
	dir      string
	commands []command
	risky    map[string]bool // commands whose task is not ordinary in some manifest
	warnings []string
}

type command struct {
	text, manifest string
	several        bool
	rank           int // the lowest are kept when there are too many
}

func (p *project) warn(format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
}

// unread warns of a file, whose name and error may hold any bytes.
func (p *project) unread(name string, err error) {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	p.warn("nothing was learned from %q: %s", name, printable(err.Error()))
}

func printable(text string) string {
	quoted := fmt.Sprintf("%.200q", strings.Join(strings.Fields(text), " "))
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

func (p *project) path(name string) string { return filepath.Join(p.dir, filepath.FromSlash(name)) }

func (p *project) walk() {
	queue := []string{"."}
	for i := 0; i < len(queue); i++ {
		if i == maxFolders {
			p.warn("only the first %d folders were searched for manifests", maxFolders)
			return
		}
		folder := queue[i]
		entries, err := os.ReadDir(p.path(folder))
		if err != nil {
			p.unread(folder, err)
		}
		for _, k := range rules().Kinds {
			for _, name := range p.manifests(k, folder, entries) {
				if err := p.learn(k, folder, name); err != nil {
					p.unread(name, err)
				}
			}
		}
		for _, entry := range entries {
			name := entry.Name()
			if entry.IsDir() && name[0] != '.' && !slices.Contains(rules().Skip, name) && depth(folder) < maxDepth {
				queue = append(queue, path.Join(folder, name))
			}
		}
	}
}

func depth(folder string) int {
	if folder == "." {
		return 0
	}
	return 1 + strings.Count(folder, "/")
}

// manifests returns a folder's manifests of one kind. A link is none.
func (p *project) manifests(k kind, folder string, entries []fs.DirEntry) (names []string) {
	for _, pattern := range k.Files {
		first, rest, _ := strings.Cut(pattern, "/")
		for _, entry := range entries {
			if ok, _ := path.Match(first, entry.Name()); !ok || entry.Type()&fs.ModeSymlink != 0 {
				continue
			}
			name := path.Join(folder, entry.Name(), rest)
			if info, err := os.Lstat(p.path(name)); err == nil && (info.Mode().IsRegular() || info.IsDir() && k.Format == "folder") {
				names = append(names, name)
			}
		}
	}
	return names
}

// learn notes the commands of one manifest.
func (p *project) learn(k kind, folder, name string) error {
	m, err := read(k, p.path(name))
	if err != nil {
		return err
	}
	add := func(commands []string, rank int) {
		for _, text := range commands {
			several := k.Several && strings.Count(text, " ") == 1
			p.commands = append(p.commands, command{text, name, several, rank + depth(folder)})
		}
	}
	known := len(p.commands)
	add(k.Commands, 0)
	launchers := p.inUse(k.Launchers, folder)
	for _, need := range slices.Sorted(maps.Keys(k.Tools)) {
		if need == "" || m.needs(need) {
			for _, tool := range k.Tools[need] {
				add(k.spell(launchers, tool), 0)
				add(p.inModule(k, folder, tool), 1)
			}
		}
	}
	runners := p.inUse(k.Runners, folder)
	for _, task := range k.Tasks {
		add(k.spell(runners, task), 0)
		add(p.inModule(k, folder, task), 1)
	}
	risks := risks(m.tasks)
	for _, task := range slices.Sorted(maps.Keys(m.tasks)) {
		if !ordinary(task) {
			continue
		}
		commands, rank := k.spell(runners, task), len(words(task))-1
		if risks[task] == "" {
			add(commands, rank)
		} else if !slices.Contains(k.Commands, commands[0]) { // as Phoenix has "mix test" prepare a database
			if rank == 0 && !p.risky[commands[0]] {
				p.warn("%q will ask, because of %q in %q", commands[0], risks[task], name)
			}
			for _, text := range commands {
				p.risky[text] = true
			}
		}
	}
	if k.Before != nil && len(p.commands) > known {
		for _, text := range p.inUse(k.Before, folder) {
			p.commands = append(p.commands, command{text, name, false, 0})
		}
	}
	return nil
}

// inModule spells a task of the module in folder, as it is run from the nearest folder above that has the runner.
func (p *project) inModule(k kind, folder, task string) []string {
	name := task
	for ; k.Modules != "" && folder != "." && !p.holds(folder, k.Modules); folder = path.Dir(folder) {
		name = path.Base(folder) + ":" + name
	}
	if name == task || !p.holds(folder, k.Modules) || !plainName().MatchString(name) {
		return nil
	}
	return []string{k.Modules + " :" + name}
}

// inUse returns the prefixes for which one of the files is in folder or above it.
func (p *project) inUse(byFiles map[string][]string, folder string) (prefixes []string) {
	if len(byFiles) == 0 {
		return []string{""}
	}
	for _, files := range slices.Sorted(maps.Keys(byFiles)) {
		if slices.ContainsFunc(strings.Fields(files), func(file string) bool { return p.holdsOrIsBelow(folder, file) }) {
			prefixes = append(prefixes, byFiles[files]...)
		}
	}
	return prefixes
}

func (p *project) holds(folder, file string) bool {
	return stat.IsEntry(p.path(path.Join(folder, file)))
}

func (p *project) holdsOrIsBelow(folder, file string) bool {
	return p.holds(folder, file) || folder != "." && p.holdsOrIsBelow(path.Dir(folder), file)
}

// spell returns the ways to type a task or a tool.
func (k kind) spell(prefixes []string, name string) (commands []string) {
	for _, prefix := range prefixes {
		if prefix != "" && !strings.HasSuffix(prefix, "/") {
			prefix += " "
		}
		if short, ok := k.Also[prefix+name]; ok {
			commands = append(commands, short)
		}
		if !slices.Contains(rules().Never, prefix+name) {
			commands = append(commands, prefix+name)
		}
	}
	return commands
}

// choose returns the commands to keep, in the order of their finding. A grant
// cannot tell in which folder a command runs, so a task that is risky in one
// manifest is left out of all.
func (p *project) choose() []command {
	var kept []command
	seen := map[string]bool{}
	for _, c := range p.commands {
		if !seen[c.text] && !p.risky[c.text] {
			seen[c.text], kept = true, append(kept, c)
		}
	}
	if len(kept) <= maxCommands {
		return kept
	}
	rest := slices.SortedStableFunc(slices.Values(kept), func(a, b command) int { return cmp.Compare(a.rank, b.rank) })[maxCommands:]
	p.warn("only %d commands were learned: %d more will ask, such as %q", maxCommands, len(rest), rest[0].text)
	for _, c := range rest {
		delete(seen, c.text)
	}
	return slices.DeleteFunc(kept, func(c command) bool { return !seen[c.text] })
}
