package authority_test

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

func TestDurableDelegations(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, map[string]func(*testing.T, *world){
		"every refresh token works": everyRefreshTokenWorks,
		"concurrent first uses":     concurrentFirstUses,
		"a later root":              underALaterRoot,
		"another request":           withAnotherRequest,
		"another parent or subject": underAnotherParent,
		"an end":                    afterAnEnd,
		"a stop":                    afterAStop,
	})
}

func (w *world) asking(yaml string) authority.Ask {
	w.t.Helper()
	request, err := grant.Parse([]byte(yaml))
	w.ok(err)
	return authority.Ask{Grant: request}
}

// toolLead enrols a lead whose grant has more to vary than the world's own.
func (w *world) toolLead(name string) authority.Requester {
	w.t.Helper()
	lead := stranger()
	_, err := w.Enrol(w.t.Context(), w.admin, api.Enrolment{
		Kind: api.Lead, Name: name, DID: lead.DID, Grant: []byte(`{"ttl":"8h","tools":{"files/read":{},"files/write":{},"files/list":{}}}`),
	})
	w.ok(err)
	return lead
}

func (w *world) rootOf(lead authority.Requester, user *provider.User, yaml string) hop {
	w.t.Helper()
	reply, err := w.Root(w.t.Context(), lead, user, w.asking(yaml))
	w.ok(err)
	return hop{lead, reply}
}

func (w *world) durably(parent hop, key authority.Requester, ask authority.Ask) (hop, error) {
	reply, err := w.DelegateDurably(w.t.Context(), parent.by, w.token(parent), authority.Child{DID: key.DID}, ask)
	return hop{key, reply}, err
}

func (w *world) resumed(parent hop, key authority.Requester, yaml string) hop {
	w.t.Helper()
	h, err := w.durably(parent, key, w.asking(yaml))
	w.ok(err)
	return h
}

func (w *world) user(subject string) *provider.User {
	return &provider.User{Identity: &provider.Identity{Subject: subject}, Permissions: []grant.Request{w.asking("tools: {files/read: {}}").Grant}}
}

func everyRefreshTokenWorks(t *testing.T, w *world) {
	root, key := w.rootOf(w.lead, nil, "{}"), stranger()
	var held []hop
	var tokens []string
	for range 20 {
		h := w.resumed(root, key, "{}")
		held, tokens = append(held, h), append(tokens, h.reply.RefreshToken)
	}
	other := w.replica()
	for i, h := range held {
		if h.reply.Delegation != held[0].reply.Delegation || slices.Index(tokens, h.reply.RefreshToken) != i || !other.renews(h) {
			t.Fatalf("resume %d got %s, or no working token of its own", i, h.reply.Delegation)
		}
	}
	sibling, plain := w.resumed(root, stranger(), "{}"), root
	further := tokens[1]
	for what, forged := range map[string]hop{
		"another key":        {sibling.by, api.TokenReply{RefreshToken: further}},
		"another nonce":      {key, api.TokenReply{RefreshToken: strings.Replace(further, "-", "A-", 1)}},
		"no signature":       {key, api.TokenReply{RefreshToken: "mrt1_A-_" + held[0].reply.Delegation}},
		"another durable":    {sibling.by, api.TokenReply{RefreshToken: strings.Replace(further, held[0].reply.Delegation, sibling.reply.Delegation, 1)}},
		"a plain delegation": {plain.by, api.TokenReply{RefreshToken: strings.Replace(further, held[0].reply.Delegation, plain.reply.Delegation, 1)}},
	} {
		if _, err := w.Refresh(t.Context(), forged.by, forged.reply.RefreshToken, authority.Ask{}); !api.InvalidGrant.Is(err) {
			t.Errorf("%s: %v", what, err)
		}
	}
	if w.ok(w.End(t.Context(), key, further)); w.renews(held[0]) || w.renews(held[2]) {
		t.Error("a close with a further token left the others working")
	}
}

