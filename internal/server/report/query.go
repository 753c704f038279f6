package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

const (
	defaultEntries = 50
	// approvalSlack is more than an approved request lasts, and than replicas' clocks differ.
	approvalSlack = 2 * time.Hour
	clockSlack    = 5 * time.Minute
)

// newSearch checks a query, and finds out what its names mean.
func (p Reporter) newSearch(r store.Reader, q event.Query) (s store.Search, err error) {
	s = store.Search{Limit: defaultEntries}
	s.Kind, s.Verdict, s.Verifier, s.Tool = q.Kind, q.Verdict, q.Verifier, q.Tool
	switch {
	case q.Kind != "" && !slices.Contains(event.Kinds, q.Kind):
		return s, api.InvalidRequest.Errorf("there is no kind %.40q", q.Kind).WithHint("the kinds are %v", event.Kinds)
	case q.Verdict != "" && !slices.Contains(event.Verdicts, q.Verdict):
		return s, api.InvalidRequest.Errorf("there is no verdict %.40q", q.Verdict).WithHint("write allowed, denied, overruled or asked")
	case s.Tool != "" && !strings.Contains(s.Tool, "/"):
		return s, api.InvalidRequest.Errorf("%.40q is not a tool's id", s.Tool).WithHint("write VERIFIER/TOOL, such as files/read_text_file")
	case strings.HasSuffix(s.Tool, "*"): // as in a grant; an empty list would mislead
		return s, api.InvalidRequest.Errorf("%.40q is a pattern", s.Tool).WithHint("name one tool, or filter by verifier")
	case q.About != "" && !event.IsApprovalID(q.About):
		return s, api.InvalidRequest.Errorf("%.40q is not the id of a request, a plan or a standing approval", q.About).WithHint("those start with apr_, pln_ or sta_")
	case q.By != "" && (q.Kind == event.KindDecision || q.Kind == event.KindDelegation || (q.Verdict != "" && q.Verdict != event.Denied)):
		return s, api.InvalidRequest.Errorf("calls and delegations are by agents, not by people").
			WithHint("for a person's answers choose the kind approval; for what their agents did, filter by subject")
	case q.Cursor != "" && (q.Follow != nil || q.After != ""):
		return s, api.InvalidRequest.Errorf("a cursor goes without follow and after")
	case q.Limit < 0 || (q.Follow != nil && *q.Follow < 0):
		return s, api.InvalidRequest.Errorf("limit and follow cannot be negative")
	case q.Limit > 0:
		s.Limit = min(q.Limit, pageSize)
	}
	if !q.Since.IsZero() {
		s.SinceMS = q.Since.UnixMilli()
	}
	if !q.Until.IsZero() {
		s.BeforeMS = max(q.Until.UnixMilli(), 1)
	}
	if q.After != "" {
		if _, err := fmt.Sscanf(q.After+"\n", "%d.%d\n", &s.BeforeMS, &s.BeforePosition); err != nil {
			return s, api.InvalidRequest.Errorf("%.40q does not mark the end of a page", q.After)
		}
	}
	return s, p.resolve(r, q, &s)
}

func (p Reporter) resolve(r store.Reader, q event.Query, s *store.Search) (err error) {
	inOrder := q.Follow != nil || q.Cursor != ""
	agent, err := p.agents(r, q.Agent, inOrder)
	if err != nil {
		return err
	}
	if s.AgentName = agent.name; agent.kind == revocation.Agent {
		s.Agent = agent.id
	} else {
		s.Delegation = agent.id
	}
	under, err := p.agents(r, q.Under, inOrder)
	if err != nil {
		return err
	}
	s.UnderName, s.UnderKind, s.Under = under.name, under.kind, under.id
	if q.About != "" {
		if err := about(r, q.About, s); err != nil {
			return err
		}
	}
	if s.By, err = actor(r, q.By); err != nil {
		return err
	} else if q.By != "" && q.Verdict == event.Denied {
		s.Kind = cmp.Or(s.Kind, event.KindApproval)
	}
	if s.Subject = q.Subject; q.Subject == "" {
		if !slices.Contains([]event.Kind{event.KindStop, event.KindRepeat, event.KindConfirmation}, q.Kind) && q.About+q.By == "" {
			s.Subject = r.Subject() // or a person's few entries would be sought among everyone's
		}
		return nil
	}
	leads, err := r.EverNamed(api.Lead, q.Subject)
	if len(leads) > 1 {
		s.Subject, s.SubjectLead = "", q.Subject
	} else if len(leads) == 1 {
		s.Subject = leads[0]
	}
	return err
}

