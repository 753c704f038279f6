package console

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/audit"
	"github.com/mandat/mandat/internal/server/passkey"
	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/softkey"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// mandat runs the program as the admin.
func (c *company) mandat(args ...string) string {
	c.t.Helper()
	cmd := e2etest.Command(c.t, args...)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = append(cmd.Env, "MANDAT_CREDENTIAL="+c.Operator), &stderr
	out, err := cmd.Output()
	if err != nil {
		c.t.Fatalf("mandat %v: %v: %s", args, err, &stderr)
	}
	return string(out)
}

func (c *company) saved(text string) string {
	path := filepath.Join(c.t.TempDir(), "record.jsonl")
	must(0, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// history is a record's entries. One without a version has lost its body to retention.
type history []event.Event

func (c *company) record() history { return readHistory(c.mandat("audit", "export")) }

func readHistory(export string) (h history) {
	for text := range strings.Lines(export) {
		var line event.Line
		if must(0, json.Unmarshal([]byte(text), &line)); line.Entry != nil {
			h = append(h, event.Event{})
			must(0, json.Unmarshal(line.Entry, &h[len(h)-1]))
		}
	}
	return h
}

// signed returns the export that someone with the log's key could write.
func (h history) signed() string {
	var out strings.Builder
	var stored []tlog.Hash
	tree := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, i := range indexes {
			hashes = append(hashes, stored[i])
		}
		return hashes, nil
	})
	var root tlog.Hash
	for i, e := range h {
		body := must(json.Marshal(e))
		stored = append(stored, must(tlog.StoredHashes(int64(i), audit.ASCII(body), tree))...)
		root = must(tlog.TreeHash(int64(i+1), tree))
		if fmt.Fprintf(&out, `{"index":%d,"hash":%q,"tree":%q`, i, audit.LeafHash(body), root); e.Version != 0 {
			fmt.Fprintf(&out, `,"entry":%s`, body)
		}
		out.WriteString("}\n")
	}
	checkpoint := must(must(audit.NewSigner(did.NewKey().PrivateKey())).Sign(tlog.Tree{N: int64(len(h)), Hash: root}))
	return out.String() + string(must(json.Marshal(event.Line{Version: 1, Checkpoint: checkpoint})))
}

func (h history) verify(t *testing.T) audit.Report {
	return must(audit.Verify(t.Context(), strings.NewReader(h.signed()), audit.Options{}))
}

// without removes entries as retention does.
func (h history) without(indexes ...int) history {
	var removal event.Removal
	for _, i := range indexes {
		h[i], removal.Ranges = event.Event{}, append(removal.Ranges, [2]int64{int64(i), int64(i + 1)})
	}
	return append(h, event.Event{Version: 1, Removal: &removal})
}

