package mcpguard

import (
	"net/http"
	"slices"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/text/strictjson"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/verify"
)

// Methods that are checked as tools of the same name.
const (
	readResource = "resources/read"
	subscribe    = "resources/subscribe"
	getPrompt    = "prompts/get"
	complete     = "completion/complete"
)

// reserved gives the parameters that are such a tool's arguments.
var reserved = map[string][]string{
	readResource: {"uri"},
	subscribe:    {"uri"},
	getPrompt:    {"name", "arguments"},
	complete:     {"ref", "argument", "context"},
}

// These need a live delegation and no tool. What they return is filtered, and
// what they refer to must be the sender's own.
var (
	openRequests = []string{
		mcpwire.Initialize, mcpwire.Discover, "ping", "logging/setLevel", mcpwire.Listen, "resources/unsubscribe",
		mcpwire.ListTools, "prompts/list", "resources/list", "resources/templates/list", "tasks/list",
	}
	taskRequests      = []string{"tasks/get", "tasks/result", "tasks/update", "tasks/cancel"}
	openNotifications = []string{
		mcpwire.Initialized, mcpwire.Cancelled, "notifications/progress", rootsChanged, "notifications/tasks/status",
	}
)

// sessionRequests are not in the stateless revision.
var sessionRequests = []string{
	mcpwire.Initialize, "ping", "logging/setLevel", subscribe, "resources/unsubscribe", "tasks/list", "tasks/result",
}

const rootsChanged = "notifications/roots/list_changed"

// checkedParams are all the parameters that any decision here depends on.
var checkedParams = []string{
	"name", "arguments", "uri", "ref", "argument", "context", "taskId", "requestId",
	"requestState", "inputResponses", "notifications", "capabilities", "_meta",
}

// IsReserved reports a name that none of the server's own tools may have.
func IsReserved(name string) bool {
	folded := strictjson.Fold(name)
	return strings.HasPrefix(folded, "resources/") || strings.HasPrefix(folded, "prompts/") || strings.HasPrefix(folded, "completion/")
}

// callOf is the one mapping from a client's message to what it needs. The tier
// of a server's own tool is left to [Guard.classify].
func callOf(m *mcpwire.Message) (verify.Call, error) {
	if err := m.Params.CheckSpelling(checkedParams...); err != nil {
		return verify.Call{}, err
	}
	if err := m.Params.Object("notifications").CheckSpelling("resourceSubscriptions", "taskIds"); err != nil {
		return verify.Call{}, err
	}
	switch {
	case m.IsResponse(), !m.IsRequest() && slices.Contains(openNotifications, m.Method):
		return verify.Call{Discovery: true}, nil
	case !m.IsRequest():
		return verify.Call{}, mcpwire.Invalid(mcpwire.CodeNoMethod, "%.60q is not a notification that Mandat knows; a request needs an id", m.Method)
	case m.Version() != "" && slices.Contains(sessionRequests, m.Method):
		return verify.Call{}, &mcpwire.Error{Status: http.StatusOK, Code: mcpwire.CodeNoMethod, Text: "method not found: this revision has removed it"}
	case slices.Contains(openRequests, m.Method), slices.Contains(taskRequests, m.Method):
		return verify.Call{Discovery: true}, nil
	case m.Method == mcpwire.CallTool:
		return toolCall(m.Params)
	case reserved[m.Method] == nil:
		return verify.Call{}, &mcpwire.Error{Status: http.StatusOK, Code: mcpwire.CodeNoMethod, Text: mcpwire.UnknownMethod}
	}
	args := mcpwire.Object{}
	for _, name := range reserved[m.Method] {
		args = args.With(name, m.Params[name])
	}
	return verify.Call{Tool: m.Method, Tier: grant.Read, Args: args.Value(), Modifiable: true}, nil
}

func toolCall(params mcpwire.Object) (verify.Call, error) {
	call := verify.Call{Tool: params.Text("name"), Args: params["arguments"], Modifiable: true}
	switch kind := params["arguments"].Kind(); {
	case call.Tool == "":
		return call, mcpwire.Invalid(mcpwire.CodeInvalidParams, "params.name must name a tool")
	case IsReserved(call.Tool):
		return verify.Call{}, &verify.Error{
			Reason: verify.ReasonTool, Message: "a tool's name may not begin with resources/, prompts/ or completion/",
			Hint: "those names stand for the MCP methods",
		}
	case call.Args == nil || kind == 'n':
		call.Args = []byte("{}")
	case kind != '{':
		return verify.Call{}, mcpwire.Invalid(mcpwire.CodeInvalidParams, "params.arguments must be an object")
	}
	return call, nil
}

// withArgs is the inverse of [callOf], for arguments that policy has changed.
func withArgs(m *mcpwire.Message, args []byte) (*mcpwire.Message, error) {
	changed, err := mcpwire.ParseObject(args)
	if err != nil {
		return nil, err
	}
	if m.Method == mcpwire.CallTool {
		return m.WithParam("arguments", args), nil
	}
	for _, name := range reserved[m.Method] {
		m = m.WithParam(name, changed[name])
	}
	return m, nil
}

// withoutRoots removes a client's offer of roots. A server that asks all the
// same is told that there are none.
func withoutRoots(m *mcpwire.Message) *mcpwire.Message {
	answers, changed := m.Params.Object("inputResponses"), false
	for key := range answers {
		for name := range answers.Object(key) {
			if strictjson.Fold(name) == "roots" {
				answers[key], changed = []byte(`{"roots":[]}`), true
			}
		}
	}
	if changed {
		m = m.WithParam("inputResponses", answers.Value())
	}
	if offered := m.Params.Object("capabilities"); m.Method == mcpwire.Initialize && offered["roots"] != nil {
		m = m.WithParam("capabilities", offered.With("roots", nil).Value())
	}
	if offered := m.Meta().Object(mcpwire.MetaCapabilities); offered["roots"] != nil {
		m = m.WithParam("_meta", m.Meta().With(mcpwire.MetaCapabilities, offered.With("roots", nil).Value()).Value())
	}
	return m
}
