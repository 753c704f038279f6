package otlp

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/mandat/mandat/internal/audit"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// uidKey is OpenTelemetry's attribute by which to drop repeats.
const uidKey = "log.record.uid"

// blank is a processor that keeps the one record that it gets. Only a provider can
// give a record its resource and scope, so the others are copies of that one.
type blank struct{ record sdklog.Record }

func (*blank) Enabled(context.Context, sdklog.EnabledParameters) bool { return true }
func (*blank) Shutdown(context.Context) error                         { return nil }
func (*blank) ForceFlush(context.Context) error                       { return nil }

func (b *blank) OnEmit(_ context.Context, r *sdklog.Record) error {
	b.record = r.Clone()
	return nil
}

func newBlank(issuer string) *blank {
	ctx, b := context.Background(), new(blank)
	// The provider reports an attribute that cannot be read, and the others still count.
	who, _ := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "mandat"), attribute.String("mandat.issuer", issuer)), resource.WithFromEnv())
	sdklog.NewLoggerProvider(sdklog.WithResource(who), sdklog.WithProcessor(b), sdklog.WithAllowKeyDuplication(),
		sdklog.WithAttributeCountLimit(-1), sdklog.WithAttributeValueLengthLimit(-1)).Logger("mandat").Emit(ctx, log.Record{})
	return b
}

// uid tells apart the entries that have had one index, before and after a restore.
func uid(e store.Entry) string {
	hash := audit.LeafHash([]byte(e.Body))
	return fmt.Sprintf("%d-%x", e.Position, hash[:16])
}

// of returns an entry's record, whose body is the log's leaf byte for byte.
func (b *blank) of(e store.Entry) sdklog.Record {
	var said struct {
		Time     time.Time `json:"time"`
		Decision struct {
			Verdict event.Verdict `json:"verdict"`
			Reason  string        `json:"reason"`
			api.Trace
		} `json:"decision"`
	}
	_ = json.Unmarshal([]byte(e.Body), &said) // a damaged entry leaves too
	d := said.Decision
	r := b.about(e, uid(e))
	r.SetBody(attribute.StringValue(e.Body))
	if r.SetObservedTimestamp(said.Time); d.Verdict == event.Denied {
		r.SetSeverity(log.SeverityWarn)
	}
	if d.Trace.Valid() { // so neither can fail
		traceID, _ := trace.TraceIDFromHex(d.TraceID)
		spanID, _ := trace.SpanIDFromHex(d.SpanID)
		r.SetTraceID(traceID)
		r.SetSpanID(spanID)
	}
	for _, fact := range [...][2]string{
		{"mandat.id", e.ID}, {"mandat.delegation", e.Delegation}, {"mandat.name", e.Name}, {"mandat.agent", e.Agent}, {"mandat.subject", e.Subject},
		{"mandat.verifier", e.Verifier}, {"mandat.tool", e.Tool}, {"mandat.verdict", string(d.Verdict)}, {"mandat.reason", d.Reason},
	} {
		if fact[1] != "" {
			r.AddAttributes(attribute.String(fact[0], fact[1]))
		}
	}
	return r
}

// standIn takes the place of an entry that the collector refuses. It holds no caller's text.
func (b *blank) standIn(e store.Entry) sdklog.Record {
	r := b.about(e, uid(e)+"-omitted")
	r.SetSeverity(log.SeverityError)
	r.SetBody(attribute.StringValue(fmt.Sprintf(`{"omitted":%d}`, e.Position)))
	r.AddAttributes(attribute.Bool("mandat.omitted", true))
	return r
}

func (b *blank) about(e store.Entry, uid string) sdklog.Record {
	r := b.record.Clone()
	r.SetEventName("mandat." + string(e.Kind))
	r.SetTimestamp(store.Time(e.TimeMS))
	r.SetSeverity(log.SeverityInfo)
	r.AddAttributes(attribute.String(uidKey, uid), attribute.Int64("mandat.index", e.Position), attribute.String("mandat.kind", string(e.Kind)))
	return r
}
