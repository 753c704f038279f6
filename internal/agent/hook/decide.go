package hook

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/agent/reach"
	"github.com/mandat/mandat/internal/agent/session"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/api"
)

// maxToolBytes is the longest id that a grant can name.
const maxToolBytes = 256

// A permit lets the host go on with a call. The zero permit leaves it to the host's own rules.
type permit struct {
	// changed are the arguments, if policy changed them.
	changed jsontext.Value
	// question is what the host must ask its user first, if anything.
	question string
}

// An attempt is a call on its way to a verdict.
type attempt struct {
	event
	key   string // a new token does not make a new question, but an approval does
	stale string // a token that the authority found expired

	held    session.Held
	asked   grant.Call // as far as it was worked out
	verdict api.Verdict
}

// decide returns no error if the call may run.
func (c Config) decide(ctx context.Context, store *session.Store, a *attempt) (permit, error) {
	if len(a.tool) > maxToolBytes {
		return permit{}, fmt.Errorf("the tool's name is over %d bytes", maxToolBytes)
	}
	if a.who.Agent != "" && (a.tool == "Agent" || a.tool == "Task") {
		return permit{}, errors.New("a sub-agent cannot start another: the host would not say whose it is, so it could get more than its parent")
	}
	a.key = cmp.Or(a.key, rand.Text())
	for waited := false; ; {
		p, err := c.ask(ctx, store, a)
		ruling := a.verdict.Context
		switch {
		case err != nil || a.mayRun():
			return p, err
		case ruling.Reason == api.ReasonExpired && a.stale == "":
			a.stale = a.held.Token
			continue
		case ruling.Approval == "":
			return permit{}, api.Refuse(ruling.Reason, ruling.Message, ruling.Hint)
		case c.Wait > 0 && !waited:
			waited, a.key = true, rand.Text()
			waiting, cancel := context.WithTimeout(ctx, c.Wait)
			err := a.held.Client.AwaitApproval(waiting, ruling.Approval)
			cancel()
			if err == nil {
				continue
			}
			if !errors.Is(err, context.DeadlineExceeded) {
				return permit{}, err
			}
		}
		return permit{}, api.Refuse(ruling.Reason, ruling.Message, "tell the user: "+ruling.Hint)
	}
}

// mayRun reports a yes, or that the host is left to ask its user.
func (a *attempt) mayRun() bool { return a.verdict.Allowed || a.canAsk && a.verdict.Context.Confirm }

// ask puts the call to the authority. Where the hook itself denies, before or
// after the answer, it tells the authority so, and the record shows the denial.
func (c Config) ask(ctx context.Context, store *session.Store, a *attempt) (p permit, err error) {
	whole := ctx
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if a.held, err = store.Hold(ctx, a.who, label(c.Host.Name, a.who.Session), a.stale); err != nil {
		return p, err
	}
	call, err := newCall(a.event, a.held.Grant, c.Profile)
	if err != nil {
		return p, err
	}
	reading, denial := call.Inspect(ctx, a.args)
	tier := cmp.Or(reading.Tier, call.Tier)
	if a.asked = (grant.Call{Tool: call.ID, Tier: tier, Args: reading.Args}); reading.Args == nil {
		a.asked.Args = a.args
		return p, denial
	}
	question := api.NewEvaluation(a.held.Client.Key.DID().String(), call.ID,
		api.CallProperties{Args: reading.Args, Tier: tier}, api.ToolProperties{Labels: call.labels})
	question.Context = api.Circumstances{IdempotencyKey: a.key, CanConfirm: a.canAsk, Demand: api.NewDemand(reading.Demand)}
	if denial != nil {
		question.Context.Refused = api.ReasonArgument
	}
	a.verdict, err = a.held.Client.Evaluate(ctx, a.held.Token, question)
	defer func() {
		if err != nil && denial == nil && (a.mayRun() || ctx.Err() != nil) { // a yes may be on record
			question.Context.Refused = cmp.Or(question.Context.Refused, api.ReasonUnavailable)
			last, cancel := context.WithTimeout(whole, overruleTime)
			defer cancel()
			_, _ = a.held.Client.Evaluate(last, a.held.Token, question) // failing that, the record says that the call may have run
		}
	}()
	switch {
	case err != nil:
		return p, err
	case denial != nil && (a.mayRun() || a.verdict.Context.Reason == api.ReasonArgument || a.verdict.Context.Reason == c.refusalOf(denial).Reason):
		return p, denial
	case !a.mayRun():
		return p, nil
	case !a.verdict.Allowed || reading.Doubted && a.canAsk && a.held.Grant.Approvers(call.ID) == nil:
		p.question = prompt(reading.Cause)
	case reading.Doubted && !a.knowsDemands(ctx, question):
		question.Context.Refused = api.ReasonArgument
		return p, reading.Cause
	}
	if p.changed, err = call.modified(ctx, a, reading.Demand); err != nil {
		question.Context.Refused = api.ReasonPolicy
	} else if a.mcpCallID != "" {
		err = store.Attribute(a.mcpCallID, a.who)
	}
	return p, err
}

