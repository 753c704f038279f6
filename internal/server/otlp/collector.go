package otlp

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	collogs "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	grpcgzip "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/mandat/mandat/internal/wire/event"
)

const maxReplyBytes = 64 << 10

type (
	request = collogs.ExportLogsServiceRequest
	reply   = collogs.ExportLogsServiceResponse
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

// A collector is reached by one of two connections. OpenTelemetry's exporters would
// not do: they tell of a status, or of dropped records, only in an error's words.
type collector struct {
	settings
	overHTTP *http.Transport
	overGRPC *grpc.ClientConn
}

func connect() (_ *collector, err error) {
	c := new(collector)
	if c.settings, err = readSettings(); err != nil {
		return nil, err
	}
	if !c.grpc {
		c.overHTTP = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: c.tls, ForceAttemptHTTP2: true}
		return c, nil
	}
	security, port := credentials.NewTLS(c.tls), "443"
	if c.endpoint.Scheme == "http" {
		security, port = insecure.NewCredentials(), "80"
	}
	c.overGRPC, err = grpc.NewClient("dns:///"+net.JoinHostPort(c.endpoint.Hostname(), cmp.Or(c.endpoint.Port(), port)), grpc.WithTransportCredentials(security))
	return c, err
}

func (c *collector) close() {
	if c.grpc {
		_ = c.overGRPC.Close() // nothing is under way
	} else {
		c.overHTTP.CloseIdleConnections()
	}
}

// send returns nil once the collector has taken every record.
func (c *collector) send(ctx context.Context, records *request) *failure {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	export := c.post
	if c.grpc {
		export = c.call
	}
	taken, f := export(ctx, records)
	if part := taken.GetPartialSuccess(); part.GetRejectedLogRecords() > 0 {
		f = &failure{text: cmp.Or(part.GetErrorMessage(), "it gave no reason"), rejected: part.GetRejectedLogRecords()}
	}
	if f != nil {
		f.text = event.Clip(c.redact(f.text))
	}
	return f
}

func (c *collector) call(ctx context.Context, records *request) (*reply, *failure) {
	var options []grpc.CallOption
	if c.gzip {
		options = append(options, grpc.UseCompressor(grpcgzip.Name))
	}
	taken, err := collogs.NewLogsServiceClient(c.overGRPC).Export(metadata.NewOutgoingContext(ctx, metadata.New(c.headers)), records, options...)
	if err == nil {
		return taken, nil
	}
	answer := status.Convert(err)
	f := &failure{
		text:    fmt.Sprintf("%s: %s: %s%s", c.endpoint.Host, answer.Code(), answer.Message(), c.portHint()),
		refused: slices.Contains([]codes.Code{codes.InvalidArgument, codes.PermissionDenied, codes.ResourceExhausted, codes.Internal}, answer.Code()),
	}
	for _, detail := range answer.Details() {
		if retry, ok := detail.(*errdetails.RetryInfo); ok {
			f.refused, f.wait = false, retry.GetRetryDelay().AsDuration()
		}
	}
	return nil, f
}

func (c *collector) post(ctx context.Context, records *request) (*reply, *failure) {
	req, err := c.newPost(ctx, records)
	if err != nil {
		return nil, &failure{text: err.Error()}
	}
	// This follows no redirect, which would take the headers elsewhere.
	resp, err := c.overHTTP.RoundTrip(req)
	if err != nil {
		return nil, &failure{text: fmt.Sprintf("%s: %v%s", c.endpoint, err, c.portHint())}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
	form := strings.ToLower(resp.Header.Get("Content-Type"))
	if resp.StatusCode >= http.StatusOK && resp.StatusCode < http.StatusMultipleChoices {
		taken, formErr := readReply(form, body)
		if err := cmp.Or(err, formErr); err != nil {
			return nil, &failure{text: fmt.Sprintf("%s: the answer is not a collector's: %v", c.endpoint, err)}
		}
		return taken, nil
	}
	if why := new(statuspb.Status); strings.Contains(form, "protobuf") && proto.Unmarshal(body, why) == nil {
		body = []byte(why.GetMessage())
	}
	seconds, _ := strconv.ParseInt(resp.Header.Get("Retry-After"), 10, 32) // a date gets the usual pause
	return nil, &failure{
		text: fmt.Sprintf("%s: %s: %s", c.endpoint, resp.Status, bytes.Join(bytes.Fields(body), []byte(" "))),
		wait: time.Duration(seconds) * time.Second,
		// A firewall answers an agent's words with 403 or 406, and a Collector its pipeline's permanent error with 500.
		refused: slices.Contains([]int{
			http.StatusBadRequest, http.StatusForbidden, http.StatusNotAcceptable, http.StatusRequestEntityTooLarge,
			http.StatusUnprocessableEntity, http.StatusInternalServerError,
		}, resp.StatusCode),
	}
}

func (c *collector) newPost(ctx context.Context, records *request) (*http.Request, error) {
	body, err := proto.Marshal(records)
	if err != nil {
		return nil, err
	}
	header := http.Header{"User-Agent": {"mandat"}}
	for name, value := range c.headers {
		header.Set(name, value)
	}
	if header.Set("Content-Type", "application/x-protobuf"); c.gzip {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(body) // a buffer takes all
		_ = w.Close()
		body = packed.Bytes()
		header.Set("Content-Encoding", "gzip")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.endpoint.String(), bytes.NewReader(body))
	if err == nil {
		req.Header = header
	}
	return req, err
}

// readReply reads the body of a yes. OTLP asks for the request's form, but JSON can tell of dropped records too.
func readReply(form string, body []byte) (*reply, error) {
	taken := new(reply)
	switch {
	case strings.Contains(form, "html"): // such as one to sign in
		return nil, errors.New("it is a web page")
	case strings.Contains(form, "protobuf"):
		return taken, proto.Unmarshal(body, taken)
	case bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")):
		return taken, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, taken)
	}
	return taken, nil
}

// portHint names the commonest mistake: other languages' libraries speak gRPC by default.
func (s settings) portHint() string {
	if port := s.endpoint.Port(); (port == "4317" && !s.grpc) || (port == "4318" && s.grpc) {
		return " (by custom, port 4317 is for OTEL_EXPORTER_OTLP_PROTOCOL=grpc, and 4318 for http/protobuf)"
	}
	return ""
}
