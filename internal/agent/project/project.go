// Package project puts a coding agent in one folder under Mandat, and undoes it.
//
// The project gets only the hooks in the host's settings. Its key and grants
// are in a profile outside it, where neither the agent nor a cloned repository
// can change them.
package project

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/agent/hook"
	"github.com/mandat/mandat/internal/agent/session"
	"github.com/mandat/mandat/internal/sys/realpath"
	"github.com/mandat/mandat/internal/sys/wholefile"
	"github.com/mandat/mandat/internal/text/jsondoc"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

// Project is a folder, as one host uses it.
type Project struct {
	Host    Host
	Dir     string
	Profile string
	// Name suits a lead.
	Name string
}

var unsuitable = regexp.MustCompile(`[^a-z0-9]+`)

// At returns the project in the working folder, whose profile is below data.
func At(host Host, data string) (*Project, error) { return In(".", host, data) }

// In is [At] for another folder.
func In(dir string, host Host, data string) (*Project, error) {
	dir, err := resolve(dir)
	if err != nil {
		return nil, err
	}
	if data, err = resolve(data); err != nil {
		return nil, err
	}
	return in(dir, host, data), nil
}

// in takes folders whose links are resolved.
func in(dir string, host Host, data string) *Project {
	p := &Project{Host: host, Dir: dir}
	folder := strings.Trim(unsuitable.ReplaceAllString(strings.ToLower(filepath.Base(dir)), "-"), "-")
	p.Name = strings.TrimPrefix(fmt.Sprintf("%.32s-%s", folder, host.Name), "-")
	sum := sha256.Sum256([]byte(dir))
	p.Profile = filepath.Join(data, "projects", fmt.Sprintf("%s-%x", p.Name, sum[:4]))
	return p
}

// Around returns what init has set up for the working folder, or else for the
// nearest folder above it: a project for each host.
func Around(data string) (found []*Project) {
	dir, err := resolve(".")
	if err == nil {
		data, err = resolve(data)
	}
	for last := ""; err == nil && found == nil && dir != last; last, dir = dir, filepath.Dir(dir) {
		for _, host := range []Host{ClaudeCode, Cursor} {
			p := in(dir, host, data)
			if _, err := os.Stat(p.Grant()); err == nil {
				found = append(found, p)
			}
		}
	}
	return found
}

func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return realpath.Resolve(path)
}

// Grant returns the path of the lead's grant.
func (p *Project) Grant() string { return filepath.Join(p.Profile, grantFile) }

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
	path, err := resolve(path)
	if err == nil {
		rest, err = filepath.Rel(p.Dir, path)
	}
	return rest, err == nil && filepath.IsLocal(rest)
}

// Prepare writes the starter grants if there are none, and returns the lead's.
// It fails now for whatever would keep the hooks from being installed.
func (p *Project) Prepare() (grant.Request, error) {
	home, _ := os.UserHomeDir() // if there is none, the profile's place decides
	if rest, inside := p.within(home); home != "" && inside && rest == "." || p.Dir == filepath.Dir(p.Dir) {
		return grant.Request{}, errors.New("this folder holds far more than a project; run init in the project's own")
	}
	if _, inside := p.within(p.Profile); inside {
		return grant.Request{}, errors.New("the data folder is in the project, where its keys could reach the agent or git; give --data DIR")
	}
	state, err := session.Root()
	if err != nil {
		return grant.Request{}, err
	}
	if _, inside := p.within(state); inside {
		return grant.Request{}, fmt.Errorf("%s is in the project, where its keys could reach the agent or git; set XDG_STATE_HOME to a folder outside it", state)
	}
	if _, err := p.withHooks("mandat"); err != nil {
		return grant.Request{}, err
	}
	if err := p.writeStarters(); err != nil {
		return grant.Request{}, err
	}
	request, err := yamlfile.ReadGrant(p.Grant())
	if err != nil {
		return request, err
	}
	ceiling, err := request.Ceiling()
	if err != nil {
		return request, fmt.Errorf("%s: %w", p.Grant(), err)
	}
	// A sub-agent's refusal would otherwise show only when one starts.
	dir := filepath.Join(p.Profile, hook.SubagentsDir)
	files, _ := os.ReadDir(dir) // Cursor has none
	for _, file := range files {
		if filepath.Ext(file.Name()) != ".yaml" {
			continue
		}
		child, err := yamlfile.ReadGrant(filepath.Join(dir, file.Name()))
		if err != nil {
			return request, err
		}
		if _, err := ceiling.Narrow(child); err != nil && ceiling.Depth() > 0 {
			return request, fmt.Errorf("%s: %w", filepath.Join(dir, file.Name()), err)
		}
	}
	return request, nil
}

func (p *Project) withHooks(command string) (*jsondoc.Document, error) {
	d, err := readSettings(p.Settings())
	if err != nil {
		return nil, err
	}
	if err := p.Host.install(d, command); err != nil {
		return nil, fmt.Errorf("%s was left as it is: %w", p.Settings(), err)
	}
	return d, nil
}

