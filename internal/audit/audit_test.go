package audit_test

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/text/encoding/unicode"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/audit"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

// The entries of the record that newRecord makes.
const (
	leadAt = iota + 2
	rootAt
	childAt
	allowedAt
	stopAt
	confirmationAt
	deniedAt
	size
)

type record struct {
	lines   []string
	receipt string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newRecord exports a real run: lead → reader, a call, a stop and a refusal.
func newRecord(t *testing.T) (r record) {
	a := mandattest.New(t)
	files := a.Tool("files", func(v *verify.Verifier) http.Handler {
		return v.RequireTier(grant.Read, "read")(http.NotFoundHandler())
	}, func(c *verify.Config) { c.Recording.Durability = verify.Shipped })
	lead := a.Lead("lead", "{audience: [files], scope: [read, write]}")
	reader := must(lead.Delegate(t.Context(), sdk.Request{Name: "reader", Intent: "é <\u2028> \U0001F600", Scope: []string{"read"}}))
	decision := must(reader.Client().Get(files)).Header.Get("Mandat-Decision")
	a.Revoke("reader")
	must(reader.Client().Get(files))

	own := must(credential.Load(a.Operator))
	operator := must(client.New(own.Issuer, own.Key, client.Options{}))
	for _, line := range must(client.Call(t.Context(), operator, event.Export, event.ExportQuery{})).Lines {
		r.lines = append(r.lines, string(audit.ASCII(must(json.Marshal(line)))))
	}
	r.receipt = string(must(json.Marshal(must(client.Call(t.Context(), operator, event.Receipt, event.Reference{ID: decision})))))
	if len(r.lines) != size+1 {
		t.Fatalf("the export has %d lines", len(r.lines))
	}
	return r
}

func check(t *testing.T, options audit.Options, lines ...string) audit.Report {
	return must(audit.Verify(t.Context(), strings.NewReader(strings.Join(lines, "\n")), options))
}

// wantProblem wants the first problem at one of the lines, counted from 1.
func wantProblem(t *testing.T, r audit.Report, text string, at ...int) {
	t.Helper()
	if len(r.Problems) == 0 || !slices.Contains(at, int(r.Problems[0].Line)) || !strings.Contains(r.Problems[0].Message, text) {
		t.Errorf("got %v, want %q at line %v", r.Problems, text, at)
	}
}

func TestASoundRecord(t *testing.T) {
	r := newRecord(t)
	if got := check(t, audit.Options{}, r.lines...); len(got.Problems) > 0 || got.Size != size || got.Signatures != 8 ||
		got.Hops != 2 || got.Decisions != 2 || got.Unsigned != 0 || got.Pinned {
		t.Errorf("the export: %+v", got)
	}
	indented := jsontext.Value(r.receipt)
	_ = indented.Indent()
	for _, clean := range []string{strings.Join(r.lines, "\n"), r.receipt, string(indented)} {
		windows := strings.ReplaceAll(clean, "\n", "\r\n") + "\r\n"
		for name, saved := range map[string]string{
			"clean": clean, "BOM and CRLF": "\uFEFF" + windows, "blank lines": "\n" + clean + " \n\n",
			"UTF-16": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)),
		} {
			if got := check(t, audit.Options{}, saved); len(got.Problems) > 0 || got.Size != size {
				t.Errorf("%s: %+v", name, got)
			}
		}
	}
}

