package console

import (
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
)

// Ann sends every route all that is Bob's, in every parameter: first while he has nothing, and
// again once he has everything. The replies must be the same, and his things as they were.
func TestAPersonFindsNothingOfAnothers(t *testing.T) {
	everywhere(t, func(t *testing.T, c *company) {
		lead := c.Lead("shared", sharedCeiling)
		ann := c.furnish("ann", lead)
		routes := allRoutes(t, c, ann.things)
		last := func(r route) bool {
			return strings.HasSuffix(r.name, "/sign-out") || strings.HasSuffix(r.name, "/logout")
		}
		probes := probesOf(ann.caller, slices.DeleteFunc(slices.Clone(routes), last))
		reads := slices.DeleteFunc(slices.Clone(probes), func(p probe) bool { return p.changes })
		changes := slices.DeleteFunc(probes, func(p probe) bool { return !p.changes })
		sam := caller{c.person("sam"), c.commandLineOf("sam").Client}
		few := slices.DeleteFunc(slices.Clone(reads), func(p probe) bool { return p.thing != "child" })

		absent := lookalikes(ann.things)
		before := walk(ann.caller, changes, absent)
		maps.Copy(before, walk(ann.caller, reads, absent))
		beforeForSam := walk(sam, few, absent)

		bob := c.furnish("bob", lead)
		his := bob.state()
		after := walk(ann.caller, reads, bob.things)
		maps.Copy(after, walk(ann.caller, changes, bob.things))
		for i, leak := range differences(before, after) {
			if i < 10 {
				t.Error(leak)
			}
		}
		for request, reply := range after {
			if strings.HasPrefix(reply, "5") {
				t.Fatalf("%s fails, and so shows nothing: %.300s", request, reply)
			}
			for what, value := range bob.things {
				if _, shared := everyones[what]; !shared && strings.Contains(reply, value) {
					t.Fatalf("%s shows Bob's %s", request, what)
				}
			}
		}
		walk(ann.caller, probesOf(ann.caller, slices.DeleteFunc(routes, func(r route) bool { return !last(r) })), bob.things)
		if now := bob.state(); now != his {
			t.Errorf("Ann changed what is Bob's: %s", difference(his, now))
		}
		c.expect(bob.worker, "list", `{}`, "")
		t.Logf("%d requests to %d routes, twice", len(after), len(routes))

		t.Log("the walk does find what an operator is shown")
		found := strings.Join(differences(beforeForSam, walk(sam, few, bob.things)), "\n")
		for _, request := range []string{"GET /console map[show:all] [q]", "GET /console/delegations/{id}", "GET /console/record", api.Inspect.Path, api.Revoke.Path} {
			if !strings.Contains(found, request) {
				t.Errorf("the walk misses that an operator sees Bob's at %s", request)
			}
		}
	}, withAConnection(t))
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
	things args
	worker *sdk.Agent
}

