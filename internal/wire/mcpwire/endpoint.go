package mcpwire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"sync"
	"time"
)

const (
	maxErrorText = 16 << 10
	// drainTime lets a stream end by itself after its response, which keeps the
	// connection for the next request.
	drainTime = 100 * time.Millisecond
)

// Endpoint is a [Server] at a URL. It follows no redirect.
type Endpoint struct {
	URL       string
	Transport http.RoundTripper
}

// Send implements [Server].
func (e Endpoint) Send(ctx context.Context, req Request) (*Reply, error) {
	var body []byte
	if req.Message != nil {
		body = req.Message.Bytes()
	}
	out, err := http.NewRequestWithContext(ctx, req.Verb, e.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(out.Header, req.Header)
	out.Header.Set("Accept", "application/json, text/event-stream")
	if body != nil {
		out.Header.Set("Content-Type", "application/json")
	}
	resp, err := e.Transport.RoundTrip(out) //nolint:bodyclose // closed below, or with the reply
	if err != nil {
		return nil, err
	}
	reply := &Reply{Status: resp.StatusCode, Header: http.Header{}}
	for _, name := range []string{HeaderSession, HeaderApproval, "Mandat-Decision", "Allow", "Retry-After"} {
		reply.SetHeader(name, resp.Header.Get(name))
	}
	if media, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")); media == "text/event-stream" {
		reply.follow(resp.Body, req.Message.IsRequest())
		return reply, nil
	}
	defer resp.Body.Close()
	data, err := ReadBody(resp.Body, resp.ContentLength)
	if err != nil {
		return nil, err
	}
	switch reply.Message, err = Parse(data); {
	case err != nil && resp.StatusCode >= http.StatusBadRequest:
		reply.Text = data[:min(len(data), maxErrorText)]
	case err != nil && (req.Message.IsRequest() || resp.StatusCode >= http.StatusMultipleChoices):
		return nil, fmt.Errorf("the answer, with HTTP status %d, is not MCP", resp.StatusCode)
	}
	return reply, nil
}

// follow reads events from body, until the response if one is due.
func (r *Reply) follow(body io.ReadCloser, responseDue bool) {
	lines, answered := NewLines(body), false
	r.Next = func() (Event, error) {
		if answered {
			return Event{}, io.EOF
		}
		e, err := lines.event()
		if errors.Is(err, io.ErrUnexpectedEOF) {
			err = ErrUnanswered
		}
		answered = responseDue && e.Message.IsResponse()
		return e, err
	}
	r.Release = sync.OnceFunc(func() {
		if answered {
			timer := time.AfterFunc(drainTime, func() { _ = body.Close() })
			_, _ = io.CopyN(io.Discard, body, maxErrorText)
			timer.Stop()
		}
		_ = body.Close()
	})
}
