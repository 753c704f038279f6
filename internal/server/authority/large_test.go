package authority_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/report"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/token"
)

func TestLargeGrants(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, map[string]func(*testing.T, *world){
		"go by hash only if they must":   testHashOnlyIfTooLong,
		"are served by any replica":      testAnyReplicaServes,
		"are served to holder and tools": testWhoMayFetch,
		"need their row":                 testLargeGrantOfLostRow,
		"make pages shorter":             testPagesOfLargeGrants,
	})
}

// largeRoot enrols a lead with a thousand tools, and takes its root.
func (w *world) largeRoot() hop {
	w.t.Helper()
	h := hop{by: stranger()}
	ceiling := `{"audience":["files","host","https://later.example"],"scope":["read","write"],"tools":{` + testenv.LimitedTools("files", 1000) + `}}`
	_, err := w.Enrol(w.t.Context(), w.admin, api.Enrolment{Kind: api.Lead, Name: "large", DID: h.by.DID, Grant: []byte(ceiling)})
	w.ok(err)
	h.reply, err = w.Root(w.t.Context(), h.by, nil, authority.Ask{})
	w.ok(err)
	return h
}

func (w *world) fetch(by authority.Requester, reply api.TokenReply) ([]byte, error) {
	return w.FetchGrant(w.t.Context(), by, api.GrantRequest{Token: reply.AccessToken})
}

func testHashOnlyIfTooLong(t *testing.T, w *world) {
	root := w.largeRoot()
	ask := authority.Ask{Grant: grant.Request{}.WithTools("files/tool_1", "files/tool_2")}
	inline, err := w.Root(t.Context(), root.by, nil, ask)
	w.ok(err)
	for limit, wantHash := range map[int]bool{len(inline.AccessToken): false, len(inline.AccessToken) - 1: true} {
		w.Limits.TokenBytes = limit
		reply, err := w.Root(t.Context(), root.by, nil, ask)
		if w.ok(err); len(reply.AccessToken) > limit || (reply.Details[0].GrantHash() != "") != wantHash {
			t.Errorf("under a limit of %d: %d bytes, with %s", limit, len(reply.AccessToken), reply.Details[0].Grant)
		}
	}
	w.Limits.TokenBytes = 500
	_, err = w.Root(t.Context(), root.by, nil, ask)
	w.refused(err, api.InvalidDetails, "even without its grant")
}

func testAnyReplicaServes(t *testing.T, w *world) {
	root := w.largeRoot()
	replies := map[string]api.TokenReply{"[files host https://later.example] [read write]": root.reply}
	refresh := func(want string, request grant.Request) {
		var err error
		replies[want], err = w.Refresh(t.Context(), root.by, root.reply.RefreshToken, authority.Ask{Grant: request})
		w.ok(err)
	}
	refresh("[files host https://later.example] []", grant.Request{}.WithScope())
	refresh("[files] [read]", grant.Request{}.WithScope("read").WithAudience("https://files.example"))
	// From now on the authority spells that audience by its name, but tokens keep their hashes.
	_, err := w.Enrol(t.Context(), w.admin, api.Enrolment{Kind: api.Verifier, Name: "later", DID: stranger().DID, Audience: "https://later.example"})
	w.ok(err)
	_, err = w.Audiences(w.Store.Read(t.Context()))
	w.ok(err)
	refresh("[files host later] [read write]", grant.Request{})

	other := w.replica()
	for want, reply := range replies {
		text, err := other.fetch(w.files, reply)
		w.ok(err)
		granted, err := token.ParseGrant(string(text))
		w.ok(err)
		if got := fmt.Sprint(granted.Audience(), granted.Scope()); got != want || len(granted.Tools()) != 1000 || dpop.Hash(text) != reply.Details[0].GrantHash() {
			t.Errorf("got %s with %d tools and the hash %s, want %s and %s", got, len(granted.Tools()), dpop.Hash(text), want, reply.Details[0].Grant)
		}
	}
	child, err := other.delegate(hop{root.by, replies["[files] [read]"]}, stranger(), "child")
	if w.ok(err); !slices.Equal(w.token(child).Grant.Audience(), []string{"files"}) || child.reply.Scope != "read" {
		t.Errorf("a child of a narrowed token has %q at %v", child.reply.Scope, w.token(child).Grant.Audience())
	}
}