func concurrentFirstUses(t *testing.T, w *world) {
	replicas, key := []*world{w, w}, stranger()
	if w.driver == "pgx" {
		replicas[1] = w.replica()
	}
	var earlier string
	for _, when := range []string{"at first", "after its end"} {
		roots, ask := []hop{w.rootOf(w.lead, nil, "{}"), w.rootOf(w.lead, nil, "{}")}, w.asking("ttl: 10m")
		var racing sync.WaitGroup
		got := make([]string, 16)
		for i := range got {
			racing.Go(func() {
				h, err := replicas[i%2].durably(roots[i/2%2], key, ask)
				if got[i] = h.reply.Delegation; err != nil {
					t.Errorf("%s: %v", when, err)
				}
			})
		}
		racing.Wait()
		live, _, err := w.Store.Read(t.Context()).Walk(store.Walk{Through: key.DID.String(), EndsAfter: w.Now().Unix(), Limit: 100})
		if w.ok(err); len(slices.Compact(got)) != 1 || len(live) != 1 || got[0] == earlier {
			t.Errorf("%s: %d live rows, and the replies name %v", when, len(live), got)
		}
		earlier = got[0]
		w.ahead.Add(int64(11 * time.Minute))
	}
}

func underALaterRoot(t *testing.T, w *world) {
	lead, key := w.toolLead("tools"), stranger()
	first := w.resumed(w.rootOf(lead, nil, "{ttl: 1h, depth: 2, tools: {files/read: {}, files/write: {}}}"), key, "ttl: 2h")
	w.ahead.Add(int64(40 * time.Minute))
	for root, refusal := range map[string]string{
		"{}":                        "",
		"{ttl: 20m}":                "", // all that is left of it
		"{ttl: 5m}":                 "ttl",
		"{depth: 1}":                "depth",
		"{tools: {files/read: {}}}": "files/write",
		"{tools: {files/read: {}, files/write: {approvals: 1}}}": "approvals",
		"{budget: {calls: 5}}": "budget",
	} {
		h, err := w.durably(w.rootOf(lead, nil, root), key, w.asking("ttl: 2h"))
		if refusal != "" {
			w.refused(err, api.InvalidDetails, refusal)
		} else if w.ok(err); h.reply.Delegation != first.reply.Delegation || !w.token(h).Ends().Equal(w.token(first).Ends()) {
			t.Errorf("under %s: got %s, until %v", root, h.reply.Delegation, w.token(h).Ends())
		}
	}

	supervised := w.rootOf(lead, nil, "tools: {files/read: {}, files/write: {}, files/list: {approvals: 1}}")
	renewed, err := w.Refresh(t.Context(), key, w.resumed(supervised, key, "{}").reply.RefreshToken, authority.Ask{})
	if w.ok(err); w.token(first).Supervised || !w.token(hop{key, renewed}).Supervised {
		t.Error("it should become supervised under a supervised root, and stay so")
	}
	w.revoke(named(supervised.reply.Delegation))
	_, err = w.durably(supervised, key, authority.Ask{})
	if w.refused(err, api.InvalidRequest, "revoked"); !w.renews(first) {
		t.Error("the stop of a later root ended it")
	}
}

func withAnotherRequest(t *testing.T, w *world) {
	root, key := w.rootOf(w.toolLead("tools"), nil, "{}"), stranger()
	const same = "{tier: read, tools: {files/read: {args: {n: {max: 5}, to: {one_of: [a, b]}}}}}"
	ask := w.asking(same)
	ask.Name = "reader"
	first, err := w.durably(root, key, ask)
	w.ok(err)
	for _, harmless := range []string{
		"{tools: {files/read: {args: {to: {one_of: [b, a]}, n: {max: 5.0}}}}, tier: read}",
		strings.Replace(same, "{", "{ttl: 7s, ", 1),
		strings.Replace(same, "{", "{audience: ['https://files.example'], ", 1),
	} {
		ask := w.asking(harmless)
		ask.Name, ask.Intent = " reader ", "another intent"
		if h, err := w.durably(root, key, ask); err != nil || h.reply.Delegation != first.reply.Delegation {
			t.Errorf("%s: got %s, %v", harmless, h.reply.Delegation, err)
		}
	}
	for _, other := range []string{"{}", strings.Replace(same, "5", "6", 1), strings.Replace(same, "5", "4", 1), strings.Replace(same, "{", "{budget: {calls: 1}, ", 1)} {
		_, err := w.durably(root, key, w.asking(other))
		w.refused(err, api.InvalidDetails, "made with another grant")
	}
	ask.Name = "writer"
	_, err = w.durably(root, key, ask)
	w.refused(err, api.InvalidDetails, `named "reader"`)
}

