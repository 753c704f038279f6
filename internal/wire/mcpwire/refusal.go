package mcpwire

import (
	"bytes"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// MetaRefusal is the key in a result's _meta that holds a [Refusal].
const MetaRefusal = "mandat/refusal"

// UnknownMethod is the text of a gateway's own [CodeNoMethod].
const UnknownMethod = "method not found: Mandat denies a method that it does not know"

// Refusal is a denial as it travels in-band.
type Refusal struct {
	Reason   string `json:"reason"`
	Message  string `json:"message"`
	Hint     string `json:"hint"`
	Decision string `json:"decision,omitzero"`
	Approval string `json:"approval,omitzero"`
}

// Refusal returns the denial in a gateway's response, if it is one.
func (m *Message) Refusal() (r Refusal, refused bool) {
	said := m.Result.Object("_meta")[MetaRefusal]
	if failure := m.Members.Object("error"); failure.Text("message") == UnknownMethod {
		return Refusal{Reason: "tool", Message: UnknownMethod}, true
	} else if bytes.Equal(failure["code"], JSON(CodeRefused)) {
		said = failure["data"]
	}
	err := json.Unmarshal(said, &r)
	return r, err == nil && r.Reason != ""
}

// advice tells a model what to do next, since its habit is to try again.
func (r Refusal) advice() string {
	switch r.Reason {
	case "argument":
		return "Call again with arguments inside these limits, or tell the user what you need."
	case "approval_required":
		return fmt.Sprintf("A person must approve this exact call: ask the user to run \"mandat approvals approve %s\", "+
			"then repeat the call with the same arguments.", r.Approval)
	case "deferred":
		return "Go on with other work, and repeat the call later."
	case "budget":
		return "Repeating the call will not help. Tell the user that the budget is too small for it."
	case "revoked", "expired":
		return "Your authority has ended. Stop working and tell the user."
	case "unavailable":
		return "This is not a verdict on the call. Try again in a moment, and tell the user if it lasts."
	case "too_large":
		return "Send less at once."
	}
	return "Do not repeat the call or look for another way to the same effect. Tell the user what you need."
}

// Answer returns the response to a refused request. A tool's is a result, which
// hosts show to the model; an error would often reach only a log.
func (r Refusal) Answer(request *Message) *Message {
	text := fmt.Sprintf("Denied by Mandat (%s): %s.", r.Reason, r.Message)
	if r.Hint != "" {
		text += "\nHint: " + r.Hint + "."
	}
	text += "\n" + r.advice()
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

// Reply returns the whole answer. It avoids 401 and 403 for a request, on which
// hosts would start a new login.
func (r Refusal) Reply(request *Message) *Reply {
	reply := &Reply{Status: http.StatusOK, Message: r.Answer(request)}
	if !request.IsRequest() {
		reply.Status = http.StatusForbidden
	}
	reply.SetHeader(HeaderApproval, r.Approval)
	reply.SetHeader("Mandat-Decision", r.Decision)
	return reply
}