func TestAnyEditFailsAtItsLine(t *testing.T) {
	r, none := newRecord(t), audit.Options{}
	for i, line := range r.lines {
		with := func(lines ...string) []string { return slices.Replace(slices.Clone(r.lines), i, i+1, lines...) }
		// Every byte near the ends, where the framing is, and some of those between.
		for at := range line {
			if at < 135 || at > len(line)-20 || at%37 == 0 || i == size {
				changed := []byte(line)
				changed[at] ^= 1
				wantProblem(t, check(t, none, with(string(changed))...), "", i+1)
			}
		}
		wantProblem(t, check(t, none, with()...), "", min(i+1, size))
		wantProblem(t, check(t, none, with(line, line)...), "", i+2)
		wantProblem(t, check(t, none, r.lines[:i]...), "", i)
		if i < size {
			swapped := slices.Clone(r.lines)
			swapped[i], swapped[i+1] = swapped[i+1], swapped[i]
			wantProblem(t, check(t, none, swapped...), "moved", i+1)
			framing, _, _ := strings.Cut(line, `,"entry":`)
			wantProblem(t, check(t, none, with(framing+"}")...), "lost its body", i+1)
		}
	}
	for at := range r.receipt {
		changed := []byte(r.receipt)
		changed[at] ^= 1
		wantProblem(t, check(t, none, string(changed)), "", 1)
	}
}

// rewritten returns the record as someone with a log key could write it anew.
func (r record) rewritten(key did.Key, change func([]event.Event) []event.Event) (lines []string) {
	events := make([]event.Event, len(r.lines)-1)
	for i := range events {
		var line event.Line
		if json.Unmarshal([]byte(r.lines[i]), &line) != nil || json.Unmarshal(line.Entry, &events[i]) != nil {
			panic("not an entry")
		}
	}
	var stored []tlog.Hash
	tree := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, i := range indexes {
			hashes = append(hashes, stored[i])
		}
		return hashes, nil
	})
	for i, e := range change(events) {
		body := must(json.Marshal(e))
		stored = append(stored, must(tlog.StoredHashes(int64(i), audit.ASCII(body), tree))...)
		root := must(tlog.TreeHash(int64(i+1), tree))
		lines = append(lines, fmt.Sprintf(`{"index":%d,"hash":%q,"tree":%q,"entry":%s}`, i, audit.LeafHash(body), root, body))
	}
	n := int64(len(lines))
	signed := must(must(audit.NewSigner(key.PrivateKey())).Sign(tlog.Tree{N: n, Hash: must(tlog.TreeHash(n, tree))}))
	return append(lines, string(must(json.Marshal(event.Line{Version: 1, Checkpoint: signed}))))
}

func TestAnEditThatIsMadeToFitIsStillPlaced(t *testing.T) {
	r, none := newRecord(t), audit.Options{}
	renumbered := func(lines []string) []string {
		for i := range len(lines) - 1 {
			_, rest, _ := strings.Cut(lines[i], ",")
			lines[i] = fmt.Sprintf(`{"index":%d,%s`, i, rest)
		}
		return lines
	}
	tree := regexp.MustCompile(`"tree":"[^"]*"`)
	for i := range size {
		forged := r.rewritten(did.NewKey(), func(e []event.Event) []event.Event { e[i].Time = e[i].Time.Add(time.Second); return e })
		// With its hash, and then with its tree and those of ever more lines after it.
		lines := slices.Clone(r.lines)
		lines[i] = tree.ReplaceAllLiteralString(forged[i], tree.FindString(r.lines[i]))
		wantProblem(t, check(t, none, lines...), "changed", i+1)
		for end := i + 1; end <= size; end++ {
			wantProblem(t, check(t, none, slices.Concat(forged[:end], r.lines[end:])...), "changed", end+1)
		}
		wantProblem(t, check(t, none, renumbered(slices.Delete(slices.Clone(r.lines), i, i+1))...), "dropped", i+1)
		wantProblem(t, check(t, none, renumbered(slices.Insert(slices.Clone(r.lines), i, r.lines[i]))...), "added", i+2)
		if i > 0 {
			swapped := slices.Clone(r.lines)
			swapped[i-1], swapped[i] = swapped[i], swapped[i-1]
			wantProblem(t, check(t, none, renumbered(swapped)...), "moved", i)
		}
	}
}

func replace(grant *jsontext.Value, old, with string) {
	*grant = bytes.Replace(*grant, []byte(old), []byte(with), 1)
}

