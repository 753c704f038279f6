package otlp

import (
	"context"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	logs "go.opentelemetry.io/proto/otlp/logs/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"

	"github.com/mandat/mandat/internal/audit"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// source is the resource that all records come from.
type source []*common.KeyValue

func newSource(ctx context.Context, issuer string) (s source, err error) {
	who, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "mandat"), attribute.String("mandat.issuer", issuer)), resource.WithFromEnv())
	for _, fact := range who.Attributes() { // with an error, those that could be read
		s = append(s, &common.KeyValue{Key: strings.ToValidUTF8(string(fact.Key), "\uFFFD"), Value: text(fact.Value.AsString())})
	}
	return s, err
}

// request has one record for each entry.
func (s source) request(entries []store.Entry, record func(store.Entry) *logs.LogRecord) *request {
	scope := &logs.ScopeLogs{Scope: &common.InstrumentationScope{Name: "mandat"}}
	for _, e := range entries {
		scope.LogRecords = append(scope.LogRecords, record(e))
	}
	return &request{ResourceLogs: []*logs.ResourceLogs{{Resource: &resourcepb.Resource{Attributes: s}, ScopeLogs: []*logs.ScopeLogs{scope}}}}
}

// whole returns an entry's record, whose body is the log's leaf byte for byte.
func whole(e store.Entry) *logs.LogRecord {
	var said struct {
		Time     time.Time `json:"time"`
		Decision struct {
			Verdict event.Verdict `json:"verdict"`
			Reason  string        `json:"reason"`
			api.Trace
		} `json:"decision"`
	}
	_ = json.Unmarshal([]byte(e.Body), &said) // a damaged entry leaves too
	d, r := said.Decision, about(e, "")
	if r.Body = text(e.Body); d.Verdict == event.Denied {
		r.SeverityNumber, r.SeverityText = logs.SeverityNumber_SEVERITY_NUMBER_WARN, "WARN"
	}
	if !said.Time.IsZero() {
		r.ObservedTimeUnixNano = nanos(said.Time)
	}
	if d.Traced() { // so neither can fail
		r.TraceId, _ = hex.DecodeString(d.TraceID)
		r.SpanId, _ = hex.DecodeString(d.SpanID)
	}
	for _, fact := range [...][2]string{
		{"mandat.id", e.ID}, {"mandat.delegation", e.Delegation}, {"mandat.name", e.Name}, {"mandat.agent", e.Agent}, {"mandat.subject", e.Subject},
		{"mandat.verifier", e.Verifier}, {"mandat.tool", e.Tool}, {"mandat.verdict", string(d.Verdict)}, {"mandat.reason", d.Reason},
	} {
		if fact[1] != "" {
			r.Attributes = append(r.Attributes, &common.KeyValue{Key: fact[0], Value: text(fact[1])})
		}
	}
	return r
}

// standIn takes the place of an entry that the collector refuses. It holds no caller's text.
func standIn(e store.Entry) *logs.LogRecord {
	r := about(e, "-omitted")
	r.SeverityNumber, r.SeverityText = logs.SeverityNumber_SEVERITY_NUMBER_ERROR, "ERROR"
	r.Body = text(fmt.Sprintf(`{"omitted":%d}`, e.Position))
	r.Attributes = append(r.Attributes, &common.KeyValue{Key: "mandat.omitted", Value: &common.AnyValue{Value: &common.AnyValue_BoolValue{BoolValue: true}}})
	return r
}

func about(e store.Entry, uidSuffix string) *logs.LogRecord {
	// The hash tells apart the entries that have had one index, before and after a restore.
	hash, at := audit.LeafHash([]byte(e.Body)), nanos(store.Time(e.TimeMS))
	return &logs.LogRecord{
		EventName: "mandat." + string(e.Kind), TimeUnixNano: at, ObservedTimeUnixNano: at,
		SeverityNumber: logs.SeverityNumber_SEVERITY_NUMBER_INFO, SeverityText: "INFO",
		Attributes: []*common.KeyValue{
			{Key: "log.record.uid", Value: text(fmt.Sprintf("%d-%x%s", e.Position, hash[:16], uidSuffix))},
			{Key: "mandat.index", Value: &common.AnyValue{Value: &common.AnyValue_IntValue{IntValue: e.Position}}},
			{Key: "mandat.kind", Value: text(string(e.Kind))},
		},
	}
}

func nanos(t time.Time) uint64 { return uint64(max(t.UnixNano(), 0)) }

// text mends what is not UTF-8, for which protobuf would refuse the whole request.
func text(s string) *common.AnyValue {
	return &common.AnyValue{Value: &common.AnyValue_StringValue{StringValue: strings.ToValidUTF8(s, "\uFFFD")}}
}
