package otlp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	collogs "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/ledger"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

const (
	secret     = "s3cret-token"
	pathSecret = "s3cret-in-the-path"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// setVariables leaves no other of OpenTelemetry's set. A name that starts with _ is one of the exporter's.
func setVariables(t *testing.T, variables ...string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		if name[0] == '_' {
			name = "OTEL_EXPORTER_OTLP" + name
		}
		t.Setenv(name, value)
	}
}

func TestWhereTheVariablesSayToSend(t *testing.T) {
	const base = "_ENDPOINT=http://c.example:4318"
	for variables, want := range map[string]string{
		"OTEL_LOGS_EXPORTER=otlp|_PROTOCOL=grpc":                 "nowhere",
		"_TRACES_ENDPOINT=http://c.example":                      "nowhere",
		base + "|OTEL_SDK_DISABLED=TRUE":                         "nowhere",
		base + "|OTEL_LOGS_EXPORTER=none":                        "nowhere",
		base + "|OTEL_LOGS_EXPORTER=console, OTLP":               "http://c.example:4318/v1/logs",
		base + "/otlp/ \r|_HEADERS=a = b,":                       "http://c.example:4318/otlp/v1/logs",
		base + "|_LOGS_ENDPOINT=https://l.example":               "https://l.example/",
		"_ENDPOINT=c.example:4317|_PROTOCOL=gRPC":                "https://c.example:4317",
		"_ENDPOINT=c.example:4317|_PROTOCOL=grpc|_INSECURE=true": "http://c.example:4317",
		"_ENDPOINT=c.example:4318":                               "must be an http or https URL",
		"_ENDPOINT=https://me:" + secret + "@c.example":          "no password",
		base + "|_LOGS_PROTOCOL=http/json":                       "LOGS_PROTOCOL must be",
		base + "|_TIMEOUT=10s":                                   "milliseconds",
		base + "|_COMPRESSION=zstd":                              "gzip or none",
		base + "|_HEADERS=a=b,Authorization: " + secret:          "header 2 of",
		base + "|_HEADERS=a=%" + secret:                          "header 1 of",
		base + "|_CERTIFICATE=" + os.DevNull + "/missing":        "OTLP_CERTIFICATE:",
		base + "|_CLIENT_KEY=-----BEGIN " + secret:               "a file's path",
	} {
		setVariables(t, strings.Split(variables, "|")...)
		got := "nowhere"
		if s, err := readSettings(); Wanted() && err != nil {
			got = err.Error()
		} else if Wanted() {
			got = s.endpoint.String()
		}
		if !strings.Contains(got, want) || strings.Contains(got, secret) {
			t.Errorf("%q: %s, want %s", variables, got, want)
		}
	}
}

// A world is a record, and a server that answers as the Collector's receiver never would.
type world struct {
	*sender
	t      *testing.T
	ledger *ledger.Ledger
	now    time.Time
	// answer takes the request unless it sets a status.
	answer  func(w http.ResponseWriter, bytes int) (status int)
	indexes []int64
}

func newWorld(t *testing.T) *world {
	db, err := store.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "db"))
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	w := &world{t: t, now: time.Now(), answer: func(http.ResponseWriter, int) int { return 0 }}
	server := httptest.NewServer(w)
	t.Cleanup(server.Close)
	setVariables(t, "_ENDPOINT="+server.URL+"/"+pathSecret, "_HEADERS=authorization=Bearer "+secret, "OTEL_RESOURCE_ATTRIBUTES=region=%ff")
	config := Config{Store: db, Lease: time.Second, Log: slog.New(slog.DiscardHandler), Now: func() time.Time { return w.now }}
	w.sender = &sender{Config: config, name: "first"}
	w.source, err = newSource(t.Context(), "https://authority.example")
	must(t, err)
	w.ledger, err = ledger.New(db, did.NewKey().PrivateKey(), nil)
	must(t, err)
	return w
}

