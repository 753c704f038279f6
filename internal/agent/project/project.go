// Package project puts a coding agent in one folder under Mandat, and undoes it.
//
// The project gets only the hooks in the host's settings. Its key and grants
// are in a profile outside it, where neither the agent nor a cloned repository
// can change them.
package project

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/mandat/mandat/internal/agent/hook"
	"github.com/mandat/mandat/internal/agent/session"
	"github.com/mandat/mandat/internal/sys/realpath"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/text/lazy"
)

// Project is a folder, as one host uses it.
type Project struct {
	Host    Host
	Dir     string
	Profile string
	// Name suits a lead.
	Name string
}

var unsuitable = lazy.Regexp(`[^a-z0-9]+`)

// Slug returns a name that suits a party, a URL and a folder, or nothing.
func Slug(name string) string {
	return strings.Trim(unsuitable().ReplaceAllString(strings.ToLower(name), "-"), "-")
}

// At returns the project in the working folder, whose profile is below data.
func At(host Host, data string) (*Project, error) { return In(".", host, data) }

// In is [At] for another folder.
func In(dir string, host Host, data string) (*Project, error) {
	dir, err := realpath.Of(dir)
	if err != nil {
		return nil, err
	}
	if data, err = realpath.Of(data); err != nil {
		return nil, err
	}
	return in(dir, host, data), nil
}

// in takes folders whose links are resolved.
func in(dir string, host Host, data string) *Project {
	p := &Project{Host: host, Dir: dir}
	p.Name = strings.TrimPrefix(fmt.Sprintf("%.32s-%s", Slug(filepath.Base(dir)), host.Name), "-")
	sum := sha256.Sum256([]byte(dir))
	p.Profile = filepath.Join(data, "projects", fmt.Sprintf("%s-%x", p.Name, sum[:4]))
	return p
}

// Around returns what init has set up for the working folder, or else for the
// nearest folder above it: a project for each host.
func Around(data string) []*Project {
	return nearest(data, func(p *Project) bool { return stat.Exists(p.Grant()) })
}

func nearest(data string, fits func(*Project) bool) (found []*Project) {
	dir, err := realpath.Of(".")
	if err == nil {
		data, err = realpath.Of(data)
	}
	for last := ""; err == nil && found == nil && dir != last; last, dir = dir, filepath.Dir(dir) {
		for _, host := range []Host{ClaudeCode, Cursor} {
			if p := in(dir, host, data); fits(p) {
				found = append(found, p)
			}
		}
	}
	return found
}

// Grant returns the path of the lead's grant.
func (p *Project) Grant() string { return filepath.Join(p.Profile, GrantFile) }

// Credential returns the path of the lead's credential.
func (p *Project) Credential() string { return filepath.Join(p.Profile, hook.CredentialFile) }

// HookJournal returns where a hook keeps its journal: in its profile, or without
// one beside the sessions. Both hold keys, so neither is in a project, where the
// agent or git could reach it. It is empty if there is no such place.
func HookJournal(profile string) string {
	if profile == "" {
		sessions, err := session.Root()
		if err != nil {
			return ""
		}
		profile = filepath.Dir(sessions)
	}
	return filepath.Join(profile, "journal.jsonl")
}

// Settings returns the path of the host's file.
func (p *Project) Settings() string { return filepath.Join(p.Dir, filepath.FromSlash(p.Host.file)) }

// within returns the rest of a path that lies in the project.
func (p *Project) within(path string) (rest string, inside bool) {
	path, err := realpath.Of(path)
	if err == nil {
		rest, err = filepath.Rel(p.Dir, path)
	}
	return rest, err == nil && filepath.IsLocal(rest)
}

// CheckPlace fails for a folder that cannot be guarded, and for settings that cannot take the hooks.
func (p *Project) CheckPlace() error {
	home, _ := os.UserHomeDir() // if there is none, the profile's place decides
	if rest, inside := p.within(home); home != "" && inside && rest == "." || p.Dir == filepath.Dir(p.Dir) {
		return errors.New("this folder holds far more than a project; run init in the project's own")
	}
	if _, inside := p.within(p.Profile); inside {
		return errors.New("the data folder is in the project, where its keys could reach the agent or git; give --data DIR")
	}
	state, err := session.Root()
	if err != nil {
		return err
	}
	if _, inside := p.within(state); inside {
		return fmt.Errorf("%s is in the project, where its keys could reach the agent or git; set XDG_STATE_HOME to a folder outside it", state)
	}
	_, err = p.withHooks("mandat")
	return err
}