// Command returns the shell line that runs the hook.
func (p *Project) Command(program string, flags ...string) string {
	call, escaped := "", `'\''`
	if p.usesPowerShell() {
		call, escaped = "& ", "''"
	}
	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", escaped) + "'" }
	line := call + quote(program) + p.Host.mark() + quote(p.Profile)
	for _, flag := range flags {
		line += " " + quote(flag)
	}
	return line
}

func (p *Project) usesPowerShell() bool {
	return runtime.GOOS == "windows" && p.Host.Name == Cursor.Name
}

// Install merges the hooks into the host's settings, and keeps those out of git.
func (p *Project) Install(ctx context.Context, command string) error {
	d, err := p.withHooks(command)
	if err != nil {
		return err
	}
	if err := wholefile.Rewrite(p.Settings(), d.String()); err != nil {
		return err
	}
	return p.exclude(ctx, true)
}

// Uninstall takes the hooks out again.
func (p *Project) Uninstall(ctx context.Context) error {
	d, err := readSettings(p.Settings())
	if err != nil {
		return err
	}
	before := d.String()
	p.Host.uninstall(d)
	info, _ := os.Lstat(p.Settings()) // it was just read
	switch {
	case d.String() == before:
	case isBare(d) && info != nil && info.Mode().IsRegular():
		err = os.Remove(p.Settings())
		_ = os.Remove(filepath.Dir(p.Settings())) // if it is empty
	default:
		err = wholefile.Rewrite(p.Settings(), d.String())
	}
	return errors.Join(err, p.exclude(ctx, false))
}

// Prove runs the hook as the host would, for a read of the lead's own key, and
// returns the denial. Only a denial by the grant counts.
func (p *Project) Prove(ctx context.Context, program string, flags ...string) (string, error) {
	flags = append(slices.Clone(flags), "--no-journal") // the probe is none of the agent's calls
	id := "init-" + strings.ToLower(rand.Text())
	run := func(event map[string]any) (int, string, error) {
		input, err := json.Marshal(event)
		if err != nil {
			return 0, "", err
		}
		cmd := exec.CommandContext(ctx, "sh", "-c", p.Command(program, flags...)) //nolint:gosec // it is what the host will run
		if runtime.GOOS == "windows" {
			cmd = exec.CommandContext(ctx, program, append([]string{"hook", p.Host.Name, "--profile", p.Profile}, flags...)...) //nolint:gosec // this program
		}
		var said bytes.Buffer
		cmd.Stdin, cmd.Stderr, cmd.Env = bytes.NewReader(input), &said, append(os.Environ(), "MANDAT_CREDENTIAL=")
		if err := cmd.Run(); cmd.ProcessState == nil {
			return 0, "", err
		}
		line, _, _ := strings.Cut(said.String(), "\n")
		return cmd.ProcessState.ExitCode(), line, nil
	}
	read, end := p.Host.probe(id, p.Credential())
	code, said, err := run(read)
	_, _, _ = run(end) // at worst the session lasts its ttl
	switch {
	case err != nil:
		return "", err
	case code == 0:
		return "", fmt.Errorf("%s lets the agent read its own key", p.Grant())
	case code != 2 || (!strings.HasSuffix(said, "(argument)") && !strings.HasSuffix(said, "(tool)")):
		return "", fmt.Errorf("every call will fail: %s", said)
	}
	return said, nil
}

// Warnings lists what could defeat the hooks, or the agent.
func (p *Project) Warnings(ctx context.Context, program string) (warnings []string) {
	if _, inside := p.within(program); inside {
		warnings = append(warnings, program+" is in the project, where the agent could replace it; install it elsewhere and run init again")
	}
	if os.Getenv("MANDAT_CREDENTIAL") != "" {
		warnings = append(warnings, "MANDAT_CREDENTIAL is set, and the hooks would act as that in place of the project's lead; start the host without it")
	}
	if _, tracked := p.git(ctx, "ls-files", "--error-unmatch", p.Host.file); tracked {
		warnings = append(warnings, "git tracks "+p.Host.file+"; do not commit the hooks, which would deny every call on another machine")
	}
	for _, path := range []string{p.Settings(), filepath.Join(filepath.Dir(p.Settings()), "settings.json")} {
		if d, err := readSettings(path); err == nil {
			if off, found := d.Find(d.Root(), "disableAllHooks"); found && d.Value(off).Kind() == 't' {
				warnings = append(warnings, path+" sets disableAllHooks, so nothing is checked")
			}
		}
	}
	request, _ := yamlfile.ReadGrant(p.Grant()) // Prepare has read it
	ceiling, _ := request.Ceiling()
	for _, w := range ceiling.Warnings() {
		warnings = append(warnings, fmt.Sprintf("%s: %s: %s", p.Grant(), w.Field, w.Message))
	}
	args, _ := json.Marshal(map[string]string{"file_path": filepath.Join(p.Dir, "README.md")})
	if err := ceiling.Allows(grant.Call{Tool: "host/Read", Tier: grant.Read, Args: args}); err != nil {
		warnings = append(warnings, "the grant does not let the agent read the project's README.md: "+err.Error())
	}
	return warnings
}