func (w *world) ServeHTTP(reply http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var got request
	if err := proto.Unmarshal(body, &got); err != nil || r.Method != http.MethodPost {
		return // as a sign-in page would
	}
	if status := w.answer(reply, len(body)); status != 0 {
		http.Error(reply, "no, "+r.Header.Get("Authorization")+" at "+r.URL.Path, status)
		return
	}
	for _, record := range got.ResourceLogs[0].ScopeLogs[0].LogRecords {
		if !strings.HasSuffix(record.Attributes[0].Value.GetStringValue(), "-omitted") {
			w.indexes = append(w.indexes, record.Attributes[1].Value.GetIntValue())
		}
	}
}

func (w *world) record(n, bytes int) {
	d := &event.Decision{ID: api.DecisionID.New(w.now), Time: w.now, Verifier: "files", Verdict: event.Allowed, Proof: strings.Repeat("x", bytes)}
	must(w.t, w.Store.Shared(w.t.Context(), func(tx *store.Tx) error {
		return tx.Record(slices.Repeat([]event.Event{{Time: w.now, Decision: d}}, n)...)
	}))
	must(w.t, w.ledger.CatchUp(w.t.Context()))
}

// drain sends until nothing is left, or something fails.
func (w *world) drain() (store.OTLP, error) {
	ctx := w.t.Context()
	_, err := w.take(ctx)
	must(w.t, err)
	c, err := connect()
	must(w.t, err)
	defer c.close()
	for more := true; more && err == nil; {
		more, err = w.sendPage(ctx, c)
	}
	row, readErr := w.Store.Read(ctx).OTLP(w.now)
	must(w.t, readErr)
	return row, err
}

func (w *world) wantIndexes(n int, but ...int64) {
	w.t.Helper()
	var want []int64
	for i := range int64(n) {
		if !slices.Contains(but, i) {
			want = append(want, i)
		}
	}
	if !slices.Equal(w.indexes, want) {
		w.t.Errorf("the collector took %v, want %v", w.indexes, want)
	}
}

func TestACollectorThatTakesNothingLosesNothing(t *testing.T) {
	w := newWorld(t)
	w.record(5, 0)
	for _, status := range []int{302, 400, 401, 403, 404, 413, 429, 503} {
		w.answer = func(reply http.ResponseWriter, _ int) int {
			reply.Header().Set("Location", "/sign-in")
			reply.Header().Set("Retry-After", "7")
			return status
		}
		row, err := w.drain()
		if f, ok := errors.AsType[*failure](err); !ok || row.Sent != 0 || f.wait != 7*time.Second || !strings.Contains(f.text, "no, ") || strings.Contains(f.text, "s3cret") {
			t.Errorf("%d: %+v, %v", status, row, err)
		}
	}
	w.answer = func(reply http.ResponseWriter, _ int) int {
		_, _ = io.WriteString(reply, "<html>Sign in")
		return 0
	}
	if row, err := w.drain(); err == nil || row.Sent != 0 {
		t.Errorf("a web page: %+v, %v", row, err)
	}
	// It recovers just as a stand-in is sent.
	w.indexes = nil
	refusals := loneTries + 2
	w.answer = func(http.ResponseWriter, int) int {
		if refusals--; refusals >= 0 {
			return http.StatusInternalServerError
		}
		return 0
	}
	if row, err := w.drain(); err != nil || row.Missed != 0 {
		t.Errorf("%+v, %v", row, err)
	}
	w.wantIndexes(5)
}

func TestACollectorThatFailsAtRandomLosesNothing(t *testing.T) {
	w, dice := newWorld(t), rand.New(rand.NewPCG(1, 2))
	w.record(100, 0)
	w.answer = func(_ http.ResponseWriter, bytes int) int {
		if bytes > 1200 || dice.IntN(10) < 7 { // so each entry goes alone, as on a quiet day
			return http.StatusInternalServerError
		}
		return 0
	}
	for try := 0; len(w.indexes) < 100 && try < 100; try++ {
		if row, _ := w.drain(); row.Missed > 0 {
			t.Fatalf("%+v", row)
		}
	}
	w.wantIndexes(100)
}

