package mcpwire

import (
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/strictjson"
)

// ReadBody reads a message's bytes, or fails at once if it says it is too long.
func ReadBody(body io.Reader, length int64) ([]byte, error) {
	if length > MaxMessage {
		return nil, ErrTooLarge
	}
	data, err := io.ReadAll(io.LimitReader(body, MaxMessage+1))
	if len(data) > MaxMessage {
		return nil, ErrTooLarge
	}
	return data, err
}

// validID excludes numbers that a server would echo in another spelling.
var validID = lazy.Regexp(`^(0|-?[1-9][0-9]{0,15}|".{0,256}")$`)

// ParseStrict reads a client's message, and refuses one that a server could
// read differently, except in its [payloads]. With an error it may still return the message, for its id.
func ParseStrict(data []byte) (*Message, error) {
	if jsontext.Value(data).Kind() == '[' {
		return nil, Invalid(CodeInvalidRequest, "batches are not supported: send one message at a time")
	}
	m, unreadable := Parse(data)
	if m != nil && m.ID != nil && !validID().Match(m.ID) {
		return nil, Invalid(CodeInvalidRequest, "the id must be a short string or an integer")
	}
	if err := strictjson.Check(data); err != nil {
		if m == nil {
			return nil, Invalid(CodeParse, "%v", err)
		}
		if strictjson.CheckDepth(data) != nil || strictjson.Check(withoutPayloads(data)) != nil {
			return m, Invalid(CodeInvalidRequest, "%v", err)
		}
		m.Doubtful = true
	}
	if unreadable != nil {
		return nil, Invalid(CodeInvalidRequest, "the message is %v", unreadable)
	}
	allowed := []string{"jsonrpc", "id", "method", "params"}
	if m.IsResponse() {
		allowed = []string{"jsonrpc", "id", "result", "error"}
	}
	for name := range m.Members {
		if !slices.Contains(allowed, name) {
			return m, Invalid(CodeInvalidRequest, "the message may have only the members %q", allowed)
		}
	}
	switch params := m.Members["params"]; {
	case m.Members.Text("jsonrpc") != "2.0":
		return m, Invalid(CodeInvalidRequest, `the message needs "jsonrpc": "2.0"`)
	case params != nil && params.Kind() != 'n' && m.Params == nil:
		return m, Invalid(CodeInvalidParams, "params must be an object")
	}
	return m, nil
}

// payloads are the paths to a user's own data, where "*" is any name. No proxy acts
// on them: the grant judges arguments, and nothing judges answers.
var payloads = [][]string{{"params", "arguments"}, {"result", "content"}, {"params", "inputResponses", "*", "content"}}

func withoutPayloads(message []byte) []byte {
	for _, path := range payloads {
		message = withNullAt(message, path)
	}
	return message
}

// withNullAt keeps every name as it is written, even one that comes twice.
func withNullAt(value []byte, path []string) []byte {
	if len(path) == 0 {
		return []byte("null")
	}
	object := []byte("{")
	for name, member := range strictjson.Members(value) {
		if path[0] == "*" || Text(name) == path[0] {
			member = withNullAt(member, path[1:])
		}
		object = append(append(append(append(object, name...), ':'), member...), ',')
	}
	if len(object) == 1 { // an empty object, or none
		return value
	}
	object[len(object)-1] = '}'
	return object
}

// CheckSpelling refuses a member that differs from one of names only in letter
// case. A server might act on it, while the check saw nothing there.
func (o Object) CheckSpelling(names ...string) error {
	for member := range o {
		if slices.Contains(names, member) {
			continue
		}
		folded := strictjson.Fold(member)
		for _, name := range names {
			if folded == strictjson.Fold(name) {
				return Invalid(CodeInvalidParams, "write the member %q in exactly that letter case", name)
			}
		}
	}
	return nil
}
