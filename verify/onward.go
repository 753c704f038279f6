package verify

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/mandat/mandat/internal/check"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/holder"
)

// ErrNoOnward says that the caller's grant lets the called tool call no other:
// it has no `onward`, or the caller holds none of the tools that it lists.
var ErrNoOnward = errors.New("the caller's grant gives this tool no onward")

const noHopForBearer = "the caller holds a bearer token, which gets no onward hop"

// Onward returns the hop under which the called tool may call others for this
// caller: those that the grant lists under its `onward`, with the caller's own
// limits, budgets and approvals.
//
// A call has one hop. The first Onward asks the authority for it, which must be
// within five minutes of the call; later ones return the same. The context bounds
// only the wait. The error is [ErrNoOnward], the context's, or an [*Error].
func (c *Caller) Onward(ctx context.Context) (*Onward, error) {
	switch {
	case c.onward == nil && c.Bearer: // a sign-in for one verifier has dropped any onward to others
		return nil, fmt.Errorf("%w: %s", ErrNoOnward, noHopForBearer)
	case c.onward == nil:
		return nil, ErrNoOnward
	case c.Bearer:
		return nil, afterAdmission(api.ReasonTool, noHopForBearer, `the caller can sign in with "mandat login", which holds a key`)
	}
	attempt := c.onward.start(c)
	select {
	case <-attempt.done:
		return attempt.hop, attempt.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// onwardCall is an admitted call that can be exchanged for a hop.
type onwardCall struct {
	call     Call
	trace    api.Trace
	proof    string
	modified []byte
	running  context.Context // ends with the call

	mu   sync.Mutex
	last *exchange
}

// exchange is one attempt to get a hop. It goes on when those who wait for it give
// up, since the authority would not answer a second.
type exchange struct {
	done chan struct{}
	hop  *Onward
	err  error
}

// start returns the exchange that is under way or has succeeded, or else a new one.
func (o *onwardCall) start(c *Caller) *exchange {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.last == nil {
		attempt := &exchange{done: make(chan struct{})}
		o.last = attempt
		go func() {
			defer close(attempt.done)
			if attempt.hop, attempt.err = o.exchange(c); attempt.err != nil {
				o.mu.Lock()
				defer o.mu.Unlock()
				o.last = nil
			}
		}()
	}
	return o.last
}

func (o *onwardCall) exchange(c *Caller) (*Onward, error) {
	v, call := c.verifier, o.call
	life := o.running
	if entry, _ := c.token.Grant.Entry(check.ToolID(v.Name(), call.Tool)); entry.OnwardTTL > 0 {
		life = context.Background()
	}
	switch {
	case life.Err() != nil:
		return nil, errHopOver(life)
	case len(call.Args)+len(call.Unchecked)+len(o.modified) > api.MaxSupervisedArgs:
		return nil, afterAdmission(api.ReasonTooLarge, fmt.Sprintf("a call that goes onward may have %d bytes of arguments", api.MaxSupervisedArgs), "send less at once")
	case !v.hops.add():
		return nil, afterAdmission(api.ReasonUnavailable, "the verifier is closed", "")
	}
	ctx, cancel := context.WithTimeout(context.Background(), superviseTimeout)
	defer cancel()
	asked := time.Now()
	reply, err := client.Call(ctx, v.client.Tracing(o.trace), api.Onward, api.OnwardRequest{
		Decision: c.Decision, Token: string(c.token.Compact), Proof: o.proof, OmitProof: v.config.Recording.OmitProofs,
		Scope: call.Scope, Tool: call.Tool, Tier: call.Tier, Args: call.Args, Modified: o.modified,
		Definition: call.Definition, Unchecked: call.Unchecked, Ambiguous: call.Ambiguous,
	})
	var held *holder.Holding
	if err == nil {
		held, err = holder.New(reply.TokenReply, asked)
	}
	if err != nil {
		v.hops.done()
		return nil, onwardError(err)
	}
	return v.newOnward(life, held, reply.Verifiers), nil
}

// onwardError words what the authority said of a hop, or that it said nothing.
func onwardError(err error) *Error {
	e, refused := holder.Refusal(err)
	switch {
	case !refused || e.Status == http.StatusTooManyRequests || e.Status == http.StatusNotFound:
		return afterAdmission(api.ReasonUnavailable, "the authority gave no onward hop: "+err.Error(), check.HintRetry)
	case e.Reason == "":
		return afterAdmission(api.ReasonTool, e.Message, e.Hint)
	case e.Reason == api.ReasonReplayed:
		return afterAdmission(api.ReasonUnavailable, e.Message, "if the authority's first answer was lost, the caller must make a new call")
	}
	return afterAdmission(e.Reason, e.Message, e.Hint)
}

// afterAdmission is a refusal that makes no SDK repeat the call which is under way.
func afterAdmission(reason, message, hint string) *Error {
	return &Error{Reason: Reason(reason), Message: message, Hint: hint, admitted: true}
}
