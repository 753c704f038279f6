package report

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/server/supervise"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/internal/wire/wording"
)

// groupSubjects is how many subjects a group of chains names.
const groupSubjects = 5

// Tools answers questions about a tool, for which it needs policy and approvals too.
type Tools struct {
	Reporter
	Supervisor *supervise.Supervisor
}

// A survey is one answer in the making. It goes through the leads once.
type survey struct {
	Tools
	probe
	r     store.Reader
	lists []string
	group string

	leads       window[api.LeadAccess]
	permissions window[api.PermissionAccess]
	chains      window[chainGroup]
	standing    window[api.Standing]
	delegations window[api.Holder]
}

type chainGroup struct {
	api.ChainGroup
	subjects window[api.SubjectShare]
}

// WhoCan lists the leads, permissions, live chains and standing approvals that allow a tool.
// A person gets only the last two, and only their own.
func (t Tools) WhoCan(ctx context.Context, by authority.Requester, q api.WhoCanQuery) (reply api.WhoCanReply, err error) {
	reply.Tool = strings.TrimSpace(q.Tool)
	s := survey{Tools: t, group: q.Group}
	if s.r, err = t.look(ctx, by, reply.Tool, q.List, q.Group, q.After); err != nil {
		return reply, err
	}
	if s.lists, err = listsOf(q); err != nil {
		return reply, err
	}
	if s.r.Subject() != "" {
		s.lists = slices.DeleteFunc(s.lists, func(list string) bool { return list == api.ListLeads || list == api.ListPermissions })
	}
	if s.probe, err = t.newProbe(s.r, reply.Tool, q.Tier); err != nil {
		return reply, err
	}
	limit := pageSize
	if q.Limit > 0 {
		limit = min(q.Limit, pageSize)
	}
	s.leads.begin(q.After, limit)
	s.permissions.begin(q.After, limit)
	s.chains.begin(q.After, limit)
	s.standing.begin(q.After, limit)
	s.delegations.begin(q.After, limit)
	if err := s.addLeads(); err != nil {
		return reply, err
	}
	if s.wants(api.ListStanding) {
		standing, err := t.Supervisor.StandingOf(ctx, by, s.tool)
		if err != nil {
			return reply, err
		}
		for _, st := range standing {
			s.standing.add(st.Lead+" "+st.ID, st, len(st.Limit))
		}
	}
	for _, list := range s.lists {
		switch list {
		case api.ListLeads:
			reply.Leads = s.leads.page()
		case api.ListPermissions:
			reply.Permissions = s.permissions.page()
		case api.ListChains:
			reply.Chains = s.chainGroups()
		case api.ListStanding:
			reply.Standing = s.standing.page()
		case api.ListDelegations:
			reply.Delegations = s.delegations.page()
		}
	}
	return reply, nil
}

func listsOf(q api.WhoCanQuery) ([]string, error) {
	all := []string{api.ListLeads, api.ListPermissions, api.ListChains, api.ListStanding}
	switch {
	case q.List == "" && q.Group+q.After == "":
		return all, nil
	case q.Group == "" && slices.Contains(all, q.List), q.Group != "" && q.List == api.ListDelegations:
		return []string{q.List}, nil
	}
	return nil, api.InvalidRequest.Errorf("the list must be one of %s, or %s with a group", strings.Join(all, ", "), api.ListDelegations)
}

func (s *survey) wants(list string) bool { return slices.Contains(s.lists, list) }

func (s *survey) addLeads() error {
	for after := ""; ; {
		leads, err := s.r.Parties(api.Lead, after, pageSize/10) // ceilings can be long
		if err != nil || len(leads) == 0 {
			return err
		}
		for _, lead := range leads {
			if err := s.addLead(lead); err != nil {
				return err
			}
		}
		after = leads[len(leads)-1].Name
	}
}

