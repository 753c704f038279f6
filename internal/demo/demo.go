// Package demo tells Mandat's story with its real parts. Every outcome that it
// shows is what came back, and an unexpected one is an error.
package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

const ceiling = `{
	"scope": ["files:read", "files:write"], "tier": "write",
	"tools": {"files/*": {"args": {"path": {"path_under": ["/project"]}}}}
}`

const docsOnly = `{"tools": {"files/read": {"args": {"path": {"path_under": ["/project/docs"]}}}}}`

// Step is one part of the story.
type Step struct {
	Title string           `json:"title"`
	Lines []string         `json:"lines,omitempty"`
	Tree  []api.Delegation `json:"tree,omitempty"`
}

type story struct {
	*world
	agents map[string]*sdk.Agent
	step   Step
}

// Run calls show after each step.
func Run(ctx context.Context, show func(Step)) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	s := &story{world: &world{}, agents: map[string]*sdk.Agent{}}
	defer func() { err = errors.Join(err, s.close()) }()
	for _, part := range []struct {
		title string
		play  func(context.Context) error
	}{
		{"Start an authority and a tool server, and enrol a lead", s.begin},
		{"Delegate three hops deep, each narrower than the last", s.delegate},
		{"A call within the grant is allowed", s.allow},
		{"A child cannot get more than its parent holds", s.widen},
		{"A call outside the grant is denied", s.deny},
		{"The operator sees the tree", s.tree},
		{"One command stops researcher and everything below it: mandat revoke researcher", s.stop},
		{"Its sibling still works", s.sibling},
	} {
		s.step = Step{Title: part.title}
		if err := part.play(ctx); err != nil {
			return fmt.Errorf("%s: %w", part.title, err)
		}
		show(s.step)
	}
	return nil
}

func (s *story) say(format string, args ...any) {
	s.step.Lines = append(s.step.Lines, fmt.Sprintf(format, args...))
}

func (s *story) begin(ctx context.Context) error {
	files := tools{"read": {Scope: []string{"files:read"}, Tier: grant.Read}, "write": {Scope: []string{"files:write"}, Tier: grant.Write}}
	if err := s.start(ctx, map[string]tools{"files": files}); err != nil {
		return err
	}
	lead, err := s.addLead(ctx, "lead", ceiling)
	if err != nil {
		return err
	}
	s.say("the authority is at %s, and the tool server \"files\" at %s", s.operator.Issuer, s.tools["files"])
	s.say("lead may read and write under /project")
	s.agents["lead"], err = lead.Root(ctx, sdk.Request{Intent: "write the release notes"})
	return err
}

func (s *story) delegate(ctx context.Context) error {
	docs, err := grant.Parse([]byte(docsOnly))
	if err != nil {
		return err
	}
	for _, hop := range []struct {
		parent, gets string
		request      sdk.Request
	}{
		{"lead", "may only read, for 30 minutes", sdk.Request{Name: "researcher", Scope: []string{"files:read"}, Tier: grant.Read, TTL: 30 * time.Minute}},
		{"researcher", "and only under /project/docs", sdk.Request{Name: "reader", Grant: docs}},
		{"reader", "and only for 5 minutes", sdk.Request{Name: "summarizer", TTL: 5 * time.Minute}},
		{"lead", "a sibling, which may write", sdk.Request{Name: "writer", TTL: time.Hour}},
	} {
		if s.agents[hop.request.Name], err = s.agents[hop.parent].Delegate(ctx, hop.request); err != nil {
			return err
		}
		s.say("%-20s %s", hop.parent+" → "+hop.request.Name, hop.gets)
	}
	return nil
}

func (s *story) allow(ctx context.Context) error {
	return s.try(ctx, "summarizer", "read", "/project/docs/changes.md", "")
}

func (s *story) widen(ctx context.Context) error {
	_, err := s.agents["reader"].Delegate(ctx, sdk.Request{Name: "helper", Scope: []string{"files:write"}})
	refusal, refused := errors.AsType[*sdk.Error](err)
	if !refused || refusal.Code != "invalid_scope" {
		return errors.Join(errors.New("the widening was not refused as expected"), err)
	}
	s.say("reader asks to delegate files:write")
	s.say("  refused: %s", refusal.Message)
	return nil
}

func (s *story) deny(ctx context.Context) error {
	return s.try(ctx, "summarizer", "read", "/project/docs/../.env", verify.ReasonArgument)
}

func (s *story) tree(ctx context.Context) (err error) {
	s.step.Tree, err = s.operator.Delegations(ctx, api.DelegationQuery{})
	return err
}

func (s *story) stop(ctx context.Context) error {
	stop, err := client.Call(ctx, s.operator, api.Revoke, api.StopRequest{Target: api.Target{Name: "researcher"}})
	if err != nil {
		return err
	}
	var names []string
	for _, halt := range stop.Halted {
		names = append(names, halt.Name)
	}
	s.say("halted %s", strings.Join(names, ", "))
	for _, v := range stop.Verifiers {
		if v.Acknowledged {
			s.say("the tool server %q confirmed after %.1f ms", v.Verifier, v.Millis)
		}
	}
	return s.try(ctx, "summarizer", "read", "/project/docs/changes.md", verify.ReasonRevoked)
}

func (s *story) sibling(ctx context.Context) error {
	return s.try(ctx, "writer", "write", "/project/NOTES.md", "")
}

// try has an agent use a tool, which must refuse for the reason, or allow if
// that is empty.
func (s *story) try(ctx context.Context, agent, tool, path string, want verify.Reason) error {
	status, body, err := s.call(ctx, s.agents[agent], sdk.PlannedCall{Tool: "files/" + tool, Args: fmt.Appendf(nil, `{"path":%q}`, path)})
	if err != nil {
		return err
	}
	s.say("%s calls %s %s", agent, tool, path)
	var refusal verify.Error
	switch {
	case want == "" && status == http.StatusOK:
		s.say("  allowed: %s", body)
	case want != "" && json.Unmarshal(body, &refusal) == nil && refusal.Reason == want:
		s.say("  denied (%s): %s", refusal.Reason, refusal.Message)
	default:
		return fmt.Errorf("the tool answered %d: %s", status, body)
	}
	return nil
}
