// Package otlp holds the export to the OpenTelemetry Collector's own receiver.
package otlp

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"

	"github.com/mandat/mandat/internal/test/testenv"
)

const (
	secret = "s3cret-of-the-siem"
	// poison is in the entries that the pipeline refuses for good.
	poison = "poisoned"
)

// collector is the receiver, with mutual TLS, in front of a pipeline that keeps what it gets.
type collector struct {
	t              *testing.T
	protocol, addr string
	cert, key      string
	running        receiver.Logs
	// While hangs is set, the pipeline takes nothing and does not answer. Held counts such requests.
	hangs atomic.Bool
	held  atomic.Int64

	mu       sync.Mutex
	byUID    map[string]plog.LogRecord
	resource map[string]any
}

func startCollector(t *testing.T, protocol string) *collector {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	write := func(kind string, der []byte) string {
		return file(t, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	c := &collector{
		t: t, protocol: protocol, addr: testenv.FreeAddr(t), byUID: map[string]plog.LogRecord{},
		cert: write("CERTIFICATE", sure(x509.CreateCertificate(rand.Reader, template, template, public, private))),
		key:  write("PRIVATE KEY", sure(x509.MarshalPKCS8PrivateKey(private))),
	}
	c.start()
	t.Cleanup(c.stop)
	return c
}

func (c *collector) variables() []string {
	return []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=https://" + c.addr, "OTEL_EXPORTER_OTLP_PROTOCOL=" + c.protocol, "OTEL_EXPORTER_OTLP_COMPRESSION=gzip",
		"OTEL_EXPORTER_OTLP_CERTIFICATE=" + c.cert, "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE=" + c.cert, "OTEL_EXPORTER_OTLP_CLIENT_KEY=" + c.key,
		"OTEL_EXPORTER_OTLP_HEADERS=authorization=wrong", "OTEL_EXPORTER_OTLP_LOGS_HEADERS=authorization=Bearer%20" + secret,
		"OTEL_SERVICE_NAME=authority", "OTEL_RESOURCE_ATTRIBUTES=region=north",
	}
}

func (c *collector) start() {
	server := map[string]any{
		"endpoint": c.addr, "include_metadata": true, "tls": map[string]any{"cert_file": c.cert, "key_file": c.key, "client_ca_file": c.cert},
	}
	name, _, _ := strings.Cut(c.protocol, "/")
	if name == "http" {
		server["max_request_body_size"] = 16 << 10
	}
	factory := otlpreceiver.NewFactory()
	config := factory.CreateDefaultConfig()
	must(c.t, confmap.NewFromStringMap(map[string]any{"protocols": map[string]any{name: server}}).Unmarshal(config))
	settings := receiver.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: componenttest.NewNopTelemetrySettings()}
	c.running = sure(factory.CreateLogs(context.Background(), settings, config, sure(consumer.NewLogs(c.consume))))
	must(c.t, c.running.Start(context.Background(), componenttest.NewNopHost()))
}

func (c *collector) stop() {
	c.hangs.Store(false)
	must(c.t, c.running.Shutdown(context.Background()))
}

func (c *collector) consume(ctx context.Context, logs plog.Logs) error {
	if c.hangs.Load() {
		for c.held.Add(1); c.hangs.Load(); {
			time.Sleep(5 * time.Millisecond)
		}
		return errors.New("the pipeline lost it")
	}
	shown := strings.Join(client.FromContext(ctx).Metadata.Get("authorization"), ",")
	if shown != "Bearer "+secret {
		return errors.New("unknown sender")
	}
	from := logs.ResourceLogs().At(0)
	records := from.ScopeLogs().At(0).LogRecords()
	for _, r := range records.All() {
		if strings.Contains(r.Body().Str(), poison) {
			return consumererror.NewPermanent(errors.New("cannot index what came from " + shown))
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.resource = from.Resource().Attributes().AsRaw()
	for _, r := range records.All() {
		c.byUID[attribute(r, "log.record.uid")] = r
	}
	return nil
}

func attribute(r plog.LogRecord, name string) string {
	if value, found := r.Attributes().Get(name); found {
		return value.AsString()
	}
	return ""
}

// find returns the distinct records that have an attribute's value.
func (c *collector) find(name, value string) (found []plog.LogRecord) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.byUID {
		if attribute(r, name) == value {
			found = append(found, r)
		}
	}
	return found
}

func file(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