func underAnotherParent(t *testing.T, w *world) {
	lead, key := w.toolLead("tools"), stranger()
	alice := w.rootOf(lead, w.user("alice"), "{}")
	first := w.resumed(alice, key, "{}")
	below, err := w.delegate(alice, stranger(), "below")
	w.ok(err)
	for _, parent := range []hop{w.rootOf(lead, w.user("bob"), "{}"), w.rootOf(lead, nil, "{}"), w.rootOf(w.toolLead("other"), w.user("alice"), "{}"), below} {
		_, err := w.durably(parent, key, authority.Ask{})
		if w.refused(err, api.InvalidRequest, "under other agents, or for another subject"); err != nil && strings.Contains(err.Error(), first.reply.Delegation) {
			t.Errorf("the refusal names the delegation: %v", err)
		}
	}
	_, err = w.durably(alice, lead, authority.Ask{})
	w.refused(err, api.InvalidRequest, "other than its parent's")

	nested := stranger()
	grandchild, again := w.resumed(first, nested, "{}"), w.resumed(w.rootOf(lead, w.user("alice"), "{}"), key, "{}")
	if got := w.resumed(again, nested, "{}"); got.reply.Delegation != grandchild.reply.Delegation {
		t.Errorf("below a resumed parent, %s became %s", grandchild.reply.Delegation, got.reply.Delegation)
	}
}

func afterAnEnd(t *testing.T, w *world) {
	root, key := w.rootOf(w.lead, nil, "{}"), stranger()
	first := w.resumed(root, key, "ttl: 1m")
	w.ahead.Add(int64(2 * time.Minute))
	// These come too late to cover it.
	w.ok(w.End(t.Context(), w.lead, root.reply.RefreshToken))
	w.revoke(api.Target{All: true})
	_, err := w.Resume(t.Context(), w.admin, api.ResumeRequest{Target: api.Target{All: true}})
	w.ok(err)
	if next := w.resumed(w.rootOf(w.lead, nil, "{}"), key, "scope: []"); next.reply.Delegation == first.reply.Delegation || !w.renews(next) {
		t.Errorf("after its end it got %s", next.reply.Delegation)
	}
}

func afterAStop(t *testing.T, w *world) {
	lead := w.toolLead("tools")
	for what, stop := range map[string]func(root, child hop) api.Target{
		"it":          func(_, child hop) api.Target { return named(child.reply.Delegation) },
		"its key":     func(_, child hop) api.Target { return named(child.by.DID.String()) },
		"its root":    func(root, _ hop) api.Target { return named(root.reply.Delegation) },
		"its lead":    func(hop, hop) api.Target { return named("tools") },
		"its subject": func(hop, hop) api.Target { return api.Target{Subject: "alice"} },
		"all":         func(hop, hop) api.Target { return api.Target{All: true} },
		"a close": func(_, child hop) api.Target {
			w.ok(w.End(t.Context(), child.by, child.reply.AccessToken))
			return api.Target{}
		},
		"a close of its root": func(root, _ hop) api.Target {
			w.ok(w.End(t.Context(), lead, root.reply.AccessToken))
			return api.Target{}
		},
		"a close long after its end": func(_, child hop) api.Target {
			w.ahead.Add(int64(time.Hour))
			w.renews(w.rootOf(lead, nil, "{}")) // which brings the cache up to the time
			w.ok(w.End(t.Context(), child.by, child.reply.RefreshToken))
			return api.Target{}
		},
	} {
		root, key := w.rootOf(lead, w.user("alice"), "ttl: 10m"), stranger()
		if target := stop(root, w.resumed(root, key, "{}")); target != (api.Target{}) {
			if w.revoke(target); !api.DelegationID.Matches(target.Name) {
				_, err := w.Resume(t.Context(), w.admin, api.ResumeRequest{Target: target})
				w.ok(err)
			}
		}
		stillRefused := func(w *world, when string) {
			_, err := w.durably(w.rootOf(lead, w.user("alice"), "{}"), key, authority.Ask{})
			if e, _ := errors.AsType[*api.Error](err); e == nil || e.Reason != api.ReasonRevoked || !strings.Contains(e.Hint, "mandat inspect stop_") {
				t.Errorf("a stop of %s, %s: %v", what, when, err)
			}
		}
		stillRefused(w, "at once")
		w.ahead.Add(int64(time.Hour))
		stillRefused(w, "after its end")
		w.sql(`DELETE FROM delegations`)
		stillRefused(w, "without its row")
	}
}
