package provider

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/mandat/mandat/internal/text/strictjson"
	"github.com/mandat/mandat/internal/text/textfile"
	"github.com/mandat/mandat/internal/wire/client"
)

const (
	fetchTimeout = 5 * time.Second
	// maxDocumentBytes is room for some hundred keys with their certificates.
	maxDocumentBytes = 1 << 20
	maxRedirects     = 10

	// Anyone can send a token under an unknown key, and each asks for a fetch.
	fetchesAtOnce, fetchEvery = 10, 5 * time.Second
)

// newClient returns a client that also trusts the certificates in some PEM files.
// It bounds each answer, which libraries read to its end, and follows no redirect.
func newClient(caFiles ...string) (*http.Client, error) {
	next := http.DefaultTransport
	if cmp.Or(caFiles...) != "" {
		var err error
		if next, err = client.Trusting(caFiles...); err != nil {
			return nil, err
		}
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Timeout: fetchTimeout, Transport: bounded{next}, CheckRedirect: stay}, nil
}

type bounded struct{ next http.RoundTripper }

func (b bounded) RoundTrip(r *http.Request) (*http.Response, error) {
	if !client.IsProtected(r.URL.String()) {
		return nil, errors.New("the URL is neither https nor on loopback")
	}
	resp, err := b.next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxDocumentBytes+1))
	_ = resp.Body.Close()
	if err != nil {
		return nil, err
	}
	if len(body) > maxDocumentBytes {
		return nil, fmt.Errorf("the answer is larger than %d bytes", maxDocumentBytes)
	}
	if err := strictjson.CheckDepth(body); err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}

// mayLead reports whether what one URL serves may send the authority on to another.
// A listed issuer vouches for any https host, as Google's does for its keys'. But it
// cannot point at a plain service on the authority's own machine.
func mayLead(from, to string) bool {
	u, err := url.Parse(from)
	return client.IsProtected(to) && (strings.HasPrefix(strings.ToLower(to), "https:") || err == nil && client.IsLoopback(u.Hostname()))
}

// A document is a provider's metadata or its keys, as a transport for go-oidc.
// Requests that overlap share one fetch, and those beyond the pace get the last
// answer again.
type document struct {
	client    http.Client
	tokenFile string
	pace      *rate.Limiter
	now       func() time.Time
	flight    singleflight.Group

	// The last answer, which only the one flight touches.
	body []byte
	err  error
}

func newDocument(base *http.Client, tokenFile string, now func() time.Time) *http.Client {
	d := &document{client: *base, tokenFile: tokenFile, pace: rate.NewLimiter(rate.Every(fetchEvery), fetchesAtOnce), now: now}
	d.client.CheckRedirect = checkRedirect
	return &http.Client{Transport: d}
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects || !mayLead(via[len(via)-1].URL.String(), next.URL.String()) {
		return errors.New("a redirect leaves https, or there are too many")
	}
	if next.URL.Host != via[0].URL.Host { // net/http would keep it for a subdomain or another port
		next.Header.Del("Authorization")
	}
	return nil
}

func (d *document) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err, _ := d.flight.Do("", func() (any, error) {
		if d.pace.AllowN(d.now(), 1) {
			d.body, d.err = d.fetch(r.Clone(context.WithoutCancel(r.Context())))
		}
		return d.body, d.err
	})
	if err != nil {
		return nil, err
	}
	header := http.Header{"Content-Type": {"application/json"}}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(bytes.NewReader(body.([]byte)))}, nil
}

func (d *document) fetch(r *http.Request) ([]byte, error) {
	if d.tokenFile != "" {
		token, err := readToken(d.tokenFile) // each time: Kubernetes replaces it within the hour
		if err != nil {
			return nil, err
		}
		r.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := d.client.Do(r)
	if err != nil {
		return nil, errors.Unwrap(err) // the outer client names the URL again
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK:
		return io.ReadAll(resp.Body)
	case http.StatusUnauthorized, http.StatusForbidden:
		return nil, fmt.Errorf("HTTP %d: it needs a login that may read it, in the provider's discovery_token_file", resp.StatusCode)
	}
	return nil, fmt.Errorf("HTTP %d", resp.StatusCode)
}

func readToken(path string) (string, error) {
	text, err := textfile.Read(path, maxTokenBytes)
	if err != nil {
		return "", fmt.Errorf("discovery_token_file: %w", err)
	}
	words := strings.Fields(string(text))
	if len(words) != 1 {
		return "", fmt.Errorf("discovery_token_file: %s must hold one token and nothing else", path)
	}
	return words[0], nil
}
