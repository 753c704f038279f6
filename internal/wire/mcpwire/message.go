// Package mcpwire carries MCP messages without interpreting more of them than a
// proxy must. It speaks both revisions: 2025-11-25 and earlier, which have
// sessions, and 2026-07-28, which is stateless.
//
// The official SDK decodes messages into its own types, which drops what it
// does not know. Here a message keeps the bytes that it came with.
package mcpwire

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/strictjson"
)

// MaxMessage bounds a message in either direction. Servers often send a result
// twice, as text and as structured content, so this leaves room for 10 MB.
const MaxMessage = 32 << 20

const maxBatch = 1024

// ErrTooLarge reports a message over [MaxMessage].
var ErrTooLarge = fmt.Errorf("the message is over the limit of %d MiB", MaxMessage>>20)

// The newest revision with sessions, and the first without.
const (
	SessionRevision   = "2025-11-25"
	StatelessRevision = "2026-07-28"
)

// Keys of _meta.
const (
	MetaPrefix       = "io.modelcontextprotocol/"
	MetaVersion      = MetaPrefix + "protocolVersion"
	MetaCapabilities = MetaPrefix + "clientCapabilities"
	MetaClient       = MetaPrefix + "clientInfo"
	MetaSubscription = MetaPrefix + "subscriptionId"
	MetaTask         = MetaPrefix + "related-task"
)

// Methods that a proxy treats specially.
const (
	Initialize  = "initialize"
	Initialized = "notifications/initialized"
	Cancelled   = "notifications/cancelled"
	Ping        = "ping"
	Discover    = "server/discover"
	Listen      = "subscriptions/listen"
	ListTools   = "tools/list"
	CallTool    = "tools/call"
)

// Error codes.
const (
	CodeParse          = -32700
	CodeInvalidRequest = -32600
	CodeNoMethod       = -32601
	CodeInvalidParams  = -32602
	CodeInternal       = -32603
	CodeHeaderMismatch = -32020
	CodeNoCapability   = -32021
	CodeNoVersion      = -32022
	// CodeRefused is Mandat's own, outside the range that JSON-RPC reserves.
	CodeRefused = -31403
)

// Message is one JSON-RPC message. It is replaced, never changed.
type Message struct {
	Members Object
	ID      jsontext.Value
	Method  string
	Params  Object
	Result  Object
	// Doubtful is set by [ParseStrict] if two parsers could read a payload differently.
	Doubtful bool
	meta     Object
	raw      []byte
}

// Parse reads a message as tolerantly as is safe for routing it.
func Parse(data []byte) (*Message, error) {
	members, err := ParseObject(data)
	if err != nil {
		return nil, err
	}
	m := build(members)
	if m.Method == "" && members["result"] == nil && members["error"].Kind() != '{' {
		return nil, errors.New("not a JSON-RPC message")
	}
	if m.Result == nil && members["result"].Kind() == '{' { // it could not be filtered
		return nil, strictjson.ErrTooWide
	}
	m.raw = data
	return m, nil
}

// ParseAll reads a server's message, or the batch that revision 2025-03-26 allows.
// Responses come last, since nothing is read after one.
func ParseAll(data []byte) ([]*Message, error) {
	items := []jsontext.Value{data}
	if items[0].Kind() == '[' {
		items = Object{"batch": data}.List("batch")
	}
	if len(items) == 0 || len(items) > maxBatch {
		return nil, fmt.Errorf("not a batch of 1 to %d messages", maxBatch)
	}
	var others, responses []*Message
	for _, item := range items {
		switch m, err := Parse(item); {
		case err != nil:
			return nil, err
		case m.IsResponse():
			responses = append(responses, m)
		default:
			others = append(others, m)
		}
	}
	return append(others, responses...), nil
}

func build(members Object) *Message {
	params := members.Object("params")
	return &Message{
		Members: members, ID: members["id"], Method: members.Text("method"),
		Params: params, meta: params.Object("_meta"), Result: members.Object("result"),
	}
}

var version = jsontext.Value(`"2.0"`)