func testWhoMayFetch(t *testing.T, w *world) {
	root := w.largeRoot()
	child, err := w.delegate(root, stranger(), "child")
	w.ok(err)
	elsewhere := stranger()
	_, err = w.Enrol(t.Context(), w.admin, api.Enrolment{Kind: api.Verifier, Name: "mail", DID: elsewhere.DID, Audience: "https://mail.example"})
	w.ok(err)
	for _, by := range []authority.Requester{child.by, w.files} {
		_, err := w.fetch(by, child.reply)
		w.ok(err)
	}
	for _, by := range []authority.Requester{stranger(), elsewhere, root.by, w.lead, w.admin} {
		_, err := w.fetch(by, child.reply)
		w.refused(err, api.AccessDenied, "holder")
	}
	_, err = w.fetch(child.by, api.TokenReply{AccessToken: strings.Replace(child.reply.AccessToken, ".e", ".f", 1)})
	w.refused(err, api.InvalidRequest, "token")
	w.ahead.Store(int64(token.Lifetime + time.Minute))
	_, err = w.fetch(w.files, child.reply)
	w.ok(err)
	w.ahead.Store(int64(2 * token.Lifetime))
	_, err = w.fetch(w.files, child.reply)
	w.refused(err, api.InvalidRequest, "expired")
}

func testLargeGrantOfLostRow(t *testing.T, w *world) {
	root := w.largeRoot()
	w.sql(`DELETE FROM delegations`)
	unfetched, err := w.Tokens.Unfetched.Open(t.Context(), root.reply.AccessToken, w.Now())
	w.ok(err)
	_, err = w.Delegate(t.Context(), root.by, unfetched, authority.Child{DID: root.by.DID}, authority.Ask{})
	if e, _ := errors.AsType[*api.Error](err); e == nil || e.Reason != api.ReasonExpired {
		t.Errorf("got %v, on which a lead would take no new root", err)
	}
	w.ok(w.End(t.Context(), root.by, root.reply.AccessToken))
	if w.Stopped(unfetched.Marks) == nil {
		t.Error("its holder could not end it")
	}
}

func testPagesOfLargeGrants(t *testing.T, w *world) {
	const children = 24
	root := w.largeRoot()
	for range children {
		_, err := w.delegate(root, stranger(), "child")
		w.ok(err)
	}
	var pages, listed int
	for q := (api.DelegationQuery{}); pages == 0 || q.After != ""; pages++ {
		page, err := report.On(w.Authority).Delegations(t.Context(), w.admin, q)
		w.ok(err)
		q.After, listed = page.Next, listed+len(page.Delegations)
	}
	if pages < 2 || listed != children+1 {
		t.Errorf("%d delegations in %d pages", listed, pages)
	}

	ceiling := []byte(`{"tools":{` + testenv.LimitedTools("files", 1000) + `}}`)
	for i := range children {
		_, err := w.Enrol(t.Context(), w.admin, api.Enrolment{Kind: api.Lead, Name: fmt.Sprint("lead-", i), DID: stranger().DID, Grant: ceiling})
		w.ok(err)
	}
	pages, listed = 0, 0
	for q := (api.PartyQuery{Kind: api.Lead}); pages == 0 || q.After != ""; pages++ {
		page, err := report.On(w.Authority).Parties(t.Context(), w.admin, q)
		w.ok(err)
		q.After, listed = page.Next, listed+len(page.Parties)
	}
	if pages < 2 || listed != children+2 {
		t.Errorf("%d leads in %d pages", listed, pages)
	}
}