func TestTheLogKeyCannotVouchForAgents(t *testing.T) {
	r, key, stranger := newRecord(t), did.NewKey(), did.NewKey().DID().String()
	for name, c := range map[string]struct {
		change func([]event.Event)
		at     int
		text   string
	}{
		"a wider child":          {func(e []event.Event) { replace(&e[childAt].Delegation.Grant, `"read"`, `"admin","read"`) }, childAt, "wider"},
		"a root over its lead":   {func(e []event.Event) { replace(&e[leadAt].Enrolment.Grant, `,"write"`, ``) }, rootAt, "wider"},
		"another audience":       {func(e []event.Event) { replace(&e[childAt].Delegation.Grant, `"files"`, `"https://b.example"`) }, childAt, "wider"},
		"no depth spent":         {func(e []event.Event) { replace(&e[childAt].Delegation.Grant, `"depth":2`, `"depth":3`) }, childAt, "depth"},
		"a longer life":          {func(e []event.Event) { e[childAt].Delegation.Ends = e[rootAt].Delegation.Ends.Add(time.Second) }, childAt, "outlives"},
		"another subject":        {func(e []event.Event) { e[childAt].Delegation.Subject = "bo" }, childAt, "subject"},
		"an unknown parent":      {func(e []event.Event) { e[childAt].Delegation.Parent = "dlg_x" }, childAt, "not in the log"},
		"no proof":               {func(e []event.Event) { e[childAt].Proof = "" }, childAt, "no proof"},
		"no consent":             {func(e []event.Event) { e[childAt].Delegation.Consent = "" }, childAt, "consent"},
		"a stop in a false name": {func(e []event.Event) { e[stopAt].By = stranger }, stopAt, "not signed"},
		"another's proof":        {func(e []event.Event) { e[allowedAt].Decision.Proof = e[rootAt].Proof }, allowedAt, "not signed"},
		"an old proof":           {func(e []event.Event) { e[allowedAt].Decision.Time = time.Now().Add(time.Hour) }, allowedAt, "another time"},
		"a scope not held":       {func(e []event.Event) { e[allowedAt].Decision.Scope = []string{"write"} }, allowedAt, "lacks"},
		"a tool not held":        {func(e []event.Event) { e[allowedAt].Decision.Tool = "files/rm" }, allowedAt, "lacks"},
		"another's delegation":   {func(e []event.Event) { e[allowedAt].Decision.Delegation = e[rootAt].Delegation.ID }, allowedAt, "another agent"},
		"a call after the end": {func(e []event.Event) {
			e[allowedAt].Decision.Proof, e[allowedAt].Decision.Time = "", e[childAt].Delegation.Ends.Add(time.Hour)
		}, allowedAt, "had ended"},
		"a call inside an enrolment": {func(e []event.Event) { e[allowedAt].Enrolment = e[leadAt].Enrolment }, allowedAt, "several"},
		"no delegation":              {func(e []event.Event) { e[allowedAt].Decision.Delegation = "dlg_x" }, allowedAt, "the log lacks"},
	} {
		t.Run(name, func(t *testing.T) {
			lines := r.rewritten(key, func(e []event.Event) []event.Event { c.change(e); return e })
			wantProblem(t, check(t, audit.Options{}, lines...), c.text, c.at+1)
		})
	}
}

func TestADelegationBelowAStoppedLink(t *testing.T) {
	r := newRecord(t)
	stopped := func(at int, kind revocation.Kind, target func(root *event.Delegation) string) audit.Report {
		return check(t, audit.Options{}, r.rewritten(did.NewKey(), func(e []event.Event) []event.Event {
			stop := e[stopAt]
			stop.Stop = &event.Stop{Entry: revocation.Entry{Number: 1, Kind: kind, Target: target(e[rootAt].Delegation)}}
			return slices.Insert(e[:allowedAt:allowedAt], at, stop)
		})...)
	}
	for kind, target := range map[revocation.Kind]func(*event.Delegation) string{
		revocation.Delegation: func(d *event.Delegation) string { return d.ID },
		revocation.Agent:      func(d *event.Delegation) string { return d.Agent },
		revocation.Subject:    func(d *event.Delegation) string { return d.Subject },
		revocation.All:        func(*event.Delegation) string { return "" },
	} {
		wantProblem(t, stopped(childAt, kind, target), "had been stopped", childAt+2)
		// Before the root, as with a resume; and after the child.
		for _, at := range []int{rootAt, allowedAt} {
			if got := stopped(at, kind, target); len(got.Problems) > 0 {
				t.Errorf("a stop of kind %s at entry %d: %v", kind, at, got.Problems)
			}
		}
	}
	for _, kind := range []revocation.Kind{revocation.Agent, revocation.SigningKey} {
		if got := stopped(childAt, kind, func(*event.Delegation) string { return "another" }); len(got.Problems) > 0 {
			t.Errorf("a stop of another %s: %v", kind, got.Problems)
		}
	}
}

