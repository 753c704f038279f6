package mcpinit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/draft"
	"github.com/mandat/mandat/internal/setup/local"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

// gatewaysOwn are paths that a gateway answers itself.
var gatewaysOwn = []string{"mcp", "healthz", "readyz"}

// nameVerifiers gives each new server a name that the authority has never had.
func (s *Setup) nameVerifiers(ctx context.Context) error {
	enrolled, err := s.verifiers(ctx)
	if err != nil {
		return err
	}
	for _, server := range s.guarded() {
		if server.Verifier != "" {
			if err := s.reclaim(ctx, server, enrolled); err != nil {
				return err
			}
		}
		for n := 1; server.Verifier == ""; n++ {
			name := cmp.Or(slug(server.Name), "server")
			if n > 1 {
				name = fmt.Sprintf("%s-%d", name, n)
			}
			if _, taken := enrolled[name]; taken || s.profile.Servers[name] != nil || slices.Contains(gatewaysOwn, name) {
				continue
			}
			if free, err := s.isFree(ctx, name); err != nil {
				return err
			} else if free {
				server.Verifier, s.profile.Servers[name] = name, &saved{}
			}
		}
	}
	return nil
}

// verifiers returns the keys of those that are enrolled.
func (s *Setup) verifiers(ctx context.Context) (map[string]did.DID, error) {
	parties, err := s.operator.Parties(ctx, api.Verifier)
	keys := map[string]did.DID{}
	for _, party := range parties {
		keys[party.Name] = party.DID
	}
	return keys, err
}

// isFree asks about a name that is not enrolled, since that of a removed verifier is taken for good.
func (s *Setup) isFree(ctx context.Context, name string) (bool, error) {
	_, err := client.Call(ctx, s.operator.Client, api.Apply, api.Roster{Parties: []api.Enrolment{unusable(name)}, DryRun: true})
	if api.Conflict.Is(err) {
		return false, nil
	}
	return err == nil, err
}

// RetiredURL starts the audience of a verifier that only holds its name.
const RetiredURL = "https://retired.invalid/"

// unusable is a verifier whose key nobody has, at an address that cannot exist.
func unusable(name string) api.Enrolment {
	return api.Enrolment{Kind: api.Verifier, Name: name, DID: did.NewKey().DID(), Audience: RetiredURL + name}
}

// reclaim keeps a server's name of the last run, unless an operator has removed that verifier or given it a key.
func (s *Setup) reclaim(ctx context.Context, server *Server, enrolled map[string]did.DID) error {
	p, name := s.profile, server.Verifier
	own, noKey := credential.Load(p.path(keyFile(name)))
	switch key, isEnrolled := enrolled[name]; {
	case !isEnrolled:
		if free, err := s.isFree(ctx, name); free || err != nil {
			return err
		}
	case key == p.Servers[name].Retired:
		return os.RemoveAll(p.path(keyFile(name))) // a run that was cut short may have left the banned one
	case noKey == nil && key == own.Key.DID():
		return nil
	}
	if server.wasGuarded {
		return fmt.Errorf("the verifier %s has been removed, or has a key that init did not make; to guard %s anew, first give --undo", name, server.Name)
	}
	s.warn("the verifier %s is no longer this file's, so %s gets another, and its grant and pins are drafted anew", name, server.Name)
	if err := editGrant(p.Grant(), func(text []byte) ([]byte, error) { return draft.DropTools(text, []string{name + "/"}) }); err != nil {
		return err
	}
	server.Verifier = ""
	delete(p.Servers, name)
	return nil
}

// enrolVerifiers also gives them the gateway's address of today.
func (s *Setup) enrolVerifiers(ctx context.Context) error {
	parties := map[string]api.Enrolment{}
	for _, server := range s.guarded() {
		path := s.profile.path(keyFile(server.Verifier))
		own, err := credential.Load(path)
		if errors.Is(err, fs.ErrNotExist) {
			own = credential.Credential{Issuer: s.operator.Issuer, Key: did.NewKey()}
			err = writePrivate(path, own.Marshal())
		}
		if err != nil {
			return err
		}
		if own.Issuer != s.operator.Issuer {
			return fmt.Errorf("these servers belong to the authority at %s; to move them, first give --undo", own.Issuer)
		}
		parties[server.Verifier] = api.Enrolment{Kind: api.Verifier, Name: server.Verifier, DID: own.Key.DID(), Audience: server.URL}
	}
	_, err := client.Call(ctx, s.operator.Client, api.Apply, api.Roster{Parties: slices.Collect(maps.Values(parties))})
	return err
}

// retire bans the keys of servers that are no longer guarded, and deletes them. A
// removed verifier could never come back, and the grant and the journal name it.
func (s *Setup) retire(ctx context.Context) error {
	p := s.profile
	enrolled, err := s.verifiers(ctx)
	if err != nil {
		return err
	}
	var roster api.Roster
	var files []string
	for name, saved := range p.Servers {
		own, err := credential.Load(p.path(keyFile(name)))
		if err != nil || slices.ContainsFunc(s.guarded(), func(server *Server) bool { return server.Verifier == name }) {
			continue
		}
		if files = append(files, keyFile(name), secretsDir(name)); enrolled[name] == own.Key.DID() {
			party := unusable(name)
			roster.Parties, saved.Retired = append(roster.Parties, party), party.DID
		}
	}
	if err = p.save(); err == nil && roster.Parties != nil {
		_, err = client.Call(ctx, s.operator.Client, api.Apply, roster)
	}
	for _, file := range files {
		if err == nil {
			err = os.RemoveAll(p.path(file))
		}
	}
	return err
}

// stopOwnLead stops the lead that was made for this file alone, and deletes its key.
func (s *Setup) stopOwnLead(ctx context.Context, reason string) error {
	lead, err := credential.Load(s.profile.ownCredential())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	stop := api.StopRequest{Target: api.Target{Name: lead.Key.DID().String()}, Reason: reason}
	if _, err := client.Call(ctx, s.operator.Client, api.Revoke, stop); err != nil && !api.NotFound.Is(err) {
		return err
	}
	return os.Remove(s.profile.ownCredential())
}

// ApplyGrant makes sure that the servers' lead exists and has [Profile.Grant], as do the hosts that are open.
func (p *Profile) ApplyGrant(ctx context.Context, operator *local.Operator) (lead string, applied bool, err error) {
	ceiling, err := yamlfile.ReadGrant(p.Grant())
	if err != nil {
		return "", false, err
	}
	name := p.Name
	if p.Hooks != nil {
		name = p.Hooks.Name
	}
	if lead, applied, err = operator.EnrolLead(ctx, p.Credential(), name, ceiling); applied && err == nil {
		err = operator.EndConnectRoots(ctx, lead)
	}
	return lead, applied, err
}

// enrolLead leaves a stop in force, and says so.
func (s *Setup) enrolLead(ctx context.Context) (err error) {
	if s.Lead, s.Applied, err = s.profile.ApplyGrant(ctx, s.operator); err != nil {
		return err
	}
	leads, err := s.operator.Parties(ctx, api.Lead)
	if slices.ContainsFunc(leads, func(lead api.Party) bool { return lead.Name == s.Lead && lead.Stopped }) {
		s.warn("the lead is stopped, so every call is denied until: mandat resume %s", s.Lead)
	}
	return err
}
