package authority

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/check"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
)

// keepOnwardDecisions outlasts a supervised call's ruling, so that one yes gives one hop.
const keepOnwardDecisions = 30 * time.Minute

// Ruled returns nil if supervision has said yes to a verifier's call under a token.
type Ruled func(r store.Reader, verifier string, caller *token.Token) error

// Onward adds a hop below the caller of a tool, for the verifier that admitted the
// call. The caller's consent is the `onward` in its grant, and its proof of the call.
//
// The verifier's own key holds the hop. So the hop ends when that key is replaced,
// and a stop of the hop's name, which is the verifier's, ends all that it holds.
func (a *Authority) Onward(ctx context.Context, by Requester, request api.OnwardRequest, ruled Ruled) (reply api.OnwardReply, err error) {
	v, err := a.trusted(a.Store.Read(ctx))
	if err != nil {
		return reply, err
	}
	verifier, err := v.verifiers.enrolled(by)
	if err != nil {
		return reply, err
	}
	caller, err := a.callerAt(ctx, v.verifiers, verifier, request)
	if err != nil {
		return reply, err
	}
	decision, err := a.judgeAgain(verifier, caller, request, by.Trace)
	if err != nil {
		return reply, err
	}
	asked, err := askOnward(caller.Token.Grant.MapAudience(v.verifiers.canonical), decision.Tool)
	if err != nil {
		return reply, err
	}

	signed := caller.Proof.IssuedAt
	by.Spent = append(by.Spent,
		onwardUse("proof", string(caller.Proof.ID[:]), signed.Add(api.OnwardWithin)),
		onwardUse("decision", verifier.Name+" "+decision.ID, a.Now().Add(keepOnwardDecisions)))
	n := a.below(caller.Token, by, Child{DID: by.DID}, Ask{Name: verifier.Name, Grant: asked})
	if entry, _ := caller.Token.Grant.Entry(decision.Tool); entry.OnwardTTL == 0 && signed.Add(api.OnwardWithin).Before(n.latest) {
		n.latest = signed.Add(api.OnwardWithin)
	}
	n.onward, n.recordCall = decision.ID, func(tx *store.Tx) error {
		if caller.Token.Supervised { // the ruling is on the record already
			return ruled(tx.Reader, verifier.Name, caller.Token)
		}
		if first, err := tx.AddOnwardDecision(decision.ID, verifier.Name, a.Now().UnixMilli()); err != nil || !first {
			return err
		}
		return a.Record(tx, Requester{DID: by.DID}, event.Event{Decision: &decision})
	}
	if reply.TokenReply, err = a.issue(ctx, n); err != nil {
		return reply, err
	}
	reply.Verifiers = map[string]string{}
	audience, _ := asked.Audience()
	for _, name := range audience {
		if url, enrolled := v.verifiers.urls[name]; enrolled {
			reply.Verifiers[name] = url
		}
	}
	return reply, nil
}

// FirstCaller returns the link for which a chain's onward hops act, or with none its last.
func (a *Authority) FirstCaller(chain token.Chain) token.Link {
	verifiers := a.cache.latest().verifiers.byDID
	for _, link := range slices.Backward(chain) {
		if _, isHop := verifiers[link.Agent]; !isHop {
			return link
		}
	}
	return chain.Last()
}

// callerAt returns the holder of a token, if it lately signed a call to this verifier.
func (a *Authority) callerAt(ctx context.Context, known verifiers, verifier store.Party, request api.OnwardRequest) (check.Sender, error) {
	// The token may have expired during the call.
	t, err := a.Tokens.Unfetched.Open(ctx, request.Token, a.Now())
	switch {
	case api.Unavailable.Is(err):
		return check.Sender{}, err
	case t == nil || !t.IsFor(verifier.Audience):
		return check.Sender{}, api.InvalidRequest.Errorf("the token is not one of this authority's for the verifier")
	case t.Bearer():
		return check.Sender{}, errBearer()
	}
	proof, url, err := dpop.CheckPast(request.Proof, t.Hash, t.Holder, api.OnwardWithin, a.Now())
	switch {
	case errors.Is(err, dpop.ErrTooOld):
		return check.Sender{}, api.InvalidRequest.Errorf("the call began more than %v ago, which is too late for an onward hop", api.OnwardWithin).
			WithReason(api.ReasonExpired).WithHint("take the hop when the call begins; the grant's onward_ttl lets it last")
	case err != nil:
		return check.Sender{}, api.InvalidRequest.Errorf("the call's proof: %v", err)
	case known.serving(url) != verifier.Name:
		return check.Sender{}, api.InvalidRequest.Errorf("the call's proof is not for a URL of the verifier %q", verifier.Name)
	}
	if err := a.checkStop(t.Marks, api.InvalidRequest); err != nil {
		return check.Sender{}, err
	}
	t, err = a.Tokens.complete(ctx, t)
	return check.Sender{Token: t, Proof: proof}, err
}

