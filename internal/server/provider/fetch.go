package provider

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/mandat/mandat/internal/text/strictjson"
)

const (
	fetchTimeout = 5 * time.Second
	// maxDocumentBytes is room for some hundred keys with their certificates.
	maxDocumentBytes = 1 << 20
)

// fetcher gets a provider's metadata and keys for go-oidc, which reads any body to its end.
var fetcher = &http.Client{Timeout: fetchTimeout, Transport: bounded{}}

type bounded struct{}

func (bounded) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := http.DefaultTransport.RoundTrip(r)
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