func (c *company) furnish(sub string, lead *sdk.Agent) belongings {
	t, ctx, subject := c.t, c.t.Context(), "corp:"+sub
	b := belongings{caller: caller{c.person(sub), c.commandLineOf(sub).Client}, things: maps.Clone(everyones)}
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
	b.things["passkey"] = newDevice(c).passkey()
	if sub == "bob" { // so that Ann's pages would show them
		b.things["passkey"] = b.browser.firstPasskey(c).passkey()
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
		all += steady(b.browser.get(path).is(http.StatusOK).html)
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

// probe is one request, with a thing in some parameters.
type probe struct {
	route
	mode  args
	where []string
	thing string
}

func (p probe) with(value string) args {
	a := args{}
	maps.Copy(a, p.mode)
	for _, name := range p.where {
		// Where a number is wanted, a stop goes by that.
		if a[name] = value; name == "{number}" || strings.HasSuffix(name, "#") || (name == "after" && len(p.where) == 1) {
			a[name] = strings.TrimPrefix(value, "stop_")
		}
	}
	return a
}

// probesOf tries each parameter that makes a difference to a route alone, and the others all at once.
func probesOf(by caller, routes []route) []probe {
	found := make([][]probe, len(routes))
	var group errgroup.Group
	for i, r := range routes {
		if r.modes == nil {
			r.modes = []args{{}}
		}
		group.Go(func() error {
			for _, mode := range r.modes {
				found[i] = append(found[i], probesIn(by, r, mode)...)
			}
			return nil
		})
	}
	_ = group.Wait()
	return slices.Concat(found...)
}

func probesIn(by caller, r route, mode args) []probe {
	try := func(where []string) string { return r.send(by, probe{mode: mode, where: where}.with("99")) }
	plain, probes := try(nil), []probe{{route: r, mode: mode}}
	add := func(where, things []string) {
		for _, thing := range things {
			if _, shared := everyones[thing]; len(where) > 0 && (!shared || !r.changes || thing == "connection") {
				probes = append(probes, probe{r, mode, where, thing})
			}
		}
	}
	if strings.HasPrefix(plain, "401") || strings.HasPrefix(plain, "403") { // whatever she asks
		add(r.params, oneOfEachForm)
		return probes
	}
	var rest []string
	var sift func(names []string)
	sift = func(names []string) {
		switch {
		case len(names) == 0:
		// In a short list each is tried alone, since two may be refused together just as none is.
		case names[0][0] != '{' && (len(names) == 1 || len(r.params) > 12) && same(try(names), plain):
			rest = append(rest, names...)
		case len(names) == 1 && slices.Contains(keywordsAndTimes, strings.TrimSuffix(names[0], "#")):
			add(names, oneOfEachForm)
		case len(names) == 1:
			add(names, allThings)
		default:
			sift(names[:len(names)/2])
			sift(names[len(names)/2:])
		}
	}
	if sift(r.params); strings.HasPrefix(plain, "200") || len(rest) > 12 { // it lacks nothing, or these are other pages' fields
		add(rest, oneOfEachForm)
	} else {
		add(rest, allThings)
	}
	return probes
}

var (
	keywordsAndTimes = []string{"kind", "verdict", "tier", "list", "show", "since", "until", "follow", "cursor"}
	oneOfEachForm    = []string{"subject", "name", "agent's key", "child", "request"}
	allThings        = append(slices.Clip(oneOfEachForm), "intent, argument and reason", "lead", "lead's key", "blocked key", "party",
		"decision", "plan", "planned call", "standing", "stop", "own stop", "passkey", "connection", "tool", "shared name", "shared lead")
)

// walk returns each probe's reply, without the value that was sent.
func walk(by caller, probes []probe, things args) map[string]string {
	replies := make([]string, len(probes))
	var group errgroup.Group
	group.SetLimit(16) // a decision that is not found is waited for
	for i, p := range probes {
		group.Go(func() error {
			value := things[p.thing]
			reply := p.send(by, p.with(value))
			if _, shared := everyones[p.thing]; !shared && value != "" {
				echoes := []string{value, "ECHO", url.QueryEscape(value), "ECHO", strings.ReplaceAll(value, ":", "%3a"), "ECHO"}
				if len(value) > 40 {
					echoes = append(echoes, value[:40], "ECHO", value[len(value)-8:], "ECHO")
				}
				reply = strings.NewReplacer(echoes...).Replace(reply)
			}
			replies[i] = reply
			return nil
		})
	}
	_ = group.Wait()
	named := map[string]string{}
	for i, p := range probes {
		named[fmt.Sprintf("%s %v %v = %s", p.name, p.mode, p.where, p.thing)] = replies[i]
	}
	return named
}

// unsteady is the time that is left, what is random in a form or a link, and the size of the whole record.
var unsteady = regexp.MustCompile(`\b\d+[smhd]( \d+[mh])?\b|(state|nonce|code_challenge)=[\w-]+|name="form" value="\w+"|"challenge":"[\w-]+","time":"[^"]+"|"tail":\d+|cur_\w+`)

func steady(reply string) string { return unsteady.ReplaceAllString(reply, "~") }

func same(x, y string) bool { return x == y || steady(x) == steady(y) }

func differences(before, after map[string]string) (found []string) {
	for _, request := range slices.Sorted(maps.Keys(after)) {
		if x, y := before[request], after[request]; !same(x, y) {
			found = append(found, request+": "+difference(steady(x), steady(y)))
		}
	}
	return found
}

func difference(x, y string) string {
	at := 0
	for at < min(len(x), len(y)) && x[at] == y[at] {
		at++
	}
	at = max(at-60, 0)
	return fmt.Sprintf("%.200q became %.200q", x[at:], y[at:])
}
