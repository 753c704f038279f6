package mcpwire

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
)

const (
	maxErrorText = 16 << 10
	// drainTime lets a stream end by itself after its response, which keeps the
	// connection for the next request.
	drainTime    = 100 * time.Millisecond
	maxRedirects = 5
	// sniffTime is given to a server that refused the handshake to show another transport.
	sniffTime = 2 * time.Second
)

// Endpoint is a [Server] at a URL. It follows 307 and 308 within the URL's origin,
// so that what Transport adds goes nowhere else. No error quotes the URL's path.
type Endpoint struct {
	URL       string
	Transport http.RoundTripper
}

// Send implements [Server].
func (e Endpoint) Send(ctx context.Context, req Request) (*Reply, error) {
	resp, err := e.roundTrip(ctx, req) //nolint:bodyclose // closed by read, or with the reply
	if err != nil {
		return nil, err
	}
	reply := &Reply{Status: resp.StatusCode, Header: http.Header{}}
	for _, name := range []string{HeaderSession, HeaderApproval, api.DecisionHeader, "Allow", "Retry-After"} {
		reply.SetHeader(name, resp.Header.Get(name))
	}
	if media, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";"); strings.EqualFold(strings.TrimSpace(media), "text/event-stream") {
		reply.follow(resp.Body, req.Message.IsRequest())
		return reply, nil
	}
	if err := reply.read(resp, req.Message.IsRequest()); err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusUpgradeRequired {
		return nil, errWebSocketServer
	}
	if req.Message.IsRequest() && req.Message.Method == Initialize && reply.Message == nil && e.hasSSE(ctx, resp.StatusCode) {
		return nil, errSSEServer
	}
	return reply, nil
}

func (e Endpoint) roundTrip(ctx context.Context, req Request) (*http.Response, error) {
	var body []byte
	if req.Message != nil {
		body = req.Message.Bytes()
	}
	var redirect *http.Response
	for url, hops := e.URL, 0; hops <= maxRedirects; hops++ {
		out, err := http.NewRequestWithContext(ctx, req.Verb, url, bytes.NewReader(body))
		if err != nil {
			return nil, errors.New("the request's URL is not valid")
		}
		out.Response = redirect // a transport that signs looks at it
		maps.Copy(out.Header, req.Header)
		if out.Header.Set("Accept", "text/event-stream"); req.Verb != http.MethodGet {
			out.Header.Set("Accept", "application/json, text/event-stream")
		}
		if body != nil {
			out.Header.Set("Content-Type", "application/json")
		}
		resp, err := e.Transport.RoundTrip(out)
		if err != nil || resp.StatusCode < http.StatusMultipleChoices || resp.StatusCode >= http.StatusBadRequest {
			return resp, err
		}
		drain(resp.Body)
		redirect, resp.Request = resp, out
		if url, err = redirectTarget(resp); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("the server redirects more than %d times", maxRedirects)
}

func redirectTarget(resp *http.Response) (string, error) {
	from := resp.Request.URL
	to, err := resp.Location()
	if err == nil && to.Scheme == "http" { // as a server says that does not know of the TLS before it
		to.Scheme = from.Scheme
	}
	switch {
	case err != nil:
		return "", notMCP(resp.StatusCode)
	case to.Scheme != from.Scheme || !strings.EqualFold(to.Host, from.Host):
		return "", fmt.Errorf("the server redirects to another origin, %.100q, which is not followed: give that URL if it is the right one", to.Scheme+"://"+to.Host)
	case resp.StatusCode != http.StatusTemporaryRedirect && resp.StatusCode != http.StatusPermanentRedirect:
		return "", fmt.Errorf("the server redirects with status %d, and only 307 and 308 keep a request whole: give the URL that it leads to", resp.StatusCode)
	default:
		return to.String(), nil
	}
}

// hasSSE follows the specification's way to recognise the HTTP+SSE transport,
// given the status that refused the handshake.
func (e Endpoint) hasSSE(ctx context.Context, status int) bool {
	if status != http.StatusBadRequest && status != http.StatusNotFound && status != http.StatusMethodNotAllowed {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, sniffTime)
	defer cancel()
	reply, err := e.Send(ctx, Request{Verb: http.MethodGet})
	if err == nil {
		defer reply.Close()
		_, err = reply.Response(func(*Message) {})
	}
	return errors.Is(err, errSSEServer)
}

// read takes in a body that is not a stream. A batch becomes one.
func (r *Reply) read(resp *http.Response, responseDue bool) error {
	defer resp.Body.Close()
	data, err := ReadBody(resp.Body, resp.ContentLength)
	if err != nil {
		return err
	}
	switch messages, err := ParseAll(bytes.TrimPrefix(data, byteOrderMark)); {
	case err != nil && r.Status >= http.StatusBadRequest:
		r.Text = data[:min(len(data), maxErrorText)]
	case err != nil && responseDue:
		return notMCP(r.Status)
	case len(messages) == 1:
		r.Message = messages[0]
	case err == nil:
		lines := NewLines(http.NoBody)
		lines.batch = events(messages, Event{})
		r.Next = lines.event
	}
	return nil
}

// follow reads events from body, until the response if one is due.
func (r *Reply) follow(body io.ReadCloser, responseDue bool) {
	lines, answered := &Lines{reader: bufio.NewReader(body)}, false // a small buffer, as each answer has its own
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
			drain(body)
		}
		_ = body.Close()
	})
}

// drain closes a body after reading what little is left of it.
func drain(body io.ReadCloser) {
	timer := time.AfterFunc(drainTime, func() { _ = body.Close() })
	_, _ = io.CopyN(io.Discard, body, maxErrorText)
	timer.Stop()
	_ = body.Close()
}