// NewID returns a request id that a peer is unlikely to use or to guess. It is
// an integer of 31 bits, because some servers take nothing else.
func NewID() jsontext.Value {
	var random [4]byte
	_, _ = rand.Read(random[:]) // it never fails
	return strconv.AppendUint(nil, uint64(1<<30|binary.BigEndian.Uint32(random[:])>>2), 10)
}

// NewRequest returns a request with a new id.
func NewRequest(method string, params Object) *Message {
	return NewNotification(method, params).With("id", NewID())
}

// NewNotification returns a message that gets no answer.
func NewNotification(method string, params Object) *Message {
	members := Object{"jsonrpc": version, "method": JSON(method)}
	if params != nil {
		members["params"] = params.Value()
	}
	return build(members)
}

// NewResult answers the request with that id.
func NewResult(id jsontext.Value, result Object) *Message {
	return build(Object{"jsonrpc": version, "id": id, "result": result.Value()})
}

// NewError fails the request with that id, or with nil one that was unreadable.
func NewError(id jsontext.Value, code int, text string, data jsontext.Value) *Message {
	if id == nil {
		id = jsontext.Value("null")
	}
	failure := Object{"code": JSON(code), "message": JSON(text)}.With("data", data)
	return build(Object{"jsonrpc": version, "id": id, "error": failure.Value()})
}

// NewCancellation tells a server to give up the request with that id.
func NewCancellation(id jsontext.Value) *Message {
	return NewNotification(Cancelled, Object{"requestId": id})
}

// With returns a copy with a member set.
func (m *Message) With(name string, value jsontext.Value) *Message {
	return build(m.Members.With(name, value))
}

// WithParam returns a copy with a parameter set, or removed if value is nil.
func (m *Message) WithParam(name string, value jsontext.Value) *Message {
	return m.With("params", m.Params.With(name, value).Value())
}

// IsRequest reports whether the message expects an answer.
func (m *Message) IsRequest() bool { return m != nil && m.Method != "" && m.ID != nil }

// IsResponse reports whether the message is a result or an error.
func (m *Message) IsResponse() bool { return m != nil && m.Method == "" }

// Meta returns the _meta of the parameters.
func (m *Message) Meta() Object { return m.meta }

// Version returns the revision that a stateless message states, or "".
func (m *Message) Version() string { return m.Meta().Text(MetaVersion) }

// Task returns the id of the task that a result creates, or "".
func (m *Message) Task() string {
	if m.Result.Text("resultType") == "task" {
		return m.Result.Text("taskId")
	}
	return m.Result.Object("task").Text("taskId")
}

// Failure returns an error's code and text, or zero for any other message.
func (m *Message) Failure() (code int, text string) {
	failure := m.Members.Object("error")
	_, _ = fmt.Sscan(string(failure["code"]), &code)
	return code, failure.Text("message")
}

// Status returns the HTTP status that the stateless revision gives a response.
func (m *Message) Status() int {
	switch code, _ := m.Failure(); code {
	case CodeNoMethod:
		return http.StatusNotFound
	case CodeInvalidParams, CodeHeaderMismatch, CodeNoCapability, CodeNoVersion:
		return http.StatusBadRequest
	}
	return http.StatusOK
}

// Bytes returns the message on one line.
func (m *Message) Bytes() []byte {
	data := m.raw
	if data == nil {
		data = m.Members.Value()
	}
	// In valid JSON a line break can only be white space.
	for _, lineBreak := range []string{"\n", "\r"} {
		if bytes.Contains(data, []byte(lineBreak)) {
			data = bytes.ReplaceAll(data, []byte(lineBreak), []byte(" "))
		}
	}
	return data
}

// Key returns a map key for an id or a progress token, however it is spelt.
func Key(id jsontext.Value) string {
	if id.Kind() == '"' {
		return `"` + Text(id)
	}
	if id.Kind() == '0' && bytes.ContainsAny(id, ".eE") { // from a server that reads every number as a float
		number, _ := strconv.ParseFloat(string(id), 64)
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return string(id)
}
