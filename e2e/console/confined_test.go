package console

import (
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
)

// Ann sends every route what is Bob's, in every parameter: first while he has nothing, and
// again once he has everything. The replies must be the same, and his things as they were.
func TestAPersonFindsNothingOfAnothers(t *testing.T) {
	t.Parallel()
	var sifting sync.Once
	var all []probe
	everywhere(t, func(t *testing.T, c *company) {
		lead := c.Lead("shared", sharedCeiling)
		ann := c.furnish("ann", lead)
		sifting.Do(func() { all = probesOf(ann.caller, allRoutes(t, c)) })
		var reads, changes, signOuts, few []probe
		for _, p := range all {
			switch {
			case p.further && c.config.Postgres != "": // the rules are the same, so there each parameter gets one thing
			case p.signsOut():
				signOuts = append(signOuts, p)
			case p.changes:
				changes = append(changes, p)
			case p.thing == "child" && len(p.where) == 1 && !p.further:
				few = append(few, p)
				fallthrough
			default:
				reads = append(reads, p)
			}
		}
		sam := caller{c.person("sam"), c.commandLineOf("sam").Client, ann.things}

		absent := lookalikes(ann.things)
		before := walk(ann.caller, changes, absent)
		maps.Copy(before, walk(ann.caller, reads, absent))
		beforeForSam := walk(sam, few, absent)

		bob := c.furnish("bob", lead)
		his := bob.state()
		c.packRecord()
		after := walk(ann.caller, reads, bob.things)
		maps.Copy(after, walk(ann.caller, changes, bob.things))
		shown, failed := whatIsShown(after, bob.things)
		for _, faults := range [][]string{shown, differences(before, after), failed} {
			if len(faults) > 0 {
				t.Errorf("%d requests, such as:\n%s", len(faults), strings.Join(faults[:min(len(faults), 10)], "\n"))
			}
		}
		walk(ann.caller, signOuts, bob.things)
		if now := bob.state(); now != his {
			t.Errorf("Ann changed what is Bob's: %s", difference(his, now))
		} else if !strings.Contains(his, bob.things["child"]) {
			t.Error("Bob does not see what is his")
		}
		c.expect(bob.worker, "list", `{}`, "")
		t.Logf("%d requests, twice", len(after))

		t.Log("the walk does find what an operator is shown")
		forSam := walk(sam, few, bob.things)
		shown, _ = whatIsShown(forSam, bob.things)
		for _, found := range [][]string{shown, differences(beforeForSam, forSam)} {
			for _, request := range []string{"GET /console map[show:all] [q]", "GET /console/delegations/{id}", "GET /console/record", api.Inspect.Path, api.Revoke.Path} {
				if !strings.Contains(strings.Join(found, "\n"), request) {
					t.Errorf("the walk misses that an operator sees Bob's at %s", request)
				}
			}
		}
	}, withAConnection(t))
}

// packRecord packs everyone's decisions and delegations together, though they are too few for the authority to do so.
func (c *company) packRecord() {
	ctx, open, source := c.t.Context(), store.OpenPostgres, c.config.Postgres
	if source == "" {
		open, source = store.OpenSQLite, filepath.Join(c.config.DataDir, "mandat.db")
	}
	s := must(open(ctx, source))
	defer s.Close()
	for count := 128; count > 0; count /= 2 {
		must(0, s.Pack(ctx, must(s.Read(ctx).NextLoose(count))))
	}
}

// whatIsShown lists the replies that have any of Bob's things, and those that failed and so prove nothing.
func whatIsShown(replies map[string]string, bobs args) (shown, failed []string) {
	for _, request := range slices.Sorted(maps.Keys(replies)) {
		var his []string
		for what, value := range bobs {
			if _, shared := everyones[what]; !shared && strings.Contains(replies[request], value) {
				his = append(his, what)
			}
		}
		if slices.Sort(his); len(his) > 0 {
			shown = append(shown, fmt.Sprintf("%s shows Bob's %q", request, his))
		} else if strings.HasPrefix(replies[request], "5") {
			failed = append(failed, fmt.Sprintf("%s fails: %.200q", request, replies[request]))
		}
	}
	return shown, failed
}

// Both spend from the lead's budget, and each has one of their own.
const sharedCeiling = `
budget: {usd: 1000}
tools:
  pay/list: {}
  pay/tip: {cost: {usd: amount}}
  pay/send: {approvals: 1, approvers: [subject]}
  pay/move: {approvals: 1, approvers: [subject]}`

func withAConnection(t *testing.T) func(*issuer.Config) {
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		api.Write(w, http.StatusOK, map[string]string{"access_token": "linked", "token_type": "bearer"})
	}))
	t.Cleanup(hub.Close)
	return also(t, func(string) string {
		return fmt.Sprintf(`    leads: [boss, shared, ann-lead, bob-lead]
    permissions: [{group: staff, grant: {tools: ["pay/*"]}}]
connections:
  ann-hub: &hub {authorize_url: "%[1]s/authorize", token_url: "%[1]s/token", client_id: app, client_secret_file: corp.secret, verifiers: [pay]}
  hub: *hub
`, hub.URL)
	})
}

// everyones are the things that are as much Ann's. She is not asked to stop or change those.
var everyones = args{"shared name": "worker", "shared lead": "shared", "tool": "pay/send", "connection": "hub"}

