package mcpwire

import (
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"

	"github.com/mandat/mandat/internal/text/lazy"
)

// MCP's HTTP headers.
const (
	HeaderSession   = "Mcp-Session-Id"
	HeaderVersion   = "Mcp-Protocol-Version"
	HeaderMethod    = "Mcp-Method"
	HeaderName      = "Mcp-Name"
	HeaderLastEvent = "Last-Event-Id"
	headerParam     = "Mcp-Param-"
)

// HeaderApproval names the approval that a refused call needs. Only a gateway
// sets it, whereas a server could put anything in a result.
const HeaderApproval = "Mandat-Approval"

// Forwardable returns the headers that a proxy passes on. Credentials, cookies
// and the session are not among them.
func Forwardable(from http.Header) http.Header {
	to := http.Header{}
	for name, values := range from {
		switch name {
		case HeaderVersion, HeaderMethod, HeaderName, HeaderLastEvent, "Traceparent", "Tracestate":
			to[name] = values
		default:
			if strings.HasPrefix(name, headerParam) {
				to[name] = values
			}
		}
	}
	return to
}

// IsStateless reports whether a request is in the stateless revision or later.
func IsStateless(header http.Header, m *Message) bool {
	return header.Get(HeaderVersion) >= StatelessRevision || m != nil && m.Version() != ""
}

// name returns what Mcp-Name mirrors, and whether the method has such a thing.
func (m *Message) name() (string, bool) {
	switch m.Method {
	case CallTool, "prompts/get":
		return m.Params.Text("name"), true
	case "resources/read":
		return m.Params.Text("uri"), true
	case "tasks/get", "tasks/update", "tasks/cancel":
		return m.Params.Text("taskId"), true
	}
	return "", false
}

// Mirror sets the headers in which the stateless revision repeats a message, and
// in another revision removes them. For a tool call it takes the tool's definition.
func Mirror(header http.Header, m *Message, tool Object) {
	for name := range header {
		if name == HeaderMethod || name == HeaderName || strings.HasPrefix(name, headerParam) {
			delete(header, name)
		}
	}
	if !IsStateless(header, m) || m.IsResponse() {
		return
	}
	if version := m.Version(); version != "" {
		header.Set(HeaderVersion, encodeHeader(version))
	}
	header.Set(HeaderMethod, encodeHeader(m.Method))
	if name, ok := m.name(); ok {
		header.Set(HeaderName, encodeHeader(name))
	}
	mirrored(tool.Object("inputSchema"), m.Params.Object("arguments"), func(name, value string, present bool) {
		if present {
			header.Set(name, encodeHeader(value))
		}
	})
}

// CheckMirror refuses headers that contradict a message, since something
// further on may route by them. They must be present only if the version header
// says so, which lets a person with curl leave them all out.
func CheckMirror(header http.Header, m *Message, tool Object) (err error) {
	required := header.Get(HeaderVersion) >= StatelessRevision && m.IsRequest()
	check := func(name, want string, present bool) {
		switch got := header.Values(name); {
		case len(got) == 0 && required && present:
			err = Invalid(CodeHeaderMismatch, "the %s header is missing", name)
		case len(got) > 0 && (len(got) > 1 || !present || !headerSays(got[0], want)):
			err = Invalid(CodeHeaderMismatch, "the %s header does not match the body", name)
		}
	}
	check(HeaderMethod, m.Method, true)
	if name, ok := m.name(); ok {
		check(HeaderName, name, true)
	}
	if version := m.Version(); version != "" {
		check(HeaderVersion, version, true)
	} else if required && err == nil {
		return Invalid(CodeInvalidParams, "params._meta must state %s", MetaVersion)
	}
	if tool != nil {
		mirrored(tool.Object("inputSchema"), m.Params.Object("arguments"), check)
	}
	return err
}

// HasMirror reports whether a tool's definition has an argument repeated in a header.
func HasMirror(tool Object) (has bool) {
	mirrored(tool.Object("inputSchema"), nil, func(string, string, bool) { has = true })
	return has
}

var headerToken = lazy.Regexp("^[0-9A-Za-z!#$%&'*+.^_`|~-]+$")

// mirrored visits each argument that a schema marks with x-mcp-header.
func mirrored(schema, args Object, visit func(header, value string, present bool)) {
	properties := schema.Object("properties")
	for name := range properties {
		property := properties.Object(name)
		mirrored(property, args.Object(name), visit)
		header := property.Text("x-mcp-header")
		if !headerToken().MatchString(header) {
			continue
		}
		switch value := args[name]; value.Kind() {
		case '"':
			visit(headerParam+header, Text(value), true)
		case 't', 'f':
			visit(headerParam+header, string(value), true)
		case '0':
			number, _ := strconv.ParseFloat(string(value), 64)
			visit(headerParam+header, strconv.FormatFloat(number, 'f', -1, 64), true)
		default:
			visit(headerParam+header, "", false)
		}
	}
}

const base64Prefix, base64Suffix = "=?base64?", "?="

func encodeHeader(value string) string {
	if value == strings.TrimSpace(value) && !strings.HasPrefix(value, base64Prefix) &&
		!strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }) {
		return value
	}
	return base64Prefix + base64.StdEncoding.EncodeToString([]byte(value)) + base64Suffix
}

func headerSays(header, want string) bool {
	encoded, hasPrefix := strings.CutPrefix(header, base64Prefix)
	encoded, hasSuffix := strings.CutSuffix(encoded, base64Suffix)
	if !hasPrefix || !hasSuffix {
		return header == want
	}
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	return err == nil && string(decoded) == want
}
