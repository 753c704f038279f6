package mcpwire

import (
	"bytes"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/wire/api"
)

// MetaRefusal is the key in a result's _meta that holds an [api.Refusal].
const MetaRefusal = "mandat/refusal"

// UnknownMethod is the text of a gateway's own [CodeNoMethod].
const UnknownMethod = "method not found: Mandat denies a method that it does not know"

// Refusal returns the denial in a gateway's response, if it is one.
func (m *Message) Refusal() (r *api.Refusal, refused bool) {
	said := m.Result.Object("_meta")[MetaRefusal]
	if failure := m.Members.Object("error"); failure.Text("message") == UnknownMethod {
		return api.Refuse(api.ReasonTool, UnknownMethod, ""), true
	} else if bytes.Equal(failure["code"], JSON(CodeRefused)) {
		said = failure["data"]
	}
	err := json.Unmarshal(said, &r)
	return r, err == nil && r != nil && r.Reason != ""
}

// advice tells a model what to do next, since its habit is to try again.
func advice(r *api.Refusal) string {
	switch r.Reason {
	case api.ReasonArgument:
		return "Call again with arguments inside these limits, or tell the user what you need."
	case api.ReasonApproval:
		return "A person must approve this exact call: show the user this hint, and do not answer for them. Once it is approved, repeat the call with the same arguments."
	case api.ReasonSignIn:
		return "Show the user this hint, and do not sign in for them. Repeat the call once they have."
	case api.ReasonConnection:
		return "Only the user can mend this: show them the address, and repeat the call once they have linked the account."
	case api.ReasonDeferred:
		return "Go on with other work, and repeat the call later."
	case api.ReasonBudget:
		return "Repeating the call will not help. Tell the user that the budget is too small for it."
	case api.ReasonRevoked, api.ReasonExpired:
		return "Your authority has ended. Stop working and tell the user."
	case api.ReasonUnavailable:
		return "This is not a verdict on the call. Try again in a moment, and tell the user if it lasts."
	case api.ReasonTooLarge:
		return "Send less at once."
	}
	return "Do not repeat the call or look for another way to the same effect. Tell the user what you need."
}

// Refuse returns the response to a refused request. A tool's is a result, which
// hosts show to the model; an error would often reach only a log.
func Refuse(request *Message, r *api.Refusal) *Message {
	text := fmt.Sprintf("Denied by Mandat (%s): %s.", r.Reason, r.Message)
	if r.Hint != "" {
		text += "\nHint: " + r.Hint + "."
	}
	text += "\n" + advice(r)
	switch {
	case !request.IsRequest():
		return NewError(nil, CodeRefused, text, JSON(r))
	case request.Method != CallTool:
		return NewError(request.ID, CodeRefused, text, JSON(r))
	}
	result := Object{
		"isError": jsontext.Value("true"),
		"content": JSON([]map[string]string{{"type": "text", "text": text}}),
		"_meta":   Object{MetaRefusal: JSON(r)}.Value(),
	}
	if request.Version() != "" {
		result["resultType"] = JSON("complete")
	}
	return NewResult(request.ID, result)
}

// RefusalReply returns the whole answer. It avoids 401 and 403 for a request, on which
// hosts would start a new login.
func RefusalReply(request *Message, r *api.Refusal) *Reply {
	reply := &Reply{Status: http.StatusOK, Message: Refuse(request, r)}
	if !request.IsRequest() {
		reply.Status = http.StatusForbidden
	}
	reply.SetHeader(HeaderApproval, r.Approval)
	reply.SetHeader(api.DecisionHeader, r.Decision)
	return reply
}
