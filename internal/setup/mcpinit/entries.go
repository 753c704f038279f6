package mcpinit

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/agent/hostfile"
	"github.com/mandat/mandat/internal/gateway/configfile"
)

// guarding returns the verifier at which init has pointed an entry, if any.
func (p *Profile) guarding(e hostfile.Entry) (found string) {
	command := e.Connect()
	for verifier, saved := range p.Servers {
		if slices.ContainsFunc(saved.URLs, func(url string) bool { return slices.Contains(command, url) }) {
			return verifier
		} else if saved.ID == e.ID && saved.Original != "" && slices.Contains(command, p.Credential()) {
			found = verifier
		}
	}
	return found
}

func (p *Profile) guardsAny(file *hostfile.File) bool {
	return slices.ContainsFunc(file.Entries, func(e hostfile.Entry) bool { return p.guarding(e) != "" })
}

// recognise matches the file's entries with what is saved.
func (s *Setup) recognise() {
	owners := map[string]*Server{}
	for _, e := range s.file.Entries {
		server := &Server{Name: e.Name, Verifier: s.profile.guarding(e), entry: e, own: e}
		if saved := s.profile.Servers[server.Verifier]; saved != nil {
			server.wasGuarded, server.own = true, saved.restore(e)
			if owners[server.Verifier] == nil || saved.ID == e.ID {
				owners[server.Verifier] = server
			}
		}
		s.Servers = append(s.Servers, server)
	}
	for _, server := range s.Servers {
		// Under one verifier, the copy's secrets would take the place of the first's.
		if owner := owners[server.Verifier]; owner != nil && owner != server && !s.options.Undo {
			s.warn("%s is a copy of %s, and becomes a server of its own, without that one's limits", server.Name, owner.Name)
			server.Verifier, server.wasGuarded = "", false
		}
		for _, verifier := range slices.Sorted(maps.Keys(s.profile.Servers)) {
			if server.Verifier == "" && owners[verifier] == nil && s.profile.Servers[verifier].ID == server.entry.ID {
				server.Verifier = verifier
			}
		}
	}
}

// restore returns a guarded entry as it would be without Mandat.
func (v *saved) restore(e hostfile.Entry) hostfile.Entry {
	if e.Text != v.Guarded {
		return e.Restored(v.Original)
	}
	e.Text = v.Original
	return e
}

// keepEntries saves all that the host's file or the gateway's configuration is about to lose.
func (s *Setup) keepEntries(config configfile.File) error {
	p := s.profile
	for verifier, saved := range p.Servers {
		if c, found := config.Servers[verifier]; found && !s.isStillGuarded(verifier) {
			saved.takeEdits(c, p.dir)
		}
	}
	for _, server := range s.Servers {
		saved := p.Servers[server.Verifier]
		switch {
		case saved == nil:
		case server.wasGuarded:
			server.own = saved.restore(server.entry)
		case saved.Guarded != "" && (server.Guarded || s.options.Undo) && !server.own.Holds(saved.Original):
			// The entry was replaced, perhaps by a checkout or another project's file.
			sum := sha256.Sum256([]byte(saved.Original))
			path := p.path("replaced", fmt.Sprintf("%s-%x.json", server.Verifier, sum[:4]))
			if err := writePrivate(path, []byte(saved.Original+"\n")); err != nil {
				return err
			}
			s.warn("%s has replaced a guarded entry, which is kept with its secrets in %s; delete that if you do not need it", server.Name, path)
		}
	}
	for _, server := range s.guarded() {
		saved := p.Servers[server.Verifier]
		server.URL = "http://" + p.Address + "/" + server.Verifier
		if !slices.Contains(saved.URLs, server.URL) {
			saved.URLs = append(saved.URLs, server.URL)
		}
		// The host's file may stay as it is, and must then still be known.
		saved.ID, saved.Original, saved.Guarded = server.entry.ID, server.own.Text, ""
		if server.wasGuarded {
			saved.Guarded = server.entry.Text
		}
	}
	return p.save()
}

func (s *Setup) isStillGuarded(verifier string) bool {
	return slices.ContainsFunc(s.guarded(), func(server *Server) bool { return server.Verifier == verifier && server.wasGuarded })
}

// takeEdits puts in the saved entry what its owner has changed in the gateway's files.
func (v *saved) takeEdits(c configfile.Server, dir string) {
	written, absolute := v.Launch, c.In(dir)
	if written.Command == nil && written.URL == "" { // the run that wrote them was cut short
		return
	}
	edited := hostfile.Launch{Env: edits(absolute.Env, written.Env), Headers: edits(absolute.Headers, written.Headers)}
	if !slices.Equal(c.Command, written.Command) {
		edited.Command = c.Command
	}
	if c.Dir != written.Dir {
		edited.Dir = absolute.Dir
	}
	if c.MCP != written.URL {
		edited.URL = c.MCP
		if login, _ := absolute.Headers["Authorization"].Read(); strings.HasPrefix(login, "Basic ") { // it may be from the old URL
			edited.Headers["Authorization"] = login
		}
	}
	v.Original = hostfile.Entry{Text: v.Original}.With(edited).Text
}

func edits(values map[string]configfile.Value, written map[string]string) map[string]string {
	edited := map[string]string{}
	for name, value := range values {
		if text, err := value.Read(); err == nil && value.Env == "" && text != written[name] {
			edited[name] = text
		}
	}
	return edited
}
