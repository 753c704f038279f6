package project

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/agent/hook"
	"github.com/mandat/mandat/internal/text/jsondoc"
	"github.com/mandat/mandat/internal/text/shell"
	"github.com/mandat/mandat/internal/text/textfile"
)

// ErrNoHooks says that a host's settings have none of Mandat's.
var ErrNoHooks = errors.New("has no hooks of Mandat's")

// Guarded is [Around] for what is meant to be guarded now: a folder with a lead or
// with hooks, even if it has lost the other.
func Guarded(data string) []*Project {
	return nearest(data, func(p *Project) bool {
		text, _ := textfile.ReadRaw(p.Settings(), maxFileBytes) // it may be damaged
		return !isMissing(p.Credential()) || strings.Contains(string(text), p.Host.mark())
	})
}

// Hooks are what a host's settings really hold.
type Hooks struct {
	Program, Profile string
	Flags            []string
	// Missing are the events without the hook, and Open those at which a call could get past it.
	Missing, Open []string
}

// Hooks reads the settings, and runs nothing that they name.
func (p *Project) Hooks() (hooks Hooks, err error) {
	d, err := readSettings(p.Settings())
	if err != nil {
		return hooks, err
	}
	events := slices.Concat(p.Host.gates, p.Host.notices)
	for _, event := range events {
		if words := p.Host.ownWords(d, event); hooks.Program == "" && len(words) > 4 && words[3] == "--profile" {
			hooks.Program, hooks.Profile, hooks.Flags = words[0], words[4], words[5:]
		}
	}
	if hooks.Program == "" {
		return hooks, fmt.Errorf("%s %w", p.Settings(), ErrNoHooks)
	}
	command := (&Project{Host: p.Host, Profile: hooks.Profile}).Command(hooks.Program)
	for _, event := range events {
		if !isInstalled(d, event, command, false) {
			hooks.Missing = append(hooks.Missing, event)
		} else if !isInstalled(d, event, command, slices.Contains(p.Host.gates, event)) {
			hooks.Open = append(hooks.Open, event)
		}
	}
	return hooks, nil
}

// ownWords returns the words with which an event runs Mandat, if they can be read.
func (h Host) ownWords(d *jsondoc.Document, event string) []string {
	_, n, found := h.findOwn(d, event)
	var entry struct {
		group
		handler
	}
	if !found || json.Unmarshal(d.Value(n), &entry) != nil {
		return nil
	}
	commands, refusal := shell.Parse(strings.TrimPrefix(append(entry.Hooks, entry.handler)[0].Command, "& "))
	if refusal != nil {
		return nil
	}
	return commands[0].Words
}

// managedDir holds the settings that an organisation gives Claude Code.
var managedDir = map[string]string{
	"linux": "/etc/claude-code", "darwin": "/Library/Application Support/ClaudeCode", "windows": `C:\Program Files\ClaudeCode`,
}[runtime.GOOS]

// overrides returns the gaps that Claude Code's other settings make.
func (p *Project) overrides() (gaps []Gap) {
	if p.Host.Name != ClaudeCode.Name {
		return nil
	}
	var managed []string
	if managedDir != "" {
		parts, _ := filepath.Glob(filepath.Join(managedDir, "managed-settings.d", "*.json")) // the pattern is sound
		managed = append([]string{filepath.Join(managedDir, "managed-settings.json")}, parts...)
	}
	all := append([]string{filepath.Join(hook.ClaudeDir(), "settings.json"), filepath.Join(filepath.Dir(p.Settings()), "settings.json"), p.Settings()}, managed...)
	for _, s := range []struct {
		key, effect string
		files       []string
	}{
		{"disableAllHooks", "nothing is checked", all},
		{"allowManagedHooksOnly", "nothing is checked", managed},
		{"env.MANDAT_CREDENTIAL", "the hooks act as that in place of the project's lead", all},
	} {
		if file := switchedOn(s.files, strings.Split(s.key, ".")); slices.Contains(managed, file) {
			gaps = append(gaps, Gap{Problem: file + " sets " + s.key + ", so " + s.effect, Mend: "ask its administrator to take that key out"})
		} else if file != "" {
			gaps = append(gaps, Gap{Problem: file + " sets " + s.key + ", so " + s.effect, Mend: "take that key out"})
		}
	}
	return gaps
}

// switchedOn returns the last file that has a key, unless that sets it to nothing.
func switchedOn(files, key []string) string {
	for _, file := range slices.Backward(files) {
		if d, err := readSettings(file); err == nil {
			if n, found := d.Find(d.Root(), key...); found && slices.Contains([]string{"false", "null", `""`}, string(d.Value(n))) {
				return ""
			} else if found {
				return file
			}
		}
	}
	return ""
}
