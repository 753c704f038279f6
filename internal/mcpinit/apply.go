package mcpinit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/mandat/mandat/internal/agent/hostfile"
)

// ErrNoServer says that every server was left as it is. The report has the reasons.
var ErrNoServer = errors.New("no server can be guarded, so nothing was changed")

// Apply guards the servers. After an error the host's file is as it was.
func (s *Setup) Apply(ctx context.Context) error {
	p := s.profile
	unlock, err := p.lock()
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
		s.chooseAddress,
		func() error { return s.reach(ctx) },
		func() error { return s.nameVerifiers(ctx) },
		s.keepEntries,
		func() error { return s.enrolVerifiers(ctx) },
		func() error { return s.followHooks(ctx) },
		s.draftGrant, s.passHooks, p.save, s.pin,
		func() error { return s.enrolLead(ctx) },
		func() error { return s.writeConfig(config) },
		s.keepLaunches,
		func() error { return s.runGateway(ctx) },
		s.pointHost,
	} {
		if err := step(); err != nil {
			return fmt.Errorf("%s is as it was: %w", s.File, err)
		}
	}
	if err = s.retire(ctx); err == nil && p.Hooks != nil {
		err = s.stopOwnLead(ctx, "the hooks' lead has taken over")
	}
	if err != nil {
		s.warn("a key that is no longer used could not be withdrawn; run this again: %v", err)
	}
	s.Gateway, s.Config, s.Journal = "http://"+p.Address, p.config(), p.Journal()
	s.Credential, s.Grant, s.Hooks = p.credential(), p.Grant(), p.Hooks != nil
	return nil
}

func (s *Setup) reach(ctx context.Context) (err error) {
	if err := os.MkdirAll(s.options.Data, 0o700); err != nil {
		return err
	}
	if s.authority, err = s.options.Reach(ctx); err == nil {
		s.Authority, s.PID = s.authority.Issuer, s.authority.PID
	}
	return err
}

// keepEntries saves each entry, and what will stand in its place.
func (s *Setup) keepEntries() error {
	for _, server := range s.guarded() {
		saved := s.profile.Servers[server.Verifier]
		server.URL = "http://" + s.profile.Address + "/" + server.Verifier
		if !slices.Contains(saved.URLs, server.URL) {
			saved.URLs = append(saved.URLs, server.URL)
		}
		// The host's file may stay as it is, and must then still be known.
		saved.ID, saved.Original, saved.Guarded = server.entry.ID, server.own.Text, ""
		if server.wasGuarded {
			saved.Guarded = server.entry.Text
		}
	}
	return s.profile.save()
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
	if err := s.profile.save(); err != nil || changed == nil {
		return err
	}
	return s.file.Write(changed)
}

// connect returns the command for an entry, with any flags that its owner has added, such as --wait.
func (s *Setup) connect(server *Server) []string {
	if !server.wasGuarded {
		return slices.Concat([]string{s.options.Program, "connect", "--as", s.profile.credential()}, s.options.Flags, []string{server.URL})
	}
	command := server.entry.Connect()
	if command[1] == "connect" { // and not a program that runs it
		command[0] = s.options.Program
	}
	for i, word := range command[1:] {
		if command[i] == "--as" {
			command[i+1] = s.profile.credential()
		} else if slices.Contains(s.profile.Servers[server.Verifier].URLs, word) {
			command[i+1] = server.URL
		}
	}
	return command
}

// Undo gives the host its entries back, and then ends all that served them. The
// grant, the pins and the journal stay.
func (s *Setup) Undo(ctx context.Context) error {
	p := s.profile
	if p.read == nil {
		if slices.ContainsFunc(s.file.Entries, hostfile.Entry.RunsConnect) {
			return fmt.Errorf("%s has nothing saved for %s; if init had another --data, or this file is a copy, give that", s.options.Data, s.File)
		}
		return nil
	}
	unlock, err := p.lock()
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.restoreHost(); err != nil {
		return err
	}
	isEnrolled := exists(p.ownCredential()) || p.Hooks != nil
	for verifier := range p.Servers {
		isEnrolled = isEnrolled || exists(p.path(keyFile(verifier)))
	}
	err = errors.Join(p.stopGateway(), s.forget())
	if err == nil && isEnrolled {
		err = s.withdraw(ctx)
	}
	if s.Grant = p.Grant(); err != nil {
		return fmt.Errorf("%s has its own entries back, but run this again to finish: %w", s.File, err)
	}
	return nil
}

func (s *Setup) restoreHost() error {
	config, err := s.profile.readConfig()
	if err != nil { // it may lead to a newer secret
		return fmt.Errorf("%w; mend that file, or delete it", err)
	}
	var changed []hostfile.Entry
	for _, server := range s.Servers {
		if server.wasGuarded {
			c, written := config.Servers[server.Verifier].In(s.profile.dir), s.profile.Servers[server.Verifier].Launch
			changed = append(changed, server.own.With("env", edits(c.Env, written.Env)).With("headers", edits(c.Headers, written.Headers)))
		}
	}
	if changed == nil {
		return nil
	}
	return s.file.Write(changed)
}

// forget deletes the secrets that the host's file has again.
func (s *Setup) forget() error {
	p := s.profile
	for _, verifier := range slices.Sorted(maps.Keys(p.Servers)) {
		kept := p.Servers[verifier]
		if slices.ContainsFunc(s.Servers, func(server *Server) bool { return server.Verifier == verifier && !server.own.RunsConnect() }) {
			p.Servers[verifier] = &saved{ID: kept.ID, Drafted: kept.Drafted, Retired: kept.Retired, Hook: kept.Hook}
		} else if kept.Original != "" {
			s.warn("the file no longer has %s as init wrote it, so its entry and secrets stay in %s", verifier, p.path(savedFile))
		}
		if err := os.RemoveAll(p.path(secretsDir(verifier))); err != nil {
			return err
		}
	}
	p.Address = ""
	return errors.Join(os.RemoveAll(p.config()), os.RemoveAll(p.log()), p.save())
}

func (s *Setup) withdraw(ctx context.Context) error {
	if err := s.reach(ctx); err != nil {
		return err
	}
	if s.profile.Hooks != nil {
		if err := s.leaveHooks(ctx); err != nil {
			return err
		}
	}
	return errors.Join(s.stopOwnLead(ctx, "mandat init mcp --undo"), s.retire(ctx))
}