// actor reads a DID, a person's subject, or a name that operators have had.
func actor(r store.Reader, text string) (a store.Actor, err error) {
	if text == "" {
		return a, nil
	} else if strings.HasPrefix(text, "did:") {
		return store.Actor{Keys: []string{text}}, nil
	}
	if a.Keys, err = r.EverNamed(api.Operator, text); strings.Contains(text, ":") {
		a.Person = text
	} else if err == nil && len(a.Keys) == 0 {
		err = api.NotFound.Errorf("no operator is named %q", text).WithHint("someone who signs in is written PROVIDER:SUB")
	}
	return a, err
}

// agents is one key or delegation, or else all who have had a name.
type agents struct {
	kind revocation.Kind
	id   string
	name store.Name
}

// agents reads a name, a DID or an id. Unlike a stop, a search takes a name in all its meanings.
func (p Reporter) agents(r store.Reader, text string, inOrder bool) (found agents, err error) {
	if text == "" {
		return found, nil
	}
	kind, id, err := p.a.Find(r, text)
	if strings.HasPrefix(text, "did:") || api.DelegationID.Matches(text) {
		return agents{kind: kind, id: id}, err
	}
	leads, leadsErr := r.EverNamed(api.Lead, text)
	if leadsErr != nil || (err != nil && !api.Conflict.Is(err) && (!api.NotFound.Is(err) || len(leads) == 0)) {
		return found, cmp.Or(leadsErr, err)
	}
	if found.name.Text = text; kind != revocation.Agent {
		return found, nil
	}
	if found.name.Key = id; inOrder || slices.ContainsFunc(leads, func(lead string) bool { return lead != id }) {
		return found, nil
	}
	// One key has an index of its own.
	if shared, err := r.SharesName(text, id); shared || err != nil {
		return found, err
	}
	return agents{kind: kind, id: id}, nil
}

// about keeps a search to a request, a plan or a standing approval. Its steps say where and when to look.
func about(r store.Reader, id string, s *store.Search) error {
	steps, err := stepsOf(r, id)
	if err != nil {
		return err
	} else if len(steps) == 0 {
		return errNothingUnder(id)
	}
	first := steps[0]
	root, err := rootOf(r, first.Delegation) // an answer holds for every agent in the tree
	if err != nil {
		return err
	}
	s.About = store.About{ID: id, IsPlan: api.PlanID.Matches(id), Root: root.ID, Tool: first.Tool, FromMS: first.TimeMS - clockSlack.Milliseconds()}
	if strings.HasSuffix(first.Tool, "/") { // the decisions on calls with only scopes name no tool
		s.About.Tool, s.Verifier = "", cmp.Or(s.Verifier, first.Verifier)
	}
	for _, step := range steps {
		e, err := decode(step)
		if err != nil {
			return err
		}
		until := step.TimeMS
		if e.Approval != nil {
			until = max(until, e.Approval.Expires.UnixMilli())
		}
		if e.Approval != nil && e.Approval.Plan != "" { // the answer to a planned call can outlast its request
			until = max(until, root.Ends*1000)
		}
		s.About.UntilMS = max(s.About.UntilMS, until+approvalSlack.Milliseconds())
	}
	return nil
}

// rootOf returns the root above a delegation, or zero if there is none.
func rootOf(r store.Reader, id string) (store.Delegation, error) {
	d, err := r.Delegation(id)
	if root, _, isBelow := strings.Cut(d.Path, "/"); isBelow {
		d, err = r.Delegation(root)
	}
	_, err = store.Found(err)
	return d, err
}

// stepsOf returns the entries under an id. A plan's are under its requests' ids, so it returns the first.
func stepsOf(r store.Reader, id string) ([]store.Entry, error) {
	if !api.PlanID.Matches(id) {
		return r.EntriesOf(id, entriesPerID+1)
	}
	made := api.PlanID.Time(id)
	first, err := r.PlanRequest(id, made.Add(-clockSlack).UnixMilli(), made.Add(clockSlack).UnixMilli())
	if found, err := store.Found(err); !found {
		return nil, err
	}
	return []store.Entry{first}, nil
}
