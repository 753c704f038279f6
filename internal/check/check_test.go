package check

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
)

// scene is a call that is allowed, until a test changes something.
type scene struct {
	at      Verifier
	token   *token.Token
	call    Call
	now     time.Time
	stopped error
}

func newScene(t *testing.T) *scene {
	var g grant.Grant
	if err := g.UnmarshalJSON([]byte(`{"audience":["pay"],"scope":["pay"],"tier":"read","depth":0,"ttl":"1h",
		"tools":{"pay/send":{"args":{"amount":{"max":5}}}}}`)); err != nil {
		t.Fatal(err)
	}
	s := &scene{now: time.Unix(1000, 0), call: Call{Call: grant.Call{Tool: "pay/send", Tier: grant.Read, Args: []byte(`{"amount":5}`)}}}
	s.token = &token.Token{Audience: []string{"https://pay.example"}, Expires: s.now.Add(time.Minute)}
	s.token.Grant, s.token.Chain = g, token.Chain{{}}
	s.at = Verifier{"pay", "https://pay.example", func(*stop.Chain) error { return s.stopped }, func() time.Time { return s.now }}
	return s
}

func (s *scene) judge() Verdict { return Judge(s.at, s.token, s.call) }

// wantVerdict holds every form in which a verdict leaves to the same answer.
func wantVerdict(t *testing.T, what string, v Verdict, reason string) {
	t.Helper()
	allowed, want := reason == "", event.Denied
	if allowed {
		want = event.Allowed
	}
	ruling := v.Ruling("id")
	decision := v.Decision(event.Attempt{Holder: &token.Delegation{Chain: token.Chain{{}}}}, time.Now())
	if v.Allowed() != allowed || (v.Refusal() == nil) != allowed || (ruling.Refusal() == nil) != allowed ||
		ruling.Reason != reason || decision.Reason != reason || decision.Verdict != want {
		t.Errorf("%s: want %q, got %v, sent as %+v and recorded as %s %q", what, reason, v.Refusal(), ruling, decision.Verdict, decision.Reason)
	}
}

func TestJudge(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*scene)
		reason string
	}{
		"as granted":            {func(*scene) {}, ""},
		"revoked":               {func(s *scene) { s.stopped = stop.ErrRevoked }, "revoked"},
		"revoked and expired":   {func(s *scene) { s.stopped, s.now = stop.ErrRevoked, s.token.Expires }, "revoked"},
		"expired":               {func(s *scene) { s.now = s.token.Expires }, "expired"},
		"under a revoked key":   {func(s *scene) { s.stopped = stop.ErrKeyRevoked }, "expired"},
		"no lease":              {func(s *scene) { s.stopped = stop.ErrStale }, "unavailable"},
		"an unknown error":      {func(s *scene) { s.stopped = errors.New("") }, "unavailable"},
		"for another verifier":  {func(s *scene) { s.at.Audience += "/other" }, "tool"},
		"over a limit":          {func(s *scene) { s.call.Args = []byte(`{"amount":6}`) }, "argument"},
		"of no stated tier":     {func(s *scene) { s.call.Tier = 0 }, "tier"},
		"not described":         {func(s *scene) { s.call.Refusal = &api.Refusal{} }, "unavailable"},
		"needing nothing":       {func(s *scene) { s.call = Call{} }, "scope"},
		"discovery":             {func(s *scene) { s.call = Call{Discovery: true, Method: "DELETE"} }, ""},
		"discovery, stopped":    {func(s *scene) { s.call, s.stopped = Call{Discovery: true}, stop.ErrRevoked }, "revoked"},
		"discovery with a tool": {func(s *scene) { s.call.Discovery, s.call.Tool = true, "pay/refund" }, "tool"},
	} {
		s := newScene(t)
		c.change(s)
		wantVerdict(t, name, s.judge(), c.reason)
	}
}

func TestAVerdictDeniesUnlessJudgeAllowed(t *testing.T) {
	s := newScene(t)
	for what, no := range map[string]Verdict{"the zero verdict": {}, "a refusal with no reason": s.judge().Unless(&api.Refusal{})} {
		wantVerdict(t, what, no, "unavailable")
		wantVerdict(t, what+", asked again", no.Unless(nil).WithArgs(s.call.Args).Recheck(), "unavailable")
	}
	for _, ruling := range []api.Ruling{{}, {Decision: "id", Message: "no"}, {Decision: "id", Approval: "id"}} {
		wantVerdict(t, "a ruling with no reason", s.judge().Unless(ruling.Refusal()), "unavailable")
	}
}

func TestLaterStepsTakeAYesBack(t *testing.T) {
	s := newScene(t)
	yes := s.judge()
	wantVerdict(t, "other good arguments", yes.WithArgs([]byte(`{"amount":1}`)).Recheck(), "")
	wantVerdict(t, "arguments over the limit", yes.WithArgs([]byte(`{"amount":6}`)), "argument")
	wantVerdict(t, "two refusals", yes.Unless(api.Refuse("budget", "", "")).Unless(api.Refuse("policy", "", "")), "budget")
	s.stopped = stop.ErrRevoked
	wantVerdict(t, "a stop since", yes.Recheck(), "revoked")
}

func TestTheMethodsTierIsNotShownToPolicy(t *testing.T) {
	s := newScene(t)
	s.call = Call{Call: grant.Call{Scope: []string{"pay"}}, Method: "DELETE"}
	if v := s.judge(); v.Allowed() || v.Call().Tier != 0 {
		t.Errorf("got %v at tier %q", v.Refusal(), v.Call().Tier)
	}
}

func TestARefusalNamesApproversWhoAreNotShared(t *testing.T) {
	parse := func(entry string) grant.Request {
		request, err := grant.Parse([]byte("{audience: pay, scope: pay, tools: {pay/send: {" + entry + "}}}"))
		if err != nil {
			t.Fatal(err)
		}
		return request
	}
	const smallIsFree = "cases: [{args: {amount: {max: 1}}}, {args: {amount: {max: 4}}, approvals: 1}]"
	for _, c := range []struct {
		ceiling, permission, subject string
		named                        bool
	}{
		{"approvals: 1", "approvers: subject", "corp:ann", true},
		{smallIsFree, "approvers: subject", "corp:ann", true},
		{smallIsFree, "", "corp:ann", false},
		{"args: {amount: {max: 1}}", "approvers: subject", "corp:ann", false},
		{"cases: []", "", "", false},
	} {
		s := newScene(t)
		ceiling, err := parse(c.ceiling).Ceiling()
		if err == nil {
			s.token.Grant, err = ceiling.Intersect(parse(c.permission))
		}
		if err != nil {
			t.Fatal(err)
		}
		s.token.Subject = c.subject
		if refusal := s.judge().Refusal(); refusal == nil || strings.Contains(refusal.Hint, "share no approver") != c.named {
			t.Errorf("%+v: %+v", c, refusal)
		}
	}
}