// refuseForgeries takes the export of [TestAPasskeyApprovesAndTheRecordProvesIt], its first request, and another approver's passkey.
func refuseForgeries(t *testing.T, c *company, export, once string, finns device) {
	text := string(must(os.ReadFile(export)))
	honest := readHistory(text)
	at := func(match func(e event.Event) bool) int { return slices.IndexFunc(honest, match) }
	step := func(name string) int {
		return at(func(e event.Event) bool { return e.Approval != nil && e.Approval.Step == name })
	}
	ranOn := func(id string) int {
		return at(func(e event.Event) bool {
			return e.Decision != nil && e.Decision.Verdict == event.Allowed && e.Decision.Supervision != nil && e.Decision.Supervision.Approval == id
		})
	}
	asked, yes, no, always, ran := step("requested"), step("approved"), step("denied"), step("standing"), ranOn(once)
	planRan := ranOn(honest[no-1].Approval.ID)
	added := at(func(e event.Event) bool { return e.Passkey != nil })
	second := at(func(e event.Event) bool { return e.Passkey != nil && e.Passkey.Signed != nil })
	removed := at(func(e event.Event) bool { return e.Passkey != nil && e.Passkey.Step == event.PasskeyRemoved })
	finnAdded := at(func(e event.Event) bool { return e.Passkey != nil && e.Passkey.ID == finns.Passkey() })
	other := event.HashArgs(once, []byte(`{"amount":500}`))
	restate := func(s *event.Signature, old, with string) {
		s.Statement = bytes.ReplaceAll(s.Statement, []byte(old), []byte(with))
		s.Challenge = must(event.Challenge(s.Statement))
	}
	// byFinn has a real passkey of another approver's sign the statement in Fay's name.
	byFinn := func(h history, d device) history {
		s := h[yes].Approval.Signed
		var a api.Assertion
		must(0, json.Unmarshal([]byte(d.Sign(&passkey.Prompt{Challenge: s.Challenge})), &a))
		s.Passkey, s.PublicKey, s.ClientData, s.AuthenticatorData, s.Signature = d.Passkey(), base64url(d.PublicKey()), a.ClientData, a.AuthenticatorData, a.Signature
		return slices.Insert(h[:yes+1], yes, h[finnAdded])
	}
	unverified, elsewhere := finns, finns
	unverified.Flags, elsewhere.Origin = softkey.UserPresent, "http://localhost:1"
	edit := func(change func(h history)) func(history) history {
		return func(h history) history { change(h); return h }
	}

	for name, f := range map[string]struct {
		forge func(h history) history
		want  string
	}{
		"the arguments asked for": {edit(func(h history) { h[asked].Approval.ArgsHash = other }), "another call than the request"},
		"the tool asked for":      {edit(func(h history) { h[asked].Approval.Tool = "pay/list" }), "another call than the request"},
		"the definition":          {edit(func(h history) { h[asked].Approval.Definition = "x" }), "another call than the request"},
		"the arguments that ran":  {edit(func(h history) { h[ran].Decision.Supervision.ApprovedHash = other }), "the call that ran"},
		"the tool that ran":       {edit(func(h history) { h[ran].Decision.Tool = "pay/list" }), "the call that ran"},
		"the agent that ran it": {func(h history) history {
			helper := at(func(e event.Event) bool { return e.Delegation != nil && e.Delegation.Name == "helper" })
			d := h[ran].Decision
			d.Delegation, d.Agent, d.Proof = h[helper].Delegation.ID, h[helper].Delegation.Agent, ""
			return slices.Insert(h[:ran+1], ran, h[helper])
		}, "the call that ran"},
		"the arguments throughout": {edit(func(h history) {
			restate(h[yes].Approval.Signed, h[yes].Approval.ArgsHash, other)
			h[asked].Approval.ArgsHash, h[yes].Approval.ArgsHash, h[ran].Decision.Supervision.ApprovedHash = other, other, other
		}), "signed another statement"},
		"the statement": {edit(func(h history) {
			s := h[yes].Approval.Signed
			s.Statement = bytes.Replace(s.Statement, []byte("true"), []byte("false"), 1)
		}), "whose hash"},
		"a yes to a no": {edit(func(h history) { h[yes].Approval.Step = "denied" }), "not one that its passkey signed"},
		"a no to a yes": {edit(func(h history) { h[no].Approval.Step = "approved" }), "not one that its passkey signed"},
		"the note":      {edit(func(h history) { h[yes].Approval.Note = "" }), "not one that its passkey signed"},
		"the approver":  {edit(func(h history) { h[yes].Approval.Operator = "corp:finn" }), "not one that its passkey signed"},
		"the limit":     {edit(func(h history) { h[always].Approval.Limit = nil }), "not one that its passkey signed"},
		"the subject":   {edit(func(h history) { h[always].Approval.Subject = "" }), "not one that its passkey signed"},
		"a longer life": {edit(func(h history) { h[always].Approval.Expires = h[always].Approval.Expires.Add(time.Hour) }), "not one that its passkey signed"},
		"a later start": {func(h history) history {
			st, vote := h[always].Approval, h[always+1].Approval
			st.Signed, vote.Signed, st.Expires, h[always].Time = vote.Signed, st.Signed, st.Expires.AddDate(1, 0, 0), h[always].Time.AddDate(1, 0, 0)
			return append(h[:always:always], h[always+1], h[always])
		}, "not one that its passkey signed"},
		"an always as a request": {edit(func(h history) { h[always].Approval.ID = api.ApprovalID.New(time.Now()) }), "not one that its passkey signed"},
		"an always for many": {edit(func(h history) {
			restate(h[always].Approval.Signed, `"answers":[`, `"answers":[{"id":"`+once+`","approve":true},`)
		}), "none that an authority makes"},
		"the approver of what ran": {edit(func(h history) { h[ran].Decision.Supervision.ApprovedBy[0].Name = "corp:finn" }), "which the log lacks"},
		"a denied call that ran": {func(h history) history {
			h[planRan].Decision.Supervision.Approval = h[no].Approval.ID
			return slices.Delete(h, no, no+1)
		}, "which was denied"},
		"a second use":      {func(h history) history { return append(h, h[ran]) }, "which was used"},
		"a second answer":   {func(h history) history { return slices.Insert(h, yes, h[yes]) }, "earlier entry"},
		"no statement":      {edit(func(h history) { h[yes].Approval.Signed = h[yes].Approval.Signed.Short() }), "not one that its passkey signed"},
		"no signature":      {edit(func(h history) { h[yes].Approval.Signed = nil }), "did not sign"},
		"no passkey":        {func(h history) history { return h.without(added) }, "not on record"},
		"a removed passkey": {func(h history) history { h[removed].Passkey.Signed = nil; return slices.Insert(h, yes, h[removed]) }, "had been removed"},
		"another authority": {edit(func(h history) { h[added].Passkey.Issuer = "http://localhost:1" }), "another authority"},
		"another's passkey": {func(h history) history { return byFinn(h, finns) }, `is not that of "corp:fay"`},
		"no verified user":  {func(h history) history { return byFinn(h, unverified) }, "verification"},
		"another origin":    {func(h history) history { return byFinn(h, elsewhere) }, "origin"},
		"a planted passkey": {edit(func(h history) { h[second].Passkey.Signed = nil }), "no passkey of its owner's"},
		"a change behind retention": {func(h history) history {
			h[ran].Decision.Supervision.ApprovedHash = other
			return h.without(asked)
		}, "the call that ran"},
	} {
		forged := f.forge(readHistory(text))
		if problems := forged.verify(t).Problems; len(problems) == 0 || !strings.Contains(problems[0].Message, f.want) {
			t.Errorf("%s: got %v, want %q", name, problems, f.want)
		}
		if name == "the arguments throughout" || name == "a no to a yes" { // the call and the answer, before the program itself
			if out, err := e2etest.Command(t, "audit", "verify", c.saved(forged.signed())).CombinedOutput(); err == nil || !strings.Contains(string(out), f.want) {
				t.Errorf("%s: %v: %s", name, err, out)
			}
		}
	}

	t.Log("wherever retention has got to, the record passes, and a lost statement proves nothing")
	var old []int
	for i, e := range honest {
		if e.Approval == nil && e.Decision == nil {
			continue
		}
		old = append(old, i)
		report := readHistory(text).without(old...).verify(t)
		if len(report.Problems) > 0 {
			t.Errorf("up to entry %d: %v", i, report.Problems)
		}
		if i == no-1 && (report.Approvers[0].Unchecked != 1 || report.Approvers[0].Passkey != 2 || report.ReleasedSigned != 1) {
			t.Errorf("without the plan's statement: %+v", report)
		}
	}

	t.Run("the released audit verify", func(t *testing.T) {
		if out, err := e2etest.Released(t).Command(t, "audit", "verify", export).CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, out)
		}
	})
}
