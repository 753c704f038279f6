package mcpinit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/rogpeppe/go-internal/lockedfile"

	"github.com/mandat/mandat/internal/agent/hostfile"
)

// ErrNoServer says that every server was left as it is. The report has the reasons.
var ErrNoServer = errors.New("no server can be guarded, so nothing was changed")

// Apply guards the servers. After an error the host's file is as it was.
func (s *Setup) Apply(ctx context.Context) error {
	p := s.profile
	unlock, err := s.lock()
	if err != nil {
		return err
	}
	defer unlock()
	config, err := p.readConfig()
	if err != nil {
		return err
	}
	if _, err := readGrant(p.Grant()); err != nil {
		return err
	}
	if err := s.survey(ctx, config); err != nil {
		return err
	}
	if len(s.guarded()) == 0 && p.Address == "" {
		return ErrNoServer
	}
	for _, step := range []func() error{
		func() error { return s.chooseAddress(ctx) },
		func() error { return s.reach(ctx) },
		func() error { return s.nameVerifiers(ctx) },
		func() error { return s.keepEntries(config) },
		func() error { return s.enrolVerifiers(ctx) },
		func() error { return s.followHooks(ctx) },
		s.draftGrant, s.passHooks, p.save, s.pin,
		func() error { return s.enrolLead(ctx) },
		func() error { return s.writeConfig(config) },
		s.keepLaunches,
		func() error { return s.runGateway(ctx, config) },
		s.pointHost,
	} {
		if err := step(); err != nil {
			// After Ctrl-C, a step would blame whatever it was waiting for.
			return fmt.Errorf("%s is as it was; run this again, or with --undo to end what has been set up: %w", s.File, cmp.Or(context.Cause(ctx), err))
		}
	}
	if err = s.retire(ctx); err == nil && p.Hooks != nil {
		err = s.stopOwnLead(ctx, "the hooks' lead has taken over")
	}
	if err != nil {
		s.warn("a key that is no longer used could not be withdrawn; run this again: %v", err)
	}
	s.Gateway, s.Config, s.Journal = "http://"+p.Address, p.config(), p.Journal()
	s.Credential, s.Grant, s.Hooks = p.Credential(), p.Grant(), p.Hooks != nil
	return nil
}

// lock keeps out other runs, also for other files, which could pick the same names.
func (s *Setup) lock() (unlock func(), err error) {
	p := s.profile
	if err := os.MkdirAll(filepath.Dir(p.dir), 0o700); err != nil {
		return nil, err
	}
	if unlock, err = lockedfile.MutexAt(filepath.Join(filepath.Dir(p.dir), "lock")).Lock(); err != nil {
		return nil, err
	}
	if now, _ := os.ReadFile(p.path(savedFile)); !bytes.Equal(now, p.read) || !s.file.IsCurrent() {
		unlock()
		return nil, errors.New("this file's servers have just been changed, by you or by another run; run this again")
	}
	return unlock, nil
}

func (s *Setup) reach(ctx context.Context) (err error) {
	if s.operator, err = s.options.Reach(ctx); err == nil {
		s.Authority, s.PID = s.operator.Issuer, s.operator.PID
	}
	return err
}

func (s *Setup) keepLaunches() error {
	for _, server := range s.guarded() {
		s.profile.Servers[server.Verifier].Launch = server.launch
	}
	return s.profile.save()
}

func (s *Setup) pointHost() error {
	var changed []hostfile.Entry
	for _, server := range s.guarded() {
		e := server.entry.Running(s.connect(server))
		if server.Changed = e.Text != server.entry.Text; server.Changed {
			changed = append(changed, e)
		}
		s.profile.Servers[server.Verifier].Guarded = e.Text
	}
	if err := s.profile.save(); err != nil {
		return err
	}
	return s.writeHost(changed)
}

// writeHost also gives their own entries to the servers that are no longer guarded.
func (s *Setup) writeHost(changed []hostfile.Entry) error {
	for _, server := range s.Servers {
		if server.Changed && !server.Guarded {
			changed = append(changed, server.own)
		}
	}
	if changed == nil {
		return nil
	}
	return s.file.Write(changed)
}

// connect returns the command for an entry, with any flags that its owner has added, such as --wait.
func (s *Setup) connect(server *Server) []string {
	if !server.wasGuarded {
		return slices.Concat([]string{s.options.Program, "connect", "--as", s.profile.Credential()}, s.options.Flags, []string{server.URL})
	}
	command := server.entry.Connect()
	if command[1] == "connect" { // and not a program that runs it
		command[0] = s.options.Program
	}
	for i, word := range command[1:] {
		if command[i] == "--as" {
			command[i+1] = s.profile.Credential()
		} else if slices.Contains(s.profile.Servers[server.Verifier].URLs, word) {
			command[i+1] = server.URL
		}
	}
	return command
}