func TestAProofCountsOnce(t *testing.T) {
	r := newRecord(t)
	for want, at := range [][]int{{deniedAt}, {allowedAt}, {allowedAt, allowedAt}} {
		lines := r.rewritten(did.NewKey(), func(e []event.Event) []event.Event {
			for _, i := range at {
				e = append(e, e[i])
			}
			return e
		})
		if got := check(t, audit.Options{}, lines...); len(got.Problems) > 0 || got.Repeated != int64(want) {
			t.Errorf("with copies of %v: %+v", at, got)
		}
	}
}

func TestCeilingsAndSpellingsAreReadAsOfEachEntry(t *testing.T) {
	r, key := newRecord(t), did.NewKey()
	lowered := func(at int) []string {
		return r.rewritten(key, func(e []event.Event) []event.Event {
			replace(&e[childAt].Delegation.Grant, `"files"`, fmt.Sprintf("%q", e[1].Enrolment.Audience))
			after := *e[leadAt].Enrolment
			replace(&after.Grant, `,"write"`, ``)
			return slices.Insert(e, at, event.Event{Version: 1, Change: &api.Change{Before: e[leadAt].Enrolment, After: &after}})
		})
	}
	if got := check(t, audit.Options{}, lowered(childAt)...); len(got.Problems) > 0 {
		t.Errorf("lowered after the root: %v", got.Problems)
	}
	wantProblem(t, check(t, audit.Options{}, lowered(rootAt)...), "wider", rootAt+2)
}

func TestARestoreMayLoseADelegation(t *testing.T) {
	lines := newRecord(t).rewritten(did.NewKey(), func(e []event.Event) []event.Event {
		e[childAt] = event.Event{Version: 1, Restore: &event.Restore{}}
		return e
	})
	if got := check(t, audit.Options{}, lines...); len(got.Problems) > 0 || got.Unchained != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestAPinnedKeyAndAnEarlierCheckpoint(t *testing.T) {
	r, key := newRecord(t), did.NewKey()
	first := func(n int) []string { return r.rewritten(key, func(e []event.Event) []event.Event { return e[:n] }) }
	earlier := audit.Options{Earlier: new(must(audit.LastCheckpoint(strings.NewReader(strings.Join(first(stopAt+1), "\n")))))}
	for _, options := range []audit.Options{earlier, {Key: key.DID()}} {
		if got := check(t, options, first(size)...); len(got.Problems) > 0 || !got.Pinned {
			t.Errorf("got %+v", got)
		}
		wantProblem(t, check(t, options, r.lines...), "signed by", size+1)
	}
	wantProblem(t, check(t, earlier, first(stopAt)...), "earlier checkpoint", stopAt+1)
	without := r.rewritten(key, func(e []event.Event) []event.Event { return slices.Delete(e, allowedAt, allowedAt+1) })
	wantProblem(t, check(t, earlier, without...), "rewritten", stopAt+1)
	// Under a new log key, the record is still held to the earlier checkpoint.
	replaced := audit.Options{Earlier: earlier.Earlier, Key: must(audit.LastCheckpoint(strings.NewReader(r.lines[size]))).Key}
	if got := check(t, replaced, r.lines...); len(got.Problems) > 0 {
		t.Errorf("under a new key: %v", got.Problems)
	}
	wantProblem(t, check(t, replaced, without...), "rewritten", stopAt+1)
}
