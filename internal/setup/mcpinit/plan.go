package mcpinit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/agent/hostfile"
	"github.com/mandat/mandat/internal/agent/reach"
	"github.com/mandat/mandat/internal/gateway"
	"github.com/mandat/mandat/internal/gateway/configfile"
	"github.com/mandat/mandat/internal/setup/local"
	"github.com/mandat/mandat/internal/sys/realpath"
	"github.com/mandat/mandat/internal/sys/stat"
)

// Options are the command line.
type Options struct {
	local.Access
	File, CA string
	// Listen is empty for the address of the last run, or a free one.
	Listen      string
	Undo, Repin bool
	// Skip, unless it is nil, replaces the names of the entries that are left alone.
	Skip []string
}

// A Report says what a run will do, and after it what it did. It holds no secret.
type Report struct {
	File       string `json:"file"`
	DryRun     bool   `json:"dry_run,omitzero"`
	Profile    string `json:"profile"`
	Authority  string `json:"authority,omitzero"`
	PID        int    `json:"pid,omitzero"` // if this run started the authority
	Gateway    string `json:"gateway,omitzero"`
	GatewayPID int    `json:"gateway_pid,omitzero"`
	Config     string `json:"config,omitzero"`
	Journal    string `json:"journal,omitzero"`
	Lead       string `json:"lead,omitzero"`
	Credential string `json:"credential,omitzero"`
	Grant      string `json:"grant,omitzero"`
	Applied    bool   `json:"applied"` // the lead had another grant
	// Hooks says that the lead and the grant are those of Claude Code's hooks.
	Hooks    bool      `json:"hooks"`
	Servers  []*Server `json:"servers"`
	Warnings []string  `json:"warnings"`
}

// A Server is an entry of the host's file.
type Server struct {
	Name    string `json:"name"`
	Guarded bool   `json:"guarded"`
	// Changed says that this run changes the entry.
	Changed bool `json:"changed"`
	// Reason says why it is not guarded.
	Reason string `json:"reason,omitzero"`
	// Runs is its program or its URL's host.
	Runs string `json:"runs,omitzero"`
	// Moved names what leaves the host's file.
	Moved     []string `json:"moved,omitempty"`
	Verifier  string   `json:"verifier,omitzero"`
	URL       string   `json:"url,omitzero"`
	Tools     int      `json:"tools,omitzero"`
	ToolsFile string   `json:"tools_file,omitzero"`

	// entry is as the file has it, and own as it would be without Mandat.
	entry, own hostfile.Entry
	// wasGuarded says that entry runs connect.
	wasGuarded bool
	launch     hostfile.Launch
	config     configfile.Server
	offer      *gateway.Offer // if it answered
	// unpinned are the tools that its tools file lacks.
	unpinned []gateway.ListedTool
}

// Program returns what the entry runs to reach the gateway, or nothing if it does not yet.
func (server *Server) Program() string {
	if !server.wasGuarded {
		return ""
	}
	return server.entry.Connect()[0]
}

// A Setup is one run for one host's file.
type Setup struct {
	Report

	options  Options
	file     *hostfile.File
	profile  *Profile
	operator *local.Operator
	// hooked is the project whose hooks see this file's calls.
	hooked *hooks
}

// Open changes nothing, and starts nothing.
func Open(ctx context.Context, o Options) (*Setup, error) {
	path, err := filepath.Abs(o.File)
	if err != nil {
		return nil, err
	}
	target, err := realpath.Resolve(path)
	if err != nil {
		return nil, err
	}
	if o.Data, err = filepath.Abs(o.Data); err != nil {
		return nil, err
	}
	s := &Setup{options: o}
	var unread error
	if s.file, unread = hostfile.Read(path); unread != nil {
		s.file = &hostfile.File{Path: path}
	}
	if s.profile, err = profileFor(s.file, target, o.Data); err != nil {
		return nil, err
	}
	// What was set up for a file that is gone can still be stopped.
	if unread != nil && (!o.Undo || !errors.Is(unread, fs.ErrNotExist) || s.profile.read == nil) {
		return nil, unread
	}
	s.profile.File, s.profile.Target, s.File, s.Profile = path, target, path, s.profile.dir
	s.profile.Name = cmp.Or(s.profile.Name, leadName(s.file))
	s.recognise()
	if o.Undo {
		for _, server := range s.Servers {
			server.Changed = server.wasGuarded
		}
		return s, nil
	}
	if len(s.Servers) == 0 && s.profile.read == nil {
		return nil, fmt.Errorf(`%s lists no server under "mcpServers" or "servers"`, path)
	}
	if err := s.takeSkips(); err != nil {
		return nil, err
	}
	if s.findHooks(); s.hooked != nil {
		if err := s.hooked.check(ctx); err != nil {
			return nil, err
		}
	}
	for _, server := range s.Servers {
		s.plan(server)
	}
	s.warnOfWithheld()
	return s, s.checkProject(ctx)
}

