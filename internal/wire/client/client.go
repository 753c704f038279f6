// Package client speaks to an authority as the holder of one key.
package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/dpop"
)

const (
	maxReplyBytes = 32 << 20
	// attempts lets a request outlast the loss of one authority replica.
	attempts   = 4
	firstPause = 50 * time.Millisecond
	// Timeout bounds a request whose context has no deadline. It leaves room
	// for a revocation to wait out the longest lease.
	Timeout = 6 * time.Minute
)

// ErrUnreachable marks an error after which the authority's answer is unknown.
var ErrUnreachable = errors.New("cannot reach the authority")

// Transport is the default transport. Agents fan out, so it keeps more idle
// connections to a host than net/http's two.
var Transport http.RoundTripper = &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	ForceAttemptHTTP2:   true,
	MaxIdleConnsPerHost: 128,
	IdleConnTimeout:     50 * time.Second,
	TLSHandshakeTimeout: 10 * time.Second,
}

// Options are a client's settings. The zero value suits most.
type Options struct {
	Transport http.RoundTripper
	AllowHTTP bool // accept a plain-HTTP issuer that is not on loopback
	Now       func() time.Time
}

// Client is safe for concurrent use. It follows no redirects.
type Client struct {
	Options
	Issuer string
	Key    did.Key
	Prover *dpop.Prover
	serves string
	trace  api.Trace
}

// ErrPlainHTTP refuses an issuer without TLS, unless Options.AllowHTTP is set.
var ErrPlainHTTP = errors.New("is plain HTTP off loopback, where its keys could be swapped: use https, or allow HTTP explicitly")

// New returns a client that signs with key.
func New(issuer string, key did.Key, options Options) (*Client, error) {
	u, err := url.Parse(issuer)
	if err != nil || u.Host == "" || u.User != nil || (u.Scheme != "https" && u.Scheme != "http") {
		return nil, errors.New("the issuer is not an http or https URL")
	}
	if u.Scheme == "http" && !options.AllowHTTP && !IsLoopback(u.Hostname()) {
		return nil, fmt.Errorf("the issuer %s %w", issuer, ErrPlainHTTP)
	}
	if options.Transport == nil {
		options.Transport = Transport
	}
	if options.Now == nil {
		options.Now = time.Now
	}
	return &Client{Options: options, Issuer: strings.TrimSuffix(issuer, "/"), Key: key, Prover: dpop.NewProver(key)}, nil
}

// As returns a client like c that signs with another key.
func (c *Client) As(key did.Key) *Client {
	return &Client{Options: c.Options, Issuer: c.Issuer, Key: key, Prover: dpop.NewProver(key)}
}

// Serving returns a client like c whose proofs state a verifier's audience. An
// older authority ignores the claim, where it would refuse a member of the body.
func (c *Client) Serving(audience string) *Client {
	return &Client{c.Options, c.Issuer, c.Key, c.Prover, audience, c.trace}
}

// Tracing returns a client like c that hands on a caller's trace.
func (c *Client) Tracing(trace api.Trace) *Client {
	return &Client{c.Options, c.Issuer, c.Key, c.Prover, c.serves, trace}
}

// IsLoopback reports whether a host name or address means this machine.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && addr.IsLoopback())
}

// IsProtected reports whether nobody on the way can read or change what a URL serves.
func IsProtected(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http" && IsLoopback(u.Hostname()))
}

// Call runs one of the authority's operations. A refusal is an *api.Error.
func Call[In, Out any](ctx context.Context, c *Client, route api.Route[In, Out], in In) (Out, error) {
	return call(ctx, c, route, in, false)
}

// CallHedged is [Call] for an operation that may run twice. See [Request.Hedged].
func CallHedged[In, Out any](ctx context.Context, c *Client, route api.Route[In, Out], in In) (Out, error) {
	return call(ctx, c, route, in, true)
}

func call[In, Out any](ctx context.Context, c *Client, route api.Route[In, Out], in In, hedged bool) (Out, error) {
	var out Out
	body, err := json.Marshal(in)
	if err != nil {
		return out, fmt.Errorf("encode the request: %w", err)
	}
	err = c.Do(ctx, Request{Path: route.Path, ContentType: "application/json", Body: body, Hedged: hedged}, &out)
	return out, err
}

