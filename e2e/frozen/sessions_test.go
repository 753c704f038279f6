package frozen

import (
	"os"
	"path/filepath"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/agent/session"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/sdk"
)

// manyTools are enough for a token to name its grant by hash.
const manyTools = 40

var (
	mainAgent = session.Actor{Session: "frozen"}
	working   = session.Actor{Session: "frozen", Agent: "working"}
	finished  = session.Actor{Session: "frozen", Agent: "finished"}
)

func (s *site) sessions() *session.Store {
	s.t.Setenv("XDG_STATE_HOME", s.path("state"))
	c, own := s.load("coder.json")
	return must(session.Open(own, c))(s.t)
}

func (s *site) freezeSessions() {
	t, ctx := s.t, s.t.Context()
	ceiling := filepath.Join(t.TempDir(), "grant.json")
	ok(t, os.WriteFile(ceiling, []byte(`{"tools":{`+testenv.LimitedTools("host", manyTools)+`}}`), 0o600))
	s.mandat("agent", "add", "coder", "--grant", ceiling, "--out", s.path("coder.json"))
	store, one := s.sessions(), must(grant.Parse([]byte("tools: [host/tool_0]")))(t)
	s.write("coder.jwt", []byte(must(store.Hold(ctx, mainAgent, "coder-main", ""))(t).Token))
	for _, who := range []session.Actor{working, finished} {
		ok(t, store.Start(ctx, who, "coder-main", sdk.Request{Name: who.Agent, Grant: one}))
	}
	ok(t, store.End(ctx, finished))
	for _, locks := range must(filepath.Glob(s.path("state/mandat/sessions/*/locks")))(t) {
		ok(t, os.RemoveAll(locks))
	}
}

func (s *site) useSessions() {
	t, ctx := s.t, s.t.Context()
	store, frozen := s.sessions(), string(s.read("coder.jwt"))
	was, held := must(token.PeekInsecure(frozen))(t), must(store.Hold(ctx, mainAgent, "", frozen))(t)
	if is := must(token.PeekInsecure(held.Token))(t); is.Chain.Last().ID != was.Chain.Last().ID || len(held.Grant.Tools()) != manyTools {
		t.Errorf("the session has %d tools, and the chain %+v", len(held.Grant.Tools()), is.Chain)
	}
	if text := must(held.Client.FetchGrant(ctx, frozen))(t); dpop.Hash(text) != was.Details[0].GrantHash() {
		t.Errorf("the token does not name its grant by hash: %.200s", text)
	}
	last := must(store.Hold(ctx, working, "", ""))(t)
	if renewed := must(store.Hold(ctx, working, "", last.Token))(t); len(renewed.Grant.Tools()) != 1 {
		t.Errorf("the sub-agent has %v", renewed.Grant.Tools())
	}
	if _, err := store.Hold(ctx, finished, "", ""); err == nil || !store.HasStopped(finished) {
		t.Error("a finished sub-agent goes on")
	}
}
