package mcpguard

import (
	"context"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/verify"
)

// filterReply makes a reply show only what the caller may see, and notes the
// handles that it gives the caller.
func (x *exchange) filterReply(ctx context.Context, reply *mcpwire.Reply, sent mcpwire.Request) {
	for _, name := range []string{mcpwire.HeaderSession, mcpwire.HeaderApproval, api.DecisionHeader} {
		reply.SetHeader(name, "")
	}
	if next := reply.Next; next != nil {
		reply.Next = func() (mcpwire.Event, error) {
			e, err := next()
			if ctx.Err() != nil { // nothing more gets out after a stop
				return mcpwire.Event{}, ctx.Err()
			}
			if e.ID != "" {
				x.channel.events.Add(e.ID, struct{}{})
			}
			return e, err
		}
	}
	reply.Rewrite(func(m *mcpwire.Message) *mcpwire.Message {
		switch m = hideOnward(m); {
		case m.IsResponse():
			x.answered = true
			m = x.filterResult(m)
		case m.Method == "roots/list" && x.guard.config.withholdsRoots():
			mcpwire.Tell(ctx, x.channel.server, sent.WithMessage(mcpwire.NewError(m.ID, mcpwire.CodeNoMethod, "the gateway withholds roots", nil)))
			return nil
		case m.IsRequest():
			x.channel.questions.Add(mcpwire.Key(m.ID), struct{}{})
		case !x.mayHear(m):
			return nil
		}
		if x.channel.kind != inSession && sent.Message.IsRequest() {
			return restoreID(m, sent.Message.ID, x.req.Message.ID)
		}
		return m
	})
	if reply.Message == nil && reply.Next == nil && reply.Status == http.StatusOK {
		reply.Status = http.StatusAccepted
	}
}

// restoreID puts the client's request id wherever the server repeats its alias.
func restoreID(m *mcpwire.Message, alias, id jsontext.Value) *mcpwire.Message {
	isAlias := func(v jsontext.Value) bool { return mcpwire.Key(v) == mcpwire.Key(alias) }
	for name, body := range map[string]mcpwire.Object{"params": m.Params, "result": m.Result} {
		if meta := body.Object("_meta"); isAlias(meta[mcpwire.MetaSubscription]) {
			m = m.With(name, body.With("_meta", meta.With(mcpwire.MetaSubscription, id).Value()).Value())
		}
	}
	if isAlias(m.Params["requestId"]) {
		m = m.WithParam("requestId", id)
	}
	if m.IsResponse() {
		m = m.With("id", id)
	}
	return m
}

// filterResult goes by a result's shape, not by its request: a resumed stream
// brings the answers to earlier ones.
func (x *exchange) filterResult(m *mcpwire.Message) *mcpwire.Message {
	x.noteHandles(m)
	result, changed := m.Result, m.Result["cacheScope"] != nil
	for name, shown := range map[string]func(mcpwire.Object) bool{
		"tools":             x.mayCall,
		"prompts":           func(o mcpwire.Object) bool { return x.may(getPrompt, "name", o["name"]) },
		"resources":         func(o mcpwire.Object) bool { return x.may(readResource, "uri", o["uri"]) },
		"resourceTemplates": func(o mcpwire.Object) bool { return x.may(readResource, "uri", o["uriTemplate"]) },
		"tasks":             func(o mcpwire.Object) bool { return x.channel.tasks.Contains(o.Text("taskId")) },
	} {
		if result[name].Kind() == '[' {
			result, changed = keep(result, name, func(item jsontext.Value) bool {
				o, err := mcpwire.ParseObject(item)
				return err == nil && shown(o)
			}), true
		}
	}
	if !changed {
		return m
	}
	// What one delegation may see must not be served to another from a cache.
	if result["cacheScope"] != nil || x.channel.kind == stateless {
		result = result.With("cacheScope", mcpwire.JSON("private"))
	}
	return m.With("result", result.Value())
}

// keep returns o with only some of the items of one list.
func keep(o mcpwire.Object, name string, wanted func(jsontext.Value) bool) mcpwire.Object {
	if o[name] == nil {
		return o
	}
	return o.With(name, mcpwire.JSON(slices.DeleteFunc(o.List(name), func(item jsontext.Value) bool { return !wanted(item) })))
}

func (x *exchange) noteHandles(m *mcpwire.Message) {
	c := x.channel
	if state := m.Result.Text("requestState"); state != "" {
		// In this order, the record that it is somebody's is never left alone.
		x.guard.states.Add(newStateKey(state, ""), struct{}{})
		x.guard.states.Add(newStateKey(state, c.delegation), struct{}{})
	}
	if task := m.Task(); task != "" {
		var params mcpwire.Object
		if x.req.Message != nil {
			params = protocolParams(x.req.Message)
		}
		c.taskParams.Store(&params)
		c.tasks.Add(task, true)
	}
	ended := slices.Contains([]string{"completed", "failed", "cancelled"}, m.Result.Text("status"))
	if task := m.Result.Text("taskId"); ended && c.tasks.Contains(task) {
		c.tasks.Add(task, false)
	}
}

// mayHear decides a notification from the server.
func (x *exchange) mayHear(m *mcpwire.Message) bool {
	switch m.Method {
	case "notifications/resources/updated":
		return x.may(subscribe, "uri", m.Params["uri"])
	case "notifications/tasks", "notifications/tasks/status":
		return x.channel.tasks.Contains(m.Params.Text("taskId"))
	}
	return true
}

// narrowListen leaves in a subscription what the caller may hear. The server's
// acknowledgement tells the client what remains.
func (x *exchange) narrowListen(m *mcpwire.Message) *mcpwire.Message {
	wanted := m.Params.Object("notifications")
	if wanted == nil {
		return m
	}
	wanted = keep(wanted, "resourceSubscriptions", func(uri jsontext.Value) bool {
		demand, allowed := x.demand(subscribe, "uri", uri)
		return allowed && demand == 0 // nobody is asked about a listen
	})
	wanted = keep(wanted, "taskIds", func(id jsontext.Value) bool { return x.channel.tasks.Contains(mcpwire.Text(id)) })
	return m.WithParam("notifications", wanted.Value())
}

func (x *exchange) mayCall(definition mcpwire.Object) bool {
	call, err := x.guard.classify(verify.Call{Tool: definition.Text("name")}, listingOf(definition))
	held := x.caller.Grant.Scope()
	return err == nil && !IsReserved(call.Tool) && x.caller.Offers(call.Tool, call.Tier) &&
		!slices.ContainsFunc(call.Scope, func(scope string) bool { return !slices.Contains(held, scope) })
}

// may reports whether the grant allows a reserved tool with one argument. It
// only hides things, and admits nothing.
func (x *exchange) may(tool, name string, value jsontext.Value) bool {
	_, allowed := x.demand(tool, name, value)
	return allowed
}

func (x *exchange) demand(tool, name string, value jsontext.Value) (_ grant.Demand, allowed bool) {
	call, err := x.guard.classify(verify.Call{Tool: tool, Tier: grant.Read}, listing{})
	if err != nil || value == nil {
		return 0, false
	}
	demand, err := x.caller.Grant.Demand(grant.Call{
		Tool: x.guard.config.Verifier.Name() + "/" + tool, Tier: call.Tier, Scope: call.Scope,
		Args: mcpwire.Object{name: value}.Value(),
	})
	return demand, err == nil
}
