package holder

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/audience"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/urlpath"
)

// maxSignedBody is the most that is buffered to sign a body's hash.
const maxSignedBody = 32 << 20

// Transport calls tools under a delegation. It sends the token only to its
// audiences, and refuses any other URL with an *api.Error.
type Transport struct {
	Client *client.Client
	// Hold returns the delegation with a valid token.
	Hold func(context.Context) (*Holding, error)
	// Discard hears of a token that a verifier takes for expired or revoked.
	Discard func(*Holding)
}

// RoundTrip signs a request, and sends it once more if its token had expired.
func (t Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	body, signable, err := bufferBody(req)
	if err != nil {
		return nil, err
	}
	for retried := false; ; retried = true {
		out := req.Clone(req.Context())
		urlpath.KeepEscapes(out.URL)
		if len(body) > 0 {
			out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
			out.Body, _ = out.GetBody()
		}
		held, err := t.sign(out, body, signable)
		if err != nil {
			if out.Body != nil {
				_ = out.Body.Close() // a RoundTripper must, even when it fails
			}
			return nil, err
		}
		resp, err := t.Client.Transport.RoundTrip(out)
		if err != nil || held == nil || resp.StatusCode != http.StatusUnauthorized {
			return resp, err
		}
		var refusal api.Refusal
		_ = json.Unmarshal(client.Peek(resp), &refusal) // any other body has no reason
		if refusal.Reason == api.ReasonExpired || refusal.Reason == api.ReasonRevoked {
			t.Discard(held)
		}
		if refusal.Reason != api.ReasonExpired || retried || !signable {
			return resp, nil
		}
		_ = resp.Body.Close() // replaced by the second try
	}
}

// sign adds the token and a proof, and returns nil for a redirect that left
// its audience.
func (t Transport) sign(req *http.Request, body []byte, signable bool) (*Holding, error) {
	held, err := t.Hold(req.Context())
	if err != nil {
		return nil, err
	}
	if !held.isFor(req) {
		if req.Response != nil {
			return nil, nil
		}
		return nil, api.InvalidTarget.Errorf("%s://%s%s is not at an audience of this delegation", req.URL.Scheme, req.URL.Host, req.URL.EscapedPath()).
			WithHint("it holds: %s", strings.Join(held.Claims.Audience, " "))
	}
	signed := dpop.Request{Method: req.Method, URL: req.URL.String(), TokenHash: held.hash}
	if signed.Method == "" {
		signed.Method = http.MethodGet
	}
	if signable {
		signed.BodyHash = dpop.Hash(body)
	}
	proof, err := t.Client.Prover.Prove(signed, time.Now())
	if err != nil {
		return nil, err
	}
	if req.Header == nil {
		req.Header = http.Header{}
	}
	req.Header.Set("Authorization", "DPoP "+held.Token)
	req.Header.Set("DPoP", proof)
	return held, nil
}

// isFor reports whether one audience covers a request and each hop that led to
// it. Neither a stranger nor another tool may redirect a signed call to a tool.
func (h *Holding) isFor(req *http.Request) bool {
	return slices.ContainsFunc(h.audiences, func(a audience.URL) bool {
		for hop := req; hop != nil; hop = hop.Response.Request {
			if normal, err := dpop.Normalize(hop.URL.String()); err != nil || !a.Covers(normal) {
				return false
			}
			if hop.Response == nil {
				return true
			}
		}
		return false // a transport has lost the way here
	})
}

// bufferBody consumes a body that can be signed, and leaves a stream alone.
func bufferBody(req *http.Request) (body []byte, signable bool, err error) {
	if req.Body == nil || req.Body == http.NoBody {
		return nil, true, nil
	}
	if req.ContentLength <= 0 || req.ContentLength > maxSignedBody {
		return nil, false, nil
	}
	defer req.Body.Close()
	// One byte more shows a body that would be cut short, and signed as if whole.
	read := bytes.NewBuffer(make([]byte, 0, req.ContentLength+bytes.MinRead))
	length, err := read.ReadFrom(io.LimitReader(req.Body, req.ContentLength+1))
	if err != nil {
		return nil, false, fmt.Errorf("read the request's body: %w", err)
	}
	if length != req.ContentLength {
		return nil, false, fmt.Errorf("the request's body does not have the %d bytes of its ContentLength", req.ContentLength)
	}
	return read.Bytes(), true, nil
}
