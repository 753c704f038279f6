package mcpinit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/mandat/mandat/internal/agent/hostfile"
	"github.com/mandat/mandat/internal/gateway/configfile"
	"github.com/mandat/mandat/internal/sys/stat"
)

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
	unlock, err := s.lock()
	if err != nil {
		return err
	}
	defer unlock()
	config, err := p.readConfig()
	if err != nil { // it may lead to a newer secret
		return fmt.Errorf("%w; mend that file, or delete it", err)
	}
	if err := s.keepEntries(config); err != nil {
		return err
	}
	if err := s.writeHost(nil); err != nil {
		return err
	}
	isEnrolled := stat.Exists(p.ownCredential()) || p.Hooks != nil
	for verifier := range p.Servers {
		isEnrolled = isEnrolled || stat.Exists(p.path(keyFile(verifier)))
	}
	if err = p.Gateway().Stop(ctx); err == nil { // only its log shows that it runs
		err = s.forget(config)
	}
	if err == nil && isEnrolled {
		err = s.withdraw(ctx)
	}
	if s.Grant = p.Grant(); err != nil {
		return fmt.Errorf("%s has its own entries back, but run this again to finish: %w", s.File, err)
	}
	return nil
}

// forget deletes the secrets that the host's file has again.
func (s *Setup) forget(config configfile.File) error {
	p := s.profile
	for _, verifier := range slices.Sorted(maps.Keys(p.Servers)) {
		kept := p.Servers[verifier]
		delete(config.Servers, verifier)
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
	if err := errors.Join(os.RemoveAll(p.Gateway().Log()), p.save()); err != nil {
		return err
	} else if len(config.Servers) == 0 {
		return os.RemoveAll(p.config())
	}
	s.warn("the servers that you added to %s are stopped too, and stay in that file", p.config())
	text, err := marshal(config)
	if err != nil {
		return err
	}
	return writePrivate(p.config(), text)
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