// judgeAgain returns the decision that admitted a call, if the check allows it here too.
func (a *Authority) judgeAgain(verifier store.Party, caller check.Sender, request api.OnwardRequest, trace api.Trace) (event.Decision, error) {
	if !api.DecisionID.Matches(request.Decision) {
		return event.Decision{}, api.InvalidRequest.Errorf("decision is not a decision's id")
	}
	// The token had to be valid when the call came, which its proof tells to within the window.
	came := func() time.Time { return caller.Proof.IssuedAt.Add(-dpop.Window) }
	at := check.Verifier{Name: verifier.Name, Audience: verifier.Audience, Stops: a.Stopped, Now: came}
	verdict := check.Judge(at, caller.Token, check.Call{Call: grant.Call{
		Scope: request.Scope, Tool: check.ToolID(verifier.Name, request.Tool), Tier: request.Tier,
		Args: request.Args, Unread: api.Unread(request.Unchecked, request.Ambiguous),
	}})
	if refusal := verdict.Refusal(); refusal != nil {
		return event.Decision{}, api.AccessDenied.Errorf("the call is not allowed: %s", refusal.Message).WithReason(refusal.Reason).WithHint("%s", refusal.Hint)
	}
	attempt := event.Attempt{ID: request.Decision, Verifier: verifier.Name, Holder: &caller.Token.Delegation, Call: verdict.Call(), Trace: trace}
	if !request.OmitProof {
		attempt.Proof = request.Proof
	}
	decision := verdict.Decision(attempt, a.Now())
	decision.Onward = true
	return decision, nil
}

// askOnward returns the request for a tool's hop. The authority is never in its
// audience: a call to it under a verifier's key would be that verifier's own word.
func askOnward(held grant.Grant, tool string) (grant.Request, error) {
	asked, has := held.Onward(tool)
	audience, _ := asked.Audience()
	audience = slices.DeleteFunc(audience, func(name string) bool { return name == HostVerifier })
	var refusal *api.Error
	switch {
	case !has:
		refusal = api.AccessDenied.Errorf("the caller's grant gives the tool %q no onward", tool).
			WithHint("list the tools that it may call under its onward, and give the caller those tools too")
	case held.Depth() == 0:
		refusal = api.AccessDenied.Errorf("the caller's depth is used up, and an onward call spends one hop of it").
			WithHint("give the caller depth: 1 or more, and one more for each further tool on the way")
	case len(audience) == 0:
		refusal = api.AccessDenied.Errorf("the caller's audience has no verifier of the tools that %q may call onward", tool).
			WithHint("add those verifiers to the caller's audience")
	default:
		return asked.WithAudience(audience...), nil
	}
	return grant.Request{}, refusal.WithReason(api.ReasonTool)
}

// onwardUse is the one use of a part of a call for a hop.
func onwardUse(part, id string, until time.Time) SingleUse {
	return SingleUse{store.UseID("onward " + part + "\x00" + id), until, "a call gives one hop, and its " + part, api.InvalidRequest}
}

// withoutRecorded leaves out of a verifier's encoded decisions those that came with a hop.
func withoutRecorded(tx *store.Tx, verifier string, events []event.Event, encoded store.Encoded) (kept store.Encoded, err error) {
	for i, e := range events {
		first := true
		if e.Decision.Onward {
			if first, err = tx.AddOnwardDecision(e.Decision.ID, verifier, e.Time.UnixMilli()); err != nil {
				return nil, err
			}
		}
		if first {
			kept = append(kept, encoded[i])
		}
	}
	return kept, nil
}
