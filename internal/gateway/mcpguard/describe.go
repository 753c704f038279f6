package mcpguard

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/intake"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/verify"
)

// An exchange is one HTTP request on its way through the guard.
type exchange struct {
	guard *Guard
	w     http.ResponseWriter
	r     *http.Request
	body  *intake.Body

	req     mcpwire.Request
	call    verify.Call
	listed  listing
	channel *channel
	// fault answers a message that broke the protocol rather than the grant.
	fault *mcpwire.Reply

	caller   *verify.Caller
	answered bool
}

func (x *exchange) release() {
	if x.channel != nil {
		x.channel.release()
		x.channel = nil
	}
}

// describeTraced adds the trace of a message's _meta, which is all that a client on stdio can send.
func (x *exchange) describeTraced(sender verify.Sender) (verify.Call, error) {
	call, err := x.describe(sender)
	if m := x.req.Message; m != nil {
		call.Traceparent = m.Meta().Text("traceparent")
	}
	return call, err
}

// describe tells the verifier what the request needs. An error is recorded as
// a refusal, whatever the client is then told.
func (x *exchange) describe(sender verify.Sender) (verify.Call, error) {
	if sender.Delegation == "" && intake.IsLong(x.r) { // which is not worth reading only for the record
		return verify.Call{}, sender.Screen(verify.Call{})
	}
	err := x.read()
	if err == nil && sender.Delegation != "" {
		if x.req.Lead = sender.Lead; x.guard.config.Accounts != nil {
			x.req.Lead = sender.Subject // many people share a lead
		}
		if err = x.examine(sender); err == nil {
			err = x.connect(sender, x.call)
		}
	}
	if _, refusal := errors.AsType[*verify.Error](err); err == nil || refusal {
		return x.call, err
	}
	if refused, ok := errors.AsType[refusedRequest](err); ok { // the call would fare no better
		x.fault = &mcpwire.Reply{Status: refused.Status, Message: refused.Message.With("id", x.req.Message.ID)}
		return x.call, errors.New("the server would not list its tools")
	}
	fault, ok := errors.AsType[*mcpwire.Error](err)
	if !ok {
		x.guard.config.Log.Warn("the MCP server did not list its tools", "error", err)
		return x.call, &verify.Error{
			Reason: verify.ReasonUnavailable, Message: "the MCP server did not say what the tool is, so the call was not made",
			Hint: "try again shortly; the gateway's log has the cause",
		}
	}
	x.fault = x.guard.worded(x.req.Message, fault)
	if fault.Status == http.StatusOK && mcpwire.IsStateless(x.r.Header, x.req.Message) {
		x.fault.Status = x.fault.Message.Status()
	}
	if fault.Code == mcpwire.CodeNoMethod {
		return x.call, &verify.Error{Reason: verify.ReasonTool, Message: fault.Text}
	}
	return x.call, fault
}

func tooLarge(what string, limit int64) error {
	return &mcpwire.Error{
		Status: http.StatusRequestEntityTooLarge, Code: mcpwire.CodeInvalidRequest,
		Text: fmt.Sprintf("%s is over the limit of %d bytes", what, limit),
	}
}

func (x *exchange) read() error {
	x.req, x.call = mcpwire.Request{Verb: x.r.Method, Header: mcpwire.Forwardable(x.r.Header)}, verify.Call{Discovery: true}
	if x.r.Method != http.MethodPost {
		return nil
	}
	x.req.Header.Del(mcpwire.HeaderLastEvent)
	body, err := x.body.Bytes()
	if err != nil {
		return &verify.Error{Message: err.Error()} // the verifier words it
	}
	if x.req.Message, err = mcpwire.ParseStrict(body); err != nil {
		return err
	}
	if m := x.req.Message; len(body) > maxKept && (m.Method == mcpwire.Initialize || len(protocolParams(m)["_meta"]) > maxKept) {
		return tooLarge("what the client says of itself", maxKept)
	}
	if err := mcpwire.CheckMirror(x.r.Header, x.req.Message, nil); err != nil {
		return err
	}
	doubtful := x.req.Message.Doubtful
	x.req.Message = withoutOnward(x.req.Message)
	if x.call, err = callOf(x.req.Message); err != nil {
		return err
	}
	if doubtful && x.call.Tool != "" { // the message goes on as it is, if no limit looks at what is in doubt
		sent := x.call.Args
		if x.call.Args, x.call.Ambiguous = api.SoundArguments(sent); x.call.Ambiguous != nil {
			x.call.Unchecked = api.Show(sent)
		}
		x.call.Modifiable = x.call.Ambiguous == nil
	}
	if x.guard.config.withholdsRoots() {
		x.req.Message = withoutRoots(x.req.Message)
	}
	return nil
}