func TestRequestsAreBoundedAndOnlyWhatIsTooLargeIsLeftOut(t *testing.T) {
	for _, refusal := range []int{http.StatusRequestEntityTooLarge, http.StatusForbidden} {
		w := newWorld(t)
		w.record(200, 8000)
		w.record(1, 300_000)
		w.record(2, 0)
		w.answer = func(_ http.ResponseWriter, bytes int) int {
			if bytes > maxRequestBytes {
				t.Errorf("a request has %d bytes", bytes)
			}
			if bytes > 200_000 {
				return refusal
			}
			return 0
		}
		if row, err := w.drain(); err != nil || row.Missed != 1 || !strings.Contains(row.LastMiss, "entry 200: ") {
			t.Errorf("%+v, %v", row, err)
		}
		w.wantIndexes(203, 200)
	}
}

func TestPartialSuccessIsCountedAndNotRepeated(t *testing.T) {
	w := newWorld(t)
	var missed int64
	for form, marshal := range map[string]func(proto.Message) ([]byte, error){
		"application/x-protobuf": proto.Marshal, "application/protobuf; charset=utf-8": proto.Marshal, "application/json": protojson.Marshal,
	} {
		for _, rejected := range []int64{0, 2} {
			w.record(4, 0)
			w.answer = func(answer http.ResponseWriter, _ int) int {
				body, _ := marshal(&reply{PartialSuccess: &collogs.ExportLogsPartialSuccess{RejectedLogRecords: rejected, ErrorMessage: "too old"}})
				answer.Header().Set("Content-Type", form)
				_, _ = answer.Write(body)
				return 0
			}
			missed += rejected
			row, err := w.drain()
			if last := fmt.Sprintf("2 of the entries %d to %d: too old", row.Sent-4, row.Sent-1); err != nil || row.Missed != missed || strings.Contains(row.LastMiss, last) != (rejected > 0) {
				t.Errorf("%s: %+v, %v", form, row, err)
			}
		}
	}
	w.wantIndexes(24)
}

// picky drops the first record of each request.
type picky struct {
	collogs.UnimplementedLogsServiceServer
}

func (picky) Export(context.Context, *request) (*reply, error) {
	return &reply{PartialSuccess: &collogs.ExportLogsPartialSuccess{RejectedLogRecords: 1}}, nil
}

func TestGRPCTellsOfTooLargeAndOfPartialSuccess(t *testing.T) {
	w := newWorld(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer(grpc.MaxRecvMsgSize(30_000))
	collogs.RegisterLogsServiceServer(server, picky{})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	setVariables(t, "_ENDPOINT=http://"+listener.Addr().String(), "_PROTOCOL=grpc")
	w.record(8, 5000)
	if row, err := w.drain(); err != nil || row.Sent != 8 || row.Missed != 2 || !strings.Contains(row.LastMiss, "1 of the entries 4 to 7") {
		t.Errorf("%+v, %v", row, err)
	}
}

func TestRetentionWaitsForTheExportUntilThatIsAbandoned(t *testing.T) {
	w := newWorld(t)
	pruneAfter := func(d time.Duration) {
		w.now = w.now.Add(d)
		must(t, w.ledger.Prune(t.Context(), w.now, w.now))
		must(t, w.ledger.CatchUp(t.Context()))
	}
	want := func(missed int64) {
		t.Helper()
		if row, err := w.drain(); err != nil || row.Missed != missed {
			t.Errorf("%+v, %v", row, err)
		}
	}
	w.record(2, 0) // gone before there is an export; entry 2 says so
	pruneAfter(time.Hour)
	want(0)
	w.record(2, 0)
	pruneAfter(time.Hour)
	want(0)
	w.record(2, 0) // 5 and 6
	pruneAfter(25 * time.Hour)
	want(2)
	w.wantIndexes(8, 0, 1, 5, 6)
}

func TestOneReplicaHasTheTurn(t *testing.T) {
	w := newWorld(t)
	second := &sender{Config: w.Config, name: "second"}
	var got []bool
	for _, step := range []struct {
		after time.Duration
		who   *sender
	}{{0, w.sender}, {w.Lease / 2, second}, {0, w.sender}, {w.Lease / 2, second}, {w.Lease, second}, {0, w.sender}, {-time.Hour, w.sender}} {
		w.now = w.now.Add(step.after)
		taken, err := step.who.take(t.Context())
		must(t, err)
		got = append(got, taken)
	}
	if fmt.Sprint(got) != "[true false true false true false true]" {
		t.Errorf("the turn was taken: %v", got)
	}
}