// belongings is one of everything that a person can have.
type belongings struct {
	caller
	worker *sdk.Agent
}

func (c *company) furnish(sub string, lead *sdk.Agent) belongings {
	t, ctx, subject := c.t, c.t.Context(), "corp:"+sub
	browser := c.stranger() // it goes to a page without delegations, which no leak of those can break before the walk
	browser.token = browser.open(c.answer(browser, sub, "/passkeys")).find(`name="token" value="(\w+)"`)
	b := belongings{caller: caller{browser, c.commandLineOf(sub).Client, maps.Clone(everyones)}}
	root := must(lead.RootFor(ctx, c.tokenOf(sub), sdk.Request{Name: sub + "-root", Intent: sub + "-words"}))
	b.worker = must(root.Delegate(ctx, sdk.Request{Name: "worker", Grant: must(grant.Parse([]byte("budget: {usd: 100}")))}))
	ownLead := c.Lead(sub+"-lead", sharedCeiling)
	c.delegate(must(ownLead.RootFor(ctx, c.tokenOf(sub), sdk.Request{Name: "other"})), sub+"-child")

	c.expect(b.worker, "tip", `{"amount":7}`, "")
	arguments := fmt.Sprintf(`{"to":"%s-words"}`, sub)
	request := c.call(b.worker, "send", arguments).Approval
	always := api.ApprovalAnswer{ID: c.call(b.worker, "move", arguments).Approval, Approve: true, Always: &api.Always{Seconds: 3600}}
	must(client.Call(ctx, b.key, api.Answer, always))
	plan := must(c.delegate(root, "planner").RequestPlan(ctx, []sdk.PlannedCall{{Tool: "pay/send", Args: []byte(`{"n":1}`)}, {Tool: "pay/send", Args: []byte(`{"n":2}`)}}))

	blocked := c.delegate(root, sub+"-child")
	byOperator := must(client.Call(ctx, c.admin, api.Revoke, api.StopRequest{Target: api.Target{Name: blocked.String()}, Reason: sub + "-words"}))
	own := must(client.Call(ctx, b.key, api.Revoke, api.StopRequest{Target: api.Target{Name: c.id(c.delegate(root, "ended"))}}))

	state := must(url.Parse(html.UnescapeString(b.browser.get("/connections").find(`id="hub"(?s:.*?)href="(http[^"]+)"`)))).Query().Get("state")
	b.things["passkey"] = newDevice(c).Passkey()
	if sub == "bob" { // so that Ann's pages would show them
		b.things["passkey"] = b.browser.firstPasskey(c).Passkey()
		b.browser.get("/connections/hub/callback?code=any&state=" + state).says("Unlink")
	}

	var decision event.Entry
	testenv.Eventually(t, "all on record", func() bool {
		entries := must(client.Call(ctx, c.admin, event.List, event.Query{Subject: subject, Verdict: event.Allowed})).Entries
		confirmed := must(client.Call(ctx, c.admin, event.List, event.Query{Kind: event.KindConfirmation, Limit: 1})).Entries
		if len(entries) > 0 {
			decision = entries[0]
		}
		return len(entries) > 0 && len(confirmed) > 0 && confirmed[0].ID == event.StopID(own.Number)
	})
	maps.Copy(b.things, args{
		"subject": subject, "name": sub + "-child", "intent, argument and reason": sub + "-words", "lead": sub + "-lead",
		"lead's key": ownLead.String(), "agent's key": b.worker.String(), "blocked key": blocked.String(), "command line": b.key.Key.DID().String(),
		"party": must(client.Call(ctx, c.admin, api.Parties, api.PartyQuery{Kind: api.Person, After: subject[:len(subject)-1]})).Parties[0].DID.String(),
		"root":  c.id(root), "child": c.id(b.worker), "decision": decision.ID, "request": request, "plan": plan,
		"planned call": must(client.Call(ctx, b.key, api.Approvals, api.ApprovalQuery{ID: plan})).Approvals[0].ID,
		"standing":     must(client.Call(ctx, b.key, api.Approvals, api.ApprovalQuery{})).Standing[0].ID,
		"stop":         event.StopID(byOperator.Number), "own stop": event.StopID(own.Number),
	})
	return b
}

// state is all that a person sees of their own.
func (b belongings) state() (all string) {
	for _, path := range []string{"?show=all", "/approvals", "/approvals/" + b.things["plan"], "/stops", "/record", "/connections", "/passkeys"} {
		all += steady(b.browser.get(path).html)
	}
	return all + steady(b.call(api.Approvals.Path, "application/json", []byte(`{"ended":true}`)))
}

// lookalikes returns things like Bob's, which nobody has.
func lookalikes(anns args) args {
	things := args{}
	for what, value := range anns {
		switch kind, _, _ := strings.Cut(value, "_"); {
		case strings.HasPrefix(value, "did:"):
			things[what] = did.NewKey().DID().String()
		case kind == "stop": // Bob's two follow hers
			things[what] = event.StopID(must(strconv.ParseUint(value[len("stop_"):], 10, 64)) + 2)
		case api.IDKind(kind + "_").Matches(value):
			things[what] = api.IDKind(kind + "_").New(time.Now())
		default:
			things[what] = strings.Replace(value, "ann", "bob", 1)
		}
	}
	return things
}