func (s *Setup) takeSkips() error {
	if s.options.Skip != nil {
		s.profile.Skipped = slices.DeleteFunc(s.options.Skip, func(name string) bool { return name == "" })
		for _, name := range s.profile.Skipped {
			if !slices.ContainsFunc(s.Servers, func(server *Server) bool { return server.Name == name }) {
				return fmt.Errorf("--skip: %s has no server named %q", s.File, name)
			}
		}
	}
	return nil
}

func (s *Setup) plan(server *Server) {
	if slices.Contains(s.profile.Skipped, server.Name) {
		server.Changed, server.Reason = server.own.Text != server.entry.Text, `you gave --skip for it; --skip "" skips none`
		return
	}
	var err error
	server.launch, err = server.own.Launch()
	if server.own.RunsConnect() {
		err = errors.New(`it runs "mandat connect" already, for a gateway that was not set up from this file`)
	}
	switch {
	case err != nil && !server.wasGuarded:
		server.leave(err)
		return
	case err != nil:
		server.launch = s.profile.Servers[server.Verifier].Launch
		if !errors.Is(err, hostfile.ErrDisabled) {
			s.warn("%s keeps the settings of the last run: %v", server.Name, err)
		}
	}
	server.Guarded = true
	server.inherit()
	if len(server.launch.Command) > 0 {
		program, _ := cutProgram(server.launch.Command[0])
		server.Runs = filepath.Base(program)
	} else if u, err := url.Parse(server.launch.URL); err == nil {
		server.Runs = u.Host
	}
	server.Moved = server.entry.Private(server.wasGuarded)
	server.Changed = !server.wasGuarded || len(server.Moved) > 0 ||
		s.Hooks != (s.profile.Hooks != nil) || s.options.Listen != "" && s.options.Listen != s.profile.Address
}

// cutProgram splits a command that is a whole shell line, whose rest may hold a secret.
func cutProgram(command string) (program, rest string) {
	if i := strings.IndexAny(command, " \t="); i >= 0 && !stat.Exists(command) {
		return command[:i], command[i:]
	}
	return command, ""
}

func (server *Server) leave(why error) {
	server.Guarded, server.Changed, server.Moved, server.Reason = false, false, nil, why.Error()
}

func (s *Setup) guarded() []*Server {
	return slices.DeleteFunc(slices.Clone(s.Servers), func(server *Server) bool { return !server.Guarded })
}

func (s *Setup) warn(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

// checkProject keeps the secrets from git.
func (s *Setup) checkProject(ctx context.Context) error {
	dir, name := filepath.Split(s.File)
	if _, err := reach.Git(ctx, dir, "ls-files", "--error-unmatch", "--", name); err == nil && s.profile.Address == "" {
		s.warn("git tracks %s: do not commit paths that only this machine has, and replace any secret that its history holds", name)
	}
	folder, _ := realpath.Resolve(s.file.Project)
	data, _ := realpath.Resolve(s.options.Data)
	home, _ := os.UserHomeDir()
	home, _ = realpath.Resolve(home)
	rest, _ := filepath.Rel(folder, data) // on another drive there is none
	if s.file.Project == "" || folder == home || !filepath.IsLocal(rest) {
		return nil
	}
	const inside = "the data folder is in the project, where its secrets could reach an agent or git; give --data DIR"
	if stat.Exists(filepath.Join(folder, ".git")) {
		return errors.New(inside)
	}
	s.warn(inside)
	return nil
}
