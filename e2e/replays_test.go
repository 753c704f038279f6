package e2e

import (
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
)

func TestOnlySharedReplaysNeedMoreOfRedis(t *testing.T) {
	t.Parallel()
	a, upstream := e2etest.Serve(t), idleUpstream(t)
	for why, settings := range map[string][]string{
		"volatile-lru": {"--maxmemory-policy", "volatile-lru"},
		"script":       {"--user", "default", "on", "nopass", "~*", "+@all", "-info", "+info|memory"},
	} {
		redis := testenv.Redis(t, settings...)
		g := a.Gateway(why, "--http", upstream, "--redis", redis.URL)
		sharing := testenv.Start(t, e2etest.Command(t, "gateway", "--as", g.Credential, "--listen", "127.0.0.1:0", "--http", upstream, "--redis", redis.URL, "--share-replays"))
		testenv.Eventually(t, "the refusal", sharing.Exited)
		wantText(t, sharing.Output(), "error: --share-replays: redis at "+redis.Addr, why)
	}
}

func TestAFailureOfSharedReplaysIsLoggedOnce(t *testing.T) {
	t.Parallel()
	a, redis := e2etest.Serve(t), testenv.Redis(t)
	g := a.Gateway("api", "--http", idleUpstream(t), "--redis", redis.URL, "--share-replays")
	lead := a.Lead("lead", "tools: [api/*]")
	wantCall(t, "at first", lead, g.URL, e2etest.Admitted)
	redis.Kill()
	for range 3 {
		wantCall(t, "without Redis", lead, g.URL, api.ReasonUnavailable)
	}
	redis.Start()
	testenv.Eventually(t, "the recovery", func() bool {
		return e2etest.Outcome(lead, g.URL) == e2etest.Admitted && strings.Contains(g.Output(), "shared again")
	})
	if n := strings.Count(g.Output(), "cannot share used proofs"); n != 1 {
		t.Errorf("the failure was logged %d times", n)
	}
}
