//go:build linux

package fault

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
)

// mustRefuse runs a server that must not start, and must say why.
func mustRefuse(t *testing.T, secret, why string, args ...string) {
	t.Helper()
	cmd := e2etest.Command(t, append(args, "--listen", "127.0.0.1:0")...)
	cmd.Env = append(cmd.Env, "MANDAT_SECRET="+secret)
	p := testenv.Start(t, cmd)
	testenv.Eventually(t, "mandat to refuse", p.Exited)
	if p.Wait() == nil || !strings.Contains(p.Output(), why) || (secret != "" && strings.Contains(p.Output(), secret)) {
		t.Errorf("want a failure that says %q, got %v: %s", why, p.Wait(), p.Output())
	}
}

// startTogether runs a replica for each data folder, all at once.
func startTogether(t *testing.T, database string, dirs ...string) (replicas []*node) {
	var addrs []string
	for range dirs {
		addrs = append(addrs, testenv.FreeAddr(t))
	}
	url := startBalancer(t, addrs...).URL
	for i, dir := range dirs {
		n := &node{t: t, program: testenv.Binary(t), addr: addrs[i]}
		n.args = []string{"serve", "--listen", n.addr, "--url", url, "--data", dir, "--postgres", database}
		n.launch(0)
		replicas = append(replicas, n)
	}
	for _, n := range replicas {
		n.await()
	}
	return replicas
}

func TestPostgresNeedsTheRightSecret(t *testing.T) {
	t.Parallel()
	database := testenv.Postgres(t).URL
	serve := []string{"serve", "--data", t.TempDir(), "--postgres", database}
	mustRefuse(t, "", "set MANDAT_SECRET or --secret-file", serve...)
	mustRefuse(t, "tiny", "needs at least 32", serve...)
	first := startTogether(t, database, t.TempDir())
	mustRefuse(t, "", "set MANDAT_SECRET or --secret-file", serve...)
	mustRefuse(t, "not "+secret, "the secret does not open the signing keys", serve...)
	first[0].start(0) // the refused ones spoiled nothing
}

func TestReplicasThatStartTogetherAgree(t *testing.T) {
	t.Parallel()
	postgres, shared := testenv.Postgres(t), t.TempDir()
	for name, dirs := range map[string][]string{
		"own folders": {t.TempDir(), t.TempDir(), t.TempDir(), t.TempDir()},
		"one folder":  {shared, shared, shared, shared},
	} {
		t.Run(name, func(t *testing.T) {
			replicas := startTogether(t, postgres.NewDatabase(t), dirs...)
			operated := slices.DeleteFunc(slices.Compact(dirs), func(dir string) bool {
				_, err := os.Stat(filepath.Join(dir, "operator.json"))
				return err != nil
			})
			if len(operated) != 1 {
				t.Fatalf("%d folders hold an operator's credential", len(operated))
			}
			operator := loadOperator(t, operated[0])
			page, err := client.Call(t.Context(), operator, api.Parties, api.PartyQuery{Kind: api.Operator})
			if err != nil || len(page.Parties) != 1 {
				t.Errorf("the operators are %+v: %v", page.Parties, err)
			}
			var keys []string
			for _, n := range replicas {
				direct, err := client.New("http://"+n.addr, operator.Key, client.Options{})
				must(t, err)
				var set jose.JSONWebKeySet
				must(t, direct.Do(t.Context(), client.Request{Path: api.KeysPath}, &set))
				for _, key := range set.Keys {
					keys = append(keys, key.KeyID)
				}
			}
			if len(keys) != len(replicas) || len(slices.Compact(slices.Clone(keys))) != 1 {
				t.Errorf("the replicas publish the keys %q", keys)
			}
		})
	}
}