// examine finds the sender's channel, and what the server says of the tool.
func (x *exchange) examine(sender verify.Sender) (err error) {
	if err := x.join(sender.Delegation); err != nil {
		return err
	}
	if err := x.checkHandles(); err != nil || x.call.Tool == "" {
		return err
	}
	if x.req.Message.Method == mcpwire.CallTool {
		if x.listed, err = x.lookUp(sender); err != nil {
			return err
		}
		if err := mcpwire.CheckMirror(x.r.Header, x.req.Message, x.listed.mirrored); err != nil {
			return err
		}
	}
	x.call, err = x.guard.classify(x.call, x.listed)
	return err
}

// lookUp returns what the server says of the tool. Asking may start the server, so
// a call that would be denied whatever the server says is denied first.
func (x *exchange) lookUp(sender verify.Sender) (listing, error) {
	if listed, known := x.channel.remembered(x.call.Tool); known {
		return listed, nil
	}
	x.call = x.guard.asStated(x.call)
	mildest := x.call
	mildest.Tier = cmp.Or(mildest.Tier, grant.Read)
	if err := sender.Screen(mildest); err != nil {
		return listing{}, err
	}
	if err := x.connect(sender, mildest); err != nil {
		return listing{}, err
	}
	ctx, cancel := context.WithTimeout(x.r.Context(), listTime)
	defer cancel()
	defer context.AfterFunc(x.channel.ctx, cancel)()
	return x.channel.ask(ctx, x.req, x.call.Tool)
}

func (x *exchange) opensSession() bool {
	m := x.req.Message
	return m.IsRequest() && m.Method == mcpwire.Initialize && !mcpwire.IsStateless(x.r.Header, m)
}

var ownHello = sync.OnceValue(mcpwire.Hello)

func (x *exchange) join(delegation string) (err error) {
	key, hello := channelKey{delegation: delegation}, ownHello()
	session := x.r.Header.Get(mcpwire.HeaderSession)
	switch verb := x.r.Method; {
	case verb == http.MethodPost && mcpwire.IsStateless(x.r.Header, x.req.Message):
		key.kind = stateless
	case session != "" && (verb == http.MethodPost || verb == http.MethodGet || verb == http.MethodDelete):
		key.session, hello = session, nil
	case verb != http.MethodPost:
		return mcpwire.ErrPostOnly
	case x.opensSession():
		key.session, hello = x.guard.replica.newSessionID(), x.req.Message.Params.With("_meta", nil)
	default:
		key.kind = implicit
	}
	x.req.Owner = key.owner()
	switch x.channel, err = x.guard.acquire(key, hello); {
	case errors.Is(err, mcpwire.ErrNoSession):
		x.guard.noteUnknown(session)
	case err == nil && hello == nil && x.opensSession():
		return mcpwire.Invalid(mcpwire.CodeInvalidRequest, "the session is initialized already")
	}
	return err
}

// stateKey stands for a requestState that was given to a delegation, or with
// none, to anybody.
type stateKey struct {
	hash       [sha256.Size]byte
	delegation string
}

func newStateKey(state, delegation string) stateKey {
	return stateKey{sha256.Sum256([]byte(state)), delegation}
}

// checkHandles refuses a message that refers to what this channel was not given.
func (x *exchange) checkHandles() error {
	c, m := x.channel, x.req.Message
	if m == nil {
		if last := x.req.Header.Values(mcpwire.HeaderLastEvent); len(last) > 1 || len(last) == 1 && !c.events.Contains(last[0]) {
			return mcpwire.Invalid(mcpwire.CodeInvalidRequest, "Last-Event-ID names no recent event of this session")
		}
		return nil
	}
	unknown := func(what string) error {
		return &mcpwire.Error{Status: http.StatusOK, Code: mcpwire.CodeInvalidParams, Text: "no such " + what + " was given to this delegation"}
	}
	related, state := m.Meta().Object(mcpwire.MetaTask), m.Params.Text("requestState")
	switch {
	case m.IsResponse() && !c.questions.Remove(mcpwire.Key(m.ID)):
		return mcpwire.Invalid(mcpwire.CodeInvalidRequest, "the server has no open request with this id")
	case slices.Contains(taskRequests, m.Method) && !c.tasks.Contains(m.Params.Text("taskId")),
		m.IsRequest() && related != nil && !c.tasks.Contains(related.Text("taskId")):
		return unknown("task")
	// A state that was never seen here may come from another replica.
	case state != "" && x.guard.states.Contains(newStateKey(state, "")) && !x.guard.states.Contains(newStateKey(state, c.delegation)):
		return unknown("requestState")
	}
	return nil
}
