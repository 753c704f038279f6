package project

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/mandat/mandat/internal/agent/hook"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/sys/wholefile"
	"github.com/mandat/mandat/internal/text/textfile"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

const (
	// GrantFile is the lead's grant among a profile's [Grants].
	GrantFile = "grant.yaml"
	// DefaultFile is the grant of a sub-agent whose type has none.
	DefaultFile = hook.SubagentsDir + "/" + hook.DefaultType + ".yaml"
	// starterDir has the starter that the profile took last, which tells its owner's edits apart.
	starterDir = "starter"
)

// Grants are the texts of the lead's grant and the sub-agents', by their paths in the profile.
type Grants map[string]string

// Names returns the paths that either has, in order.
func (g Grants) Names(other Grants) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(g)), maps.Keys(other))
	slices.Sort(names)
	return slices.Compact(names)
}

// Path returns where the profile keeps one of its [Grants].
func (p *Project) Path(name string) string { return filepath.Join(p.Profile, filepath.FromSlash(name)) }

// Grants returns those that the profile has.
func (p *Project) Grants() (Grants, error) { return readGrants(p.Profile) }

func readGrants(dir string) (Grants, error) {
	files, err := os.ReadDir(filepath.Join(dir, hook.SubagentsDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	names := []string{GrantFile}
	for _, file := range files {
		if filepath.Ext(file.Name()) == ".yaml" {
			names = append(names, path.Join(hook.SubagentsDir, file.Name()))
		}
	}
	grants := Grants{}
	for _, name := range names {
		file := filepath.Join(dir, filepath.FromSlash(name))
		if _, err := os.Lstat(file); errors.Is(err, fs.ErrNotExist) { // a broken link is an error
			continue
		}
		text, err := textfile.ReadRaw(file, yamlfile.MaxBytes)
		if err != nil {
			return nil, err
		}
		grants[name] = string(text)
	}
	return grants, nil
}

// A Plan is what a profile is to hold.
type Plan struct {
	Grants Grants
	// Starter is set if the grants take one up.
	Starter Grants
}

// Complete returns the plan of a plain init. It keeps every grant, and widens no
// sub-agent's: only a profile without any gets those of the starter.
func Complete(own, starter Grants) Plan {
	plan := Plan{Grants: maps.Clone(own)}
	if _, has := own[GrantFile]; !has {
		plan.Starter = Grants{GrantFile: starter[GrantFile]}
		if len(own) == 0 {
			plan.Starter = starter
		}
		maps.Copy(plan.Grants, plan.Starter)
	}
	if _, has := own[DefaultFile]; !has && starter[DefaultFile] != "" {
		plan.Grants[DefaultFile] = starter[DefaultFile]
	}
	return plan
}

// Write carries a plan out. With a new starter, each file that changes is kept beside its successor.
func (p *Project) Write(plan Plan, undo *Undo) (kept []string, err error) {
	own, err := p.Grants()
	if err != nil {
		return nil, err
	}
	if plan.Starter != nil {
		for _, name := range own.Names(nil) {
			if own[name] != plan.Grants[name] {
				kept = append(kept, unused(p.Path(name)+".old"))
				if err := undo.write(kept[len(kept)-1], own[name]); err != nil {
					return nil, err
				}
			}
		}
		last, err := readGrants(p.Path(starterDir))
		if err == nil {
			err = replace(p.Path(starterDir), last, plan.Starter, undo)
		}
		if err != nil {
			return nil, err
		}
	}
	return kept, replace(p.Profile, own, plan.Grants, undo)
}

func unused(prefix string) string {
	for n := 1; ; n++ {
		if name := fmt.Sprintf("%s-%d", prefix, n); !stat.IsEntry(name) {
			return name
		}
	}
}

func replace(dir string, before, after Grants, undo *Undo) (err error) {
	path := func(name string) string { return filepath.Join(dir, filepath.FromSlash(name)) }
	for _, name := range before.Names(nil) { // first, since a new name may differ only in letter case
		if _, stays := after[name]; !stays && err == nil {
			if err = undo.Remember(path(name)); err == nil {
				err = os.Remove(path(name))
			}
		}
	}
	for _, name := range after.Names(nil) {
		if after[name] != before[name] && err == nil {
			err = undo.write(path(name), after[name])
		}
	}
	return err
}

// Undo has the steps that take a change back.
type Undo []func() error

// Remember adds a step that makes a file what it is now.
func (u *Undo) Remember(file string) error {
	text, err := textfile.ReadRaw(file, maxFileBytes)
	if err == nil {
		*u = append(*u, func() error { return wholefile.Rewrite(file, string(text)) })
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var made []string
	for ; isMissing(file); file = filepath.Dir(file) {
		made = append(made, file)
	}
	*u = append(*u, func() error {
		for i, name := range made {
			if err := os.Remove(name); err != nil && i == 0 && !isMissing(name) { // a folder may be in use by now
				return err
			}
		}
		return nil
	})
	return nil
}

func isMissing(file string) bool {
	_, err := os.Lstat(file)
	return errors.Is(err, fs.ErrNotExist) && file != filepath.Dir(file)
}

func (u *Undo) write(file, text string) error {
	if err := u.Remember(file); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	return wholefile.Rewrite(file, text)
}

// Run takes the steps, the latest first.
func (u Undo) Run() (err error) {
	for _, step := range slices.Backward(u) {
		err = errors.Join(err, step())
	}
	return err
}
