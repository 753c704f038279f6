package reach

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/agent/program"
	"github.com/mandat/mandat/internal/sys/stat"
)

// A command is one of a line's, while its places are added to the line.
type command struct {
	*line
	program.Use
	dirs []string // where it may run
	// mayFindFolders says that an earlier command may have made some.
	mayFindFolders bool

	enters   []string
	staged   []string // the words of a "git add"
	searched []string // folders
	compared int      // the operands that "git diff" may take for paths
}

func (c *command) addPlace(p program.Place) {
	if c.sketched {
		p.Word = strings.ReplaceAll(expandHome(p.Word), "*", "")
	}
	if isDevNull(p) || !c.spend(len(c.dirs)) {
		return
	}
	var places []string
	for _, dir := range c.dirs {
		for _, path := range c.pathsOf(p, dir) {
			places = append(places, c.locate(p, path)...)
		}
	}
	places = asSet(places)
	c.reads = append(c.reads, places...)
	switch p.Role {
	case program.Enter:
		c.enter(p.Word, places)
	case program.Within:
		c.dirs = places
	case program.Branch: // or a file, which may have been deleted
		c.writes = append(c.writes, places...)
		if slices.ContainsFunc(places, stat.IsEntry) {
			c.unusual = append(c.unusual, program.Oddity{Words: c.Name + " " + p.Word})
		}
	case program.Stage:
		c.staged = append(c.staged, p.Word)
	case program.Search, program.Compare:
		if p.Role == program.Compare && (slices.ContainsFunc(places, stat.IsEntry) || c.notReading != "") {
			c.compared++
		}
		c.searched = append(c.searched, slices.DeleteFunc(places, func(place string) bool { return !stat.IsFolder(place) })...)
	case program.Guess:
		c.guessed = append(c.guessed, places...)
		if c.GuessesChange {
			c.writes = append(c.writes, places...)
		}
	case program.Write, program.Create, program.Arrive, program.Move:
		c.change(p.Role, places)
	}
}

func isDevNull(p program.Place) bool {
	return p.Word == os.DevNull && (p.Role == program.Read || p.Role == program.Write || p.Role == program.Search)
}

// pathsOf minds that a file lands in the last operand if that is a folder, and otherwise takes its name.
func (c *command) pathsOf(p program.Place, dir string) []string {
	path := below(dir, p.Word)
	if p.Role != program.Arrive {
		return []string{path}
	}
	switch target := path[:max(0, strings.LastIndexByte(path, '/'))]; {
	case stat.IsFolder(target + "/"):
		return []string{path}
	case c.mayFindFolders:
		return []string{path, target}
	default:
		return []string{target}
	}
}

// locate returns where a path leads, and adds that to the sightings.
func (c *command) locate(p program.Place, path string) []string {
	places, err := placesOf(path)
	if err != nil {
		c.fail("%v", err)
	}
	switch {
	case p.Role != program.Guess && p.Role != program.Branch:
		c.seen.add(p.Role, path, places)
	case !c.Text[p.Word]:
		c.seen.guess(p.Word, path, places, c.GuessesChange)
	}
	// It is the link itself that mv takes away or replaces.
	if (p.Role == program.Move || p.Role == program.Create || p.Role == program.Arrive) && stat.IsLink(path) {
		folder, name := filepath.Split(path)
		around, _ := placesOf(folder) // it was followed just now
		for _, place := range around {
			places = append(places, filepath.Join(place, name))
		}
		c.rearranged = true
	}
	return places
}

func (c *command) enter(word string, places []string) {
	// The kernel follows a link before a "..", and cd goes back the way that it came.
	if word == "" || word[0] == '-' || word[0] == '+' {
		c.fail("it is not certain which folder cd leads to")
	} else if strings.Contains(word, "..") && c.passedLink {
		c.fail("a cd cannot use .. after one through a link")
	}
	var spelled []string
	for _, dir := range c.dirs {
		spelled = append(spelled, filepath.Clean(below(dir, word)))
	}
	c.enters, c.passedLink = places, c.passedLink || !slices.Equal(places, asSet(spelled))
}

func (c *command) change(role program.Role, places []string) {
	c.writes = append(c.writes, places...)
	c.created = c.created || role == program.Create
	for _, place := range places {
		c.rearranged = c.rearranged || isIgnoreFile(place) || role == program.Move && stat.IsFolder(place)
		if strings.EqualFold(filepath.Base(place), "HEAD") && !stat.IsFolder(place) {
			c.distrust(refuse("%q could make git take its folder for a repository", place))
		}
	}
}

// addUnnamed adds where the command reaches files that it does not name.
func (c *command) addUnnamed() {
	for _, dir := range c.dirs {
		if slices.Contains(c.Programs, "git") && c.spend(1) {
			if _, err := repositoryOf(dir); err != nil {
				c.fail("%v", err)
			}
		}
		if c.staged != nil && c.spend(treeLookups) {
			c.stagings = append(c.stagings, staging{dir, c.staged})
		}
	}
	// Given two paths, git diff may compare all that is in them, tracked or not.
	for _, folder := range asSet(c.searched) {
		if c.compared != 1 && c.spend(treeLookups) {
			c.trees = append(c.trees, tree{root: folder, filter: c.Filter, unsure: c.compared > 0 || c.Unusual != nil})
		}
	}
}
