package api

import "strings"

// TraceHeader is W3C Trace Context's. A verifier hands its caller's on to the authority as
// CallerTraceHeader, which no tracing proxy rewrites, and which an older authority ignores.
const (
	TraceHeader       = "Traceparent"
	CallerTraceHeader = "Mandat-Traceparent"
)

// Trace is the span in which a caller says that it made a call. Nobody signs it, so it decides nothing.
type Trace struct {
	TraceID string `json:"trace_id,omitzero"`
	SpanID  string `json:"span_id,omitzero"`
}

// ParseTrace reads a traceparent. It returns zero unless there is exactly one, and that is valid.
func ParseTrace(values ...string) Trace {
	if len(values) != 1 {
		return Trace{}
	}
	version, rest, _ := strings.Cut(strings.Trim(values[0], " \t"), "-")
	trace, rest, _ := strings.Cut(rest, "-")
	span, rest, _ := strings.Cut(rest, "-")
	flags, _, more := strings.Cut(rest, "-") // a later version may add fields
	t := Trace{trace, span}
	if !isHex(version, 2) || version == "ff" || (more && version == "00") || !isHex(flags, 2) || !t.Traced() {
		return Trace{}
	}
	return t
}

// Traced reports whether both ids are as a traceparent has them.
func (t Trace) Traced() bool {
	return isHex(t.TraceID, 32) && isHex(t.SpanID, 16) && strings.Trim(t.TraceID, "0") != "" && strings.Trim(t.SpanID, "0") != ""
}

// Traceparent writes a valid trace as a header's value.
func (t Trace) Traceparent() string { return "00-" + t.TraceID + "-" + t.SpanID + "-00" }

func isHex(text string, digits int) bool {
	return len(text) == digits && strings.TrimLeft(text, "0123456789abcdef") == ""
}
