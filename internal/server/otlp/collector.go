package otlp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploggrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/mandat/mandat/internal/wire/event"
)

// A failure is a request of which the collector did not take all.
type failure struct {
	text string
	// rejected counts what it dropped of a request that it took. OTLP forbids sending that again.
	rejected int64
	// refused says that the request's size or content may be the cause.
	refused bool
	// wait is how long it asked to be left alone.
	wait time.Duration
}

func (f *failure) Error() string { return f.text }

// A collector is an official exporter without its retries. It takes one request at a time.
type collector struct {
	settings
	exporter  sdklog.Exporter
	transport *http.Transport
	// The HTTP exporter's errors tell nothing of the answer but in words.
	status     int
	retryAfter string
}

func connect(ctx context.Context) (_ *collector, err error) {
	c := new(collector)
	if c.settings, err = readSettings(); err != nil {
		return nil, err
	}
	if c.grpc {
		c.exporter, err = otlploggrpc.New(ctx, c.grpcOptions()...)
		return c, err
	}
	compression := otlploghttp.NoCompression
	if c.gzip {
		compression = otlploghttp.GzipCompression
	}
	c.transport = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: c.tls, ForceAttemptHTTP2: true}
	// A redirect would take the headers elsewhere, and a sign-in page's 200 would pass for a yes.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c.exporter, err = otlploghttp.New(ctx,
		otlploghttp.WithHTTPClient(&http.Client{Transport: c, CheckRedirect: stay}), otlploghttp.WithTLSClientConfig(nil),
		otlploghttp.WithEndpointURL(c.endpoint.String()), otlploghttp.WithHeaders(c.headers), otlploghttp.WithTimeout(c.timeout),
		otlploghttp.WithCompression(compression), otlploghttp.WithRetry(otlploghttp.RetryConfig{}))
	return c, err
}

func (s settings) grpcOptions() []otlploggrpc.Option {
	security, compressor := credentials.NewTLS(s.tls), "none"
	if s.endpoint.Scheme == "http" {
		security = insecure.NewCredentials()
	}
	if s.gzip {
		compressor = "gzip"
	}
	return []otlploggrpc.Option{
		otlploggrpc.WithEndpointURL(s.endpoint.String()), otlploggrpc.WithTLSCredentials(security), otlploggrpc.WithHeaders(s.headers),
		otlploggrpc.WithTimeout(s.timeout), otlploggrpc.WithCompressor(compressor), otlploggrpc.WithRetry(otlploggrpc.RetryConfig{}),
	}
}

// RoundTrip notes the answer.
func (c *collector) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := c.transport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	c.status, c.retryAfter = resp.StatusCode, resp.Header.Get("Retry-After")
	if c.status < http.StatusMultipleChoices && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html") {
		return nil, errors.Join(errors.New("the answer is a web page, not a collector's"), resp.Body.Close())
	}
	return resp, nil
}

func (c *collector) close(ctx context.Context) {
	if _ = c.exporter.Shutdown(ctx); c.transport != nil { // it holds nothing back
		c.transport.CloseIdleConnections()
	}
}

// send returns nil once the collector has taken every record.
func (c *collector) send(ctx context.Context, records []sdklog.Record) *failure {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	c.status, c.retryAfter = 0, ""
	err := c.exporter.Export(ctx, records)
	if err == nil {
		return nil
	}
	f := &failure{text: event.Clip(c.redact(err.Error()))}
	// The exporters keep this error's type to themselves.
	if text := err.Error(); strings.HasPrefix(text, "OTLP partial success: ") {
		if _, err := fmt.Sscanf(text[strings.LastIndex(text, "(")+1:], "%d logs rejected)", &f.rejected); err == nil && f.rejected <= 0 {
			return nil // only a warning
		}
		return f
	}
	// A Collector answers a pipeline's permanent error with 500, or Internal.
	if !c.grpc {
		seconds, _ := strconv.ParseInt(c.retryAfter, 10, 32) // a date gets the usual pause
		f.wait = time.Duration(seconds) * time.Second
		f.refused = slices.Contains([]int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusInternalServerError}, c.status)
		return f
	}
	answer := status.Convert(err)
	f.refused = slices.Contains([]codes.Code{codes.InvalidArgument, codes.ResourceExhausted, codes.Internal}, answer.Code())
	for _, detail := range answer.Details() {
		if retry, ok := detail.(*errdetails.RetryInfo); ok {
			f.refused, f.wait = false, retry.GetRetryDelay().AsDuration()
		}
	}
	return f
}