func (s *survey) addLead(lead store.Party) error {
	// Narrowing a ceiling stops the roots that exceed it, so nothing live has a tool that its lead lacks.
	if s.r.Subject() == "" && !strings.Contains(lead.Ceiling, `"`+s.verifier+`/`) {
		return nil
	}
	described, err := authority.DescribeParty(s.r, lead)
	if err != nil {
		return err
	}
	facts := api.Access{Lead: lead.Name, Stopped: described.Stopped, RuleOfTwo: lead.RuleOfTwo, Policy: s.Supervisor.Policy.Current().MayRefuse(lead.Name)}
	if s.wants(api.ListLeads) || s.wants(api.ListPermissions) {
		err = s.addCeiling(lead, facts)
	}
	if err == nil && (s.wants(api.ListChains) || strings.HasPrefix(s.group, lead.Name+"/")) {
		err = s.addChains(lead, facts)
	}
	return err
}

func (s *survey) addCeiling(lead store.Party, facts api.Access) error {
	ceiling, err := s.ofText(lead.Ceiling)
	if ceiling == nil || err != nil {
		return err
	}
	found := api.LeadAccess{Access: ceiling.under(facts), Itself: !lead.UsersOnly && !lead.SignIn}
	for _, p := range s.a.Providers.Serving(lead.Name) {
		found.Providers = append(found.Providers, p.Name)
		if err := s.addPermissions(p, lead, facts, &found); err != nil {
			return err
		}
	}
	s.leads.add(lead.Name, found, ceiling.bytes)
	return nil
}

func (s *survey) addPermissions(p provider.Config, lead store.Party, facts api.Access, under *api.LeadAccess) error {
	ceiling, err := token.ParseGrant(lead.Ceiling)
	if err != nil {
		return err
	}
	for i, permission := range p.Permissions {
		found, perUser, err := s.ofPermission(ceiling, permission.Grant)
		if err != nil {
			return err
		}
		shown := api.PermissionAccess{Provider: p.Name, Group: permission.Group, Scope: permission.Scope, PerUser: perUser}
		if permission.Grant.SharesNoApprover(ceiling, s.tool) {
			under.NoSharedApprover = append(under.NoSharedApprover, wording.Grantees(shown))
		}
		if found != nil {
			shown.Access = found.under(facts)
			s.permissions.add(fmt.Sprintf("%s %06d %s", p.Name, i, lead.Name), shown, found.bytes)
		}
	}
	return nil
}

func (s *survey) addChains(lead store.Party, facts api.Access) error {
	return s.r.EachHolding(lead.DID, s.verifier, s.a.Now().Unix(), func(d *store.Delegation) error {
		if lead.Keyless() && d.Parent == "" { // nobody holds it
			return nil
		}
		found, err := s.ofText(d.Grant)
		if found == nil || err != nil {
			return err
		}
		id, holder := lead.Name+"/"+found.hash, api.Holder{Delegation: d.ID, Name: d.Name}
		if d.Subject != lead.DID {
			holder.Subject = d.Subject
		}
		if id == s.group {
			s.delegations.add(holder.Subject+" "+d.ID, holder, 0)
		}
		fresh := chainGroup{api.ChainGroup{ID: id, Access: found.under(facts)}, window[api.SubjectShare]{limit: groupSubjects}}
		if group := s.chains.add(lead.Name+" "+found.order, fresh, found.bytes); group != nil {
			group.add(holder)
		}
		return nil
	})
}

func (g *chainGroup) add(h api.Holder) {
	if share := g.subjects.add(" "+h.Subject, api.SubjectShare{Holder: h}, 0); share != nil {
		if share.Count++; h.Delegation < share.Delegation {
			share.Holder = h
		}
	}
}

func (s *survey) chainGroups() api.Listing[api.ChainGroup] {
	page := s.chains.page()
	groups := make([]api.ChainGroup, len(page.Items))
	for i, g := range page.Items {
		subjects := g.subjects.page()
		g.For, g.Count = subjects.Items, subjects.Count
		groups[i] = g.ChainGroup
	}
	return api.Listing[api.ChainGroup]{Items: groups, Count: page.Count, Next: page.Next}
}