// knowsDemands tells a yes that a person gave from that of the first release's
// authority, which ignores what an asker demands, and has no questions either.
func (a *attempt) knowsDemands(ctx context.Context, e api.Evaluation) bool {
	e.Context.CanConfirm = true // so that it opens no request for approval
	_, err := a.held.Client.Question(ctx, a.held.Token, e)
	return err == nil
}

// prompt words a question whose reader is the person and not the model.
func prompt(cause error) string {
	why := ""
	if refusal, found := errors.AsType[*api.Refusal](cause); found {
		why = ": " + terminal.Line(forPerson(refusal))
	}
	return "Mandat's grant leaves this call to you" + why + `. For more, and to allow such calls, run "mandat why" in a terminal`
}

// forPerson leaves out the names of arguments, the grant's text, and the advice for the model.
func forPerson(r *api.Refusal) string {
	what, _, _ := strings.Cut(r.Hint, "; the grant says")
	fault, ofLine := strings.CutPrefix(r.Message, `argument "command"`)
	switch value, hasValue := strings.CutPrefix(what, "it is "); {
	case what != "" && strings.HasSuffix(r.Message, "is not allowed"):
		return strings.Replace(what, " is not listed", " is not listed as a command that passes unasked", 1)
	case ofLine && r.Keyword == "":
		return "it cannot tell what the line does, since it" + strings.Replace(fault, "an expansion", "a variable, a wildcard or the like", 1)
	case hasValue && strings.HasPrefix(r.Keyword, "path_"):
		value, _, _ = strings.Cut(value, "; a name in it")
		return value + strings.TrimPrefix(r.Message, fmt.Sprintf("argument %q", r.Argument))
	case what != "" && r.Keyword != "":
		return r.Message + "; " + what
	}
	return r.Message
}

// modified returns the arguments that policy wants, if any, as the host takes
// them. sent is the demand that the authority was told of.
func (c call) modified(ctx context.Context, a *attempt, sent grant.Demand) (jsontext.Value, error) {
	wanted := a.verdict.Context.Args
	if wanted == nil {
		return nil, nil
	}
	if !a.canChange {
		return nil, errors.New("policy allows it only with other arguments, and the host cannot change them here")
	}
	// The authority checked the new arguments, but could not follow their links.
	reading, err := c.Resolve(ctx, wanted)
	if err != nil {
		return nil, err
	}
	if plain, _ := c.Grant.Demand(grant.Call{Tool: c.ID, Tier: reading.Tier, Args: wanted}); reading.Demand > max(plain, sent) {
		return nil, api.UnmetDemand()
	}
	if a.asked.Tier == grant.Read && reading.Tier != grant.Read {
		return nil, errors.New("policy changed a line that only reads into one that does more")
	}
	return reading.Args, nil
}

// A call is a tool call as the authority is asked about it.
type call struct {
	reach.Call
	labels []string
}

func newCall(e event, granted grant.Grant, profile string) (call, error) {
	name := e.tool
	if name == "Shell" { // Cursor's, so that one grant serves both hosts
		name = "Bash"
	}
	nature, isStated, err := natureOf(profile, name)
	if err != nil {
		return call{}, err
	}
	c := call{Call: reach.Call{Grant: granted, ID: "host/" + name, Tool: e.tool, Tier: nature.Tier, Cwd: e.cwd, NamesOnly: e.namesOnly}, labels: nature.Labels}
	_, c.Local = builtIn(e.tool)
	c.Shell, c.TierByLine, c.Changes, c.Guard = dialectOf(e.tool), !isStated, slices.Contains(changing, e.tool), guardOf(profile, e.cwd)
	return c, nil
}
