package frozen

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/datadir"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/sdk"
)

var name = flag.String("freeze", "", "write this version's files to the new folder testdata/`NAME`")

// TestFreeze also runs without the flag, to show that today's files pass the
// checks that the frozen ones must.
func TestFreeze(t *testing.T) {
	dir := t.TempDir()
	freeze(t, dir)
	stillOpens(t, dir)
	if *name != "" && !t.Failed() {
		ok(t, os.CopyFS(filepath.Join("testdata", *name), os.DirFS(dir))) // never overwrites
	}
}

// freeze stores lead → reader, stopped, payer and a durable one that was resumed, and then all else that can be stored.
func freeze(t *testing.T, dir string) {
	write := func(name string, data []byte) { ok(t, os.WriteFile(filepath.Join(dir, name), data, 0o600)) }
	for name, text := range typedFiles {
		write(name, []byte(text))
	}
	var known facts
	s, ctx := open(t, dir, time.Now), t.Context()
	s.known = &known
	operator, _ := s.load("data/operator.json")
	enrol := func(e api.Enrolment) {
		own := credential.Credential{Issuer: issuerURL, Key: did.NewKey()}
		e.DID = own.Key.DID()
		must(client.Call(ctx, operator, api.Enrol, e))(t)
		write(e.Name+".json", own.Marshal())
	}
	enrol(api.Enrolment{Kind: api.Verifier, Name: "files", Audience: filesURL})
	enrol(api.Enrolment{Kind: api.Lead, Name: "lead", Owner: "the tests", Grant: []byte(`{"scope":["files:read"],"tools":["files/*"]}`)})
	lead := must(sdk.Load(filepath.Join(dir, "lead.json"), sdk.WithTransport(s)))(t)
	delegate := func(name, narrower string) string {
		child := must(lead.Delegate(ctx, sdk.Request{Name: name, Intent: "be frozen", Grant: must(grant.Parse([]byte(narrower)))(t)}))(t)
		write(name+".json", child.Credential())
		token := must(child.Token(ctx))(t)
		write(name+".jwt", []byte(token))
		return token
	}
	reader := delegate("reader", "tools: {files/read: {args: {path: {path_under: [/srv]}}}}")
	payer := delegate("payer", "{tools: {files/read: {}, files/buy: {approvals: 1}}, budget: {calls: 2}}")
	delegate("stopped", "{}")
	must(lead.Delegate(ctx, sdk.Request{Name: "durable", Resume: durableID}))(t)
	write("durable.json", must(lead.Delegate(ctx, sdk.Request{Resume: durableID}))(t).Credential())
	must(client.Call(ctx, operator, api.Revoke, api.StopRequest{Target: api.Target{Name: "stopped"}}))(t)

	s.freezeSettings()
	s.freezeSessions()
	v := s.verifier()
	s.freezePeople(v)
	known.Recorded = s.call(v, "reader.json", reader, "read", `{"path":"/srv/a"}`).Decision
	s.call(v, "payer.json", payer, "read", `{}`)
	known.Approval = s.call(v, "payer.json", payer, "buy", `{"item":7}`).Approval
	s.call(v, "reader.json", reader, "read", `{"path":"/etc"}`) // the journal's last denial
	ok(t, v.Close())

	s = s.freezeRecord()
	v = s.verifier()
	s.call(v, "reader.json", reader, "read", `{"path":"/srv/loose"}`) // after the packs, the cursor and the collector's place
	ok(t, v.Close())
	s.noShip.Store(true)
	v = s.verifier()
	known.Spooled = s.call(v, "reader.json", reader, "read", `{"path":"/srv/b"}`).Decision
	_ = v.Close() // it cannot ship

	export, entries := s.export(0)
	known.Entries = entries
	write("export.jsonl", export)
	write("receipt.json", must(json.Marshal(ask(s, event.Receipt, event.Reference{ID: known.Recorded})))(t))
	ok(t, s.Close())
	must(datadir.Place{Dir: filepath.Join(dir, "data")}.BackupTo(ctx, filepath.Join(dir, "backup")))(t)
	s.fillsEveryTable()
	s.compressDatabase()
	known.Frozen = time.Now().UTC()
	write("facts.json", must(json.Marshal(known))(t))
}
