// Package mcpinit puts the servers in an MCP host's file behind a gateway, and undoes it.
//
// [Open] reads, and says what would change. [Setup.Apply] and [Setup.Undo] change
// it. All that Mandat keeps for one file is in a profile in the data folder. An
// entry is saved there before the host's file loses it, and forgotten only once
// the file has it back. Any step can be repeated, so a run that was cut short
// is finished by the next.
package mcpinit

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/agent/hostfile"
	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/sys/wholefile"
	"github.com/mandat/mandat/internal/text/terminal"
)

const (
	version     = 1
	profilesDir = "mcp"
	savedFile   = "saved.json"
)

// A Profile is the folder for one host's file, and what is saved in it.
type Profile struct {
	Version int `json:"version"`
	// File is the host's, as it was given, and Target where its links lead.
	File    string `json:"file"`
	Target  string `json:"target"`
	Address string `json:"address,omitzero"`
	// Name starts the name of the file's own lead.
	Name string `json:"name"`
	// Hooks is set while the servers' tools are in a coding agent's grant.
	Hooks *hooks `json:"hooks,omitzero"`
	// Skipped are the names of the entries that their owner wants left alone.
	Skipped []string `json:"skipped,omitempty"`
	// Servers are by their verifiers' names.
	Servers map[string]*saved `json:"servers"`

	dir  string
	read []byte // savedFile, when it was loaded
}

// hooks is what "mandat init claude-code" has set up.
type hooks struct {
	Name    string `json:"name"`
	Profile string `json:"profile"`
}

func (h *hooks) project() *project.Project { return &project.Project{Profile: h.Profile} }

// saved is what is kept of one server. An undo leaves only what the next run needs to go on.
type saved struct {
	ID string `json:"id"`
	// Drafted says that the grant has had its tools, so that any it lacks were taken out.
	Drafted bool `json:"drafted,omitzero"`
	// Original is the entry's text without Mandat, and Guarded with it.
	Original string `json:"original,omitzero"`
	Guarded  string `json:"guarded,omitzero"`
	// URLs are those that the gateway has had for it. They mark its entry, under any name.
	URLs []string `json:"urls,omitempty"`
	// Launch is what the gateway's configuration was last given.
	Launch hostfile.Launch `json:"launch,omitzero"`
	// Retired is the key, which nobody has, that holds the verifier's name while it is not in use.
	Retired did.DID `json:"retired,omitzero"`
	// Hook is the entry that lets its calls past the hooks.
	Hook string `json:"hook,omitzero"`
}

// Profiles returns those in a data folder that can be read.
func Profiles(data string) (found []*Profile) {
	data, _ = filepath.Abs(data)                            // fails only without a working folder
	dirs, _ := os.ReadDir(filepath.Join(data, profilesDir)) // there may be none
	for _, dir := range dirs {
		if p, err := load(filepath.Join(data, profilesDir, dir.Name())); err == nil && p.read != nil {
			found = append(found, p)
		}
	}
	return found
}

// Of returns the profile of a Claude Code project's own servers, if they are guarded.
func Of(p *project.Project, data string) *Profile {
	for _, file := range Profiles(data) {
		if p.Host.Name == project.ClaudeCode.Name && file.Address != "" && stat.IsSame(file.File, filepath.Join(p.Dir, ".mcp.json")) {
			return file
		}
	}
	return nil
}

// Command returns the line that runs init for a host's file.
func Command(file string) string { return "mandat init mcp " + terminal.Word(file) }

func load(dir string) (*Profile, error) {
	p := &Profile{Version: version, Servers: map[string]*saved{}, dir: dir}
	var err error
	if p.read, err = os.ReadFile(p.path(savedFile)); errors.Is(err, fs.ErrNotExist) {
		return p, nil
	} else if err != nil {
		return nil, err
	}
	if json.Unmarshal(p.read, p) != nil || p.Version != version { // the error could quote a secret
		return nil, fmt.Errorf("%s is damaged, or from a later Mandat; it holds the servers' own entries, so keep it", p.path(savedFile))
	}
	return p, nil
}

// profileFor also finds the profile of a file that has been moved, whatever is in its old place.
func profileFor(file *hostfile.File, target, data string) (*Profile, error) {
	profiles := Profiles(data)
	for _, fits := range []func(*Profile) bool{
		func(p *Profile) bool { return p.Target == target && p.guardsAny(file) },
		func(p *Profile) bool {
			if !p.guardsAny(file) {
				return false
			}
			old, err := hostfile.Read(p.Target)
			return errors.Is(err, fs.ErrNotExist) || err == nil && !p.guardsAny(old)
		},
		func(p *Profile) bool { return p.Target == target },
	} {
		if i := slices.IndexFunc(profiles, fits); i >= 0 {
			return profiles[i], nil
		}
	}
	// A file that has moved away keeps the folder that was named after this place.
	for sum := sha256.Sum256([]byte(target)); ; sum = sha256.Sum256(sum[:]) {
		p, err := load(filepath.Join(data, profilesDir, fmt.Sprintf("%s-%x", leadName(file), sum[:4])))
		if err != nil || p.read == nil || p.Target == target {
			return p, err
		}
	}
}

func (p *Profile) save() error {
	data, err := json.Marshal(p, jsontext.WithIndent("  "), json.Deterministic(true))
	if err != nil {
		return errors.New("a server's settings or a variable's value is not Unicode")
	}
	return writePrivate(p.path(savedFile), data)
}

func writePrivate(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return wholefile.Rewrite(path, string(data))
}

func (p *Profile) path(names ...string) string {
	return filepath.Join(append([]string{p.dir}, names...)...)
}

// Journal returns the path of the gateway's.
func (p *Profile) Journal() string { return p.path("journal.jsonl") }

// Grant returns the path of the grant that has the servers' tools.
func (p *Profile) Grant() string {
	if p.Hooks != nil {
		return p.Hooks.project().Grant()
	}
	return p.ownGrant()
}

// Credential returns the path of that of the lead which holds [Profile.Grant].
func (p *Profile) Credential() string {
	if p.Hooks != nil {
		return p.Hooks.project().Credential()
	}
	return p.ownCredential()
}

func (p *Profile) ownGrant() string      { return p.path("grant.yaml") }
func (p *Profile) ownCredential() string { return p.path("lead.json") }
func (p *Profile) config() string        { return p.path("gateway.yaml") }

// A server's files, from the profile.
func keyFile(verifier string) string    { return "servers/" + verifier + "/verifier.json" }
func toolsFile(verifier string) string  { return "servers/" + verifier + "/tools.yaml" }
func secretsDir(verifier string) string { return "servers/" + verifier + "/secrets" }

// slug leaves room for a number in a party's name.
func slug(name string) string {
	return strings.TrimSuffix(fmt.Sprintf("%.40s", project.Slug(name)), "-")
}

func leadName(file *hostfile.File) string {
	folder := filepath.Base(filepath.Dir(file.Path))
	if file.Project != "" {
		folder = filepath.Base(file.Project)
	}
	return strings.TrimPrefix(slug(folder)+"-mcp", "-")
}