// Token asks the token endpoint.
func (c *Client) Token(ctx context.Context, form url.Values) (api.TokenReply, error) {
	var reply api.TokenReply
	r := formRequest(api.TokenPath, form)
	// A code is good only once, and so is the consent that an exchange may carry.
	r.Hedged = form.Get("grant_type") != api.GrantTokenExchange && !form.Has("code")
	err := c.Do(ctx, r, &reply)
	return reply, err
}

// FetchGrant is a token.Fetch, for a token's holder or a verifier in its audience.
func (c *Client) FetchGrant(ctx context.Context, accessToken string) ([]byte, error) {
	return CallHedged(ctx, c, api.FetchGrant, api.GrantRequest{Token: accessToken})
}

// Revoke ends the delegation of an access or refresh token (RFC 7009).
func (c *Client) Revoke(ctx context.Context, token string) error {
	return c.Do(ctx, formRequest(api.RevocationPath, url.Values{"token": {token}}), nil)
}

// Request is a signed POST, or without a content type a plain GET.
type Request struct {
	Path        string
	ContentType string
	Body        []byte
	AccessToken string // sent under the DPoP scheme, if set
	// Hedged sends the request again while no answer comes, in the hope of
	// another replica. Set it only where serving both does no harm.
	Hedged bool
}

func formRequest(path string, form url.Values) Request {
	return Request{Path: path, ContentType: "application/x-www-form-urlencoded", Body: []byte(form.Encode())}
}

// Do sends a request, again with a new proof if the authority is briefly out of
// reach, and decodes the JSON reply into out unless that is nil.
func (c *Client) Do(ctx context.Context, r Request, out any) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, Timeout)
		defer cancel()
	}
	send := c.once
	if r.Hedged {
		send = c.hedge
	}
	body, err := send(ctx, r)
	for attempt, pause := 1, firstPause; isTransient(err) && attempt < attempts && Sleep(ctx, pause); attempt, pause = attempt+1, 3*pause {
		body, err = send(ctx, r)
	}
	if text, ok := out.(*api.Verbatim); ok {
		*text = body
		return err
	}
	// The decoder's error could quote a token, so it is left out.
	if err == nil && out != nil && json.Unmarshal(body, out) != nil {
		return fmt.Errorf("the reply from %s%s is not the expected JSON", c.Issuer, r.Path)
	}
	return err
}

func isTransient(err error) bool { return errors.Is(err, ErrUnreachable) || api.Unavailable.Is(err) }

func (c *Client) once(ctx context.Context, r Request) ([]byte, error) {
	req, err := c.newRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	resp, err := c.Transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("%w at %s: %w", ErrUnreachable, c.Issuer, err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
	if err != nil {
		return nil, fmt.Errorf("%w at %s: %w", ErrUnreachable, c.Issuer, err)
	}
	if resp.StatusCode != http.StatusOK {
		refusal := &api.Error{Status: resp.StatusCode}
		if json.Unmarshal(body, refusal) != nil || refusal.Code == "" {
			return nil, fmt.Errorf("%w at %s: the reply was HTTP %d", ErrUnreachable, c.Issuer, resp.StatusCode)
		}
		return nil, refusal
	}
	return body, nil
}

func (c *Client) newRequest(ctx context.Context, r Request) (*http.Request, error) {
	target := c.Issuer + r.Path
	if r.ContentType == "" {
		return http.NewRequestWithContext(ctx, http.MethodGet, target, http.NoBody)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	signed := dpop.Request{Method: http.MethodPost, URL: target, BodyHash: dpop.Hash(r.Body), Serves: c.serves}
	if r.AccessToken != "" {
		signed.TokenHash = dpop.Hash([]byte(r.AccessToken))
		req.Header.Set("Authorization", "DPoP "+r.AccessToken)
	}
	proof, err := c.Prover.Prove(signed, c.Now())
	if err != nil {
		return nil, err
	}
	req.Header.Set("DPoP", proof)
	req.Header.Set("Content-Type", r.ContentType)
	if c.trace.Traced() {
		req.Header.Set(api.CallerTraceHeader, c.trace.Traceparent())
	}
	return req, nil
}

// Sleep waits, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// Peek returns enough of a response's body to hold a refusal, and leaves it to be read.
func Peek(resp *http.Response) []byte {
	start, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10)) // the reader meets any error again
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), resp.Body), resp.Body}
	return start
}
