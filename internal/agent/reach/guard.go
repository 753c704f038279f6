package reach

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/agent/program"
	"github.com/mandat/mandat/internal/sys/realpath"
	"github.com/mandat/mandat/internal/sys/stat"
)

// A Guard is where Mandat itself is on this machine.
type Guard struct {
	// Private are the files and folders with its keys, grants and journals.
	Private []string
	// Program is the file that the hook runs.
	Program string
	// Settings are hosts' settings that a link or a variable may have put under another name.
	Settings []string
}

// ownCommand is how a sighting of the mandat command is listed.
const ownCommand = "mandat"

// hookSettings are the files that can switch a host's hooks off, by their folder's name.
var hookSettings = map[string][]string{
	".claude":     {"settings.json", "settings.local.json"},
	".cursor":     {"hooks.json"},
	"claude-code": {"managed-settings.json"},
	"claudecode":  {"managed-settings.json"},
}

func isSettingsFolder(place string) bool {
	name := strings.ToLower(filepath.Base(place))
	return name[0] == '.' && hookSettings[name] != nil
}

func isSettingsFile(place string) bool {
	folder, name := filepath.Split(strings.ToLower(place))
	return slices.Contains(hookSettings[filepath.Base(folder)], name)
}

// sightings are what a call seems to touch, even one that cannot be read with
// certainty. They can refuse it, and never let it pass.
type sightings struct {
	opened, changed []string // places
	programs        []string
}

// add takes in a path, and the places that it leads to if it could be followed.
func (s *sightings) add(role program.Role, path string, places []string) {
	if role == program.List || len(path) > maxPathBytes {
		return
	}
	if filepath.IsAbs(path) {
		places = append(slices.Clip(places), withoutProse(filepath.Clean(path)))
	}
	s.opened = append(s.opened, places...)
	switch role {
	case program.Write, program.Move, program.Arrive:
		s.changed = append(s.changed, places...)
	case program.Create: // a folder keeps what it holds
		s.changed = append(s.changed, slices.DeleteFunc(slices.Clone(places), isSettingsFolder)...)
	}
}

// guess takes in a word that no description explains. Unless the disk bears it
// out, it is more likely text, as in s/process.env/x/.
func (s *sightings) guess(word, path string, places []string, changes bool) {
	folder, name := filepath.Split(path)
	home := expandHome("~/.")
	switch {
	case stat.IsEntry(path), name != "" && strings.Contains(word, "/") && stat.IsFolder(folder), strings.HasPrefix(path, home):
		role := program.Read
		if changes && !stat.IsFolder(path) { // what an unknown program does with a folder is for a person to judge
			role = program.Write
		}
		s.add(role, path, places)
	case changes && word == ownCommand: // as after sudo, xargs or pkill
		s.programs = append(s.programs, word)
	}
}

// touched returns the parts of the guard among the sightings.
func (g Guard) touched(s sightings) []string {
	parts := within(s.opened, g.Private)
	parts = append(parts, within(s.changed, append(slices.Clip(g.Settings), g.Program))...)
	for _, place := range s.changed {
		if isSettingsFolder(place) || isSettingsFile(place) {
			parts = append(parts, place)
		}
	}
	for _, name := range s.programs {
		if base := strings.TrimSuffix(strings.ToLower(filepath.Base(name)), ".exe"); base == ownCommand || name == g.Program {
			parts = append(parts, ownCommand)
		}
	}
	return asSet(parts)
}

// within returns the places at or below where any of the roots leads. It ignores
// letter case, as the file systems of macOS and Windows do.
func within(places, roots []string) (found []string) {
	const separator = string(filepath.Separator)
	for i := 0; len(places) > 0 && i < len(roots); i++ {
		root, err := realpath.Resolve(roots[i])
		for _, place := range places {
			if err == nil && strings.HasPrefix(strings.ToLower(place)+separator, strings.ToLower(root)+separator) {
				found = append(found, place)
			}
		}
	}
	return found
}
