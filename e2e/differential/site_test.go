package differential

import (
	"flag"
	"fmt"
	"hash/crc64"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/sdk"
)

var (
	seed   = flag.Uint64("differential.seed", 1, "chooses the requests; 0 picks a seed")
	rounds = flag.Int("differential.rounds", 1, "multiplies the number of requests")
)

func TestMain(m *testing.M) {
	if flag.Parse(); *seed == 0 {
		*seed = rand.Uint64()
	}
	m.Run()
}

// dice gives each test requests of its own, which depend only on the seed and its name.
type dice struct{ *rand.Rand }

func newDice(t *testing.T) dice {
	t.Logf("-differential.seed=%d -differential.rounds=%d", *seed, *rounds)
	return dice{rand.New(rand.NewPCG(*seed, crc64.Checksum([]byte(t.Name()), crc64.MakeTable(crc64.ISO))))}
}

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) pick(from ...string) string { return from[d.IntN(len(from))] }

// several returns from one to most results.
func (d dice) several(most int, one func() string) []string {
	all := make([]string, 1+d.IntN(most))
	for i := range all {
		all[i] = one()
	}
	return all
}

// faults reports a test's first few faults, and ends it when there are more.
type faults struct {
	t    *testing.T
	seen int
}

func (f *faults) add(r request, format string, args ...any) {
	f.t.Helper()
	f.t.Errorf("%s\nthe request: %q", fmt.Sprintf(format, args...), r.wire())
	if f.seen++; f.seen == 5**rounds {
		f.t.FailNow()
	}
}

// A door is a gateway in front of a tap, with an agent that calls it.
type door struct {
	url    string
	lead   *sdk.Agent
	prover *dpop.Prover
	api    *tap
}

// newDoor starts a gateway. In the grant, "api/" stands for its verifier.
func newDoor(t *testing.T, a *e2etest.Authority, tools, grant string) *door {
	t.Helper()
	d := &door{api: newTap(t)}
	flags := []string{"--http", "http://" + d.api.addr}
	if tools != "" {
		file := filepath.Join(t.TempDir(), "tools.yaml")
		if err := os.WriteFile(file, []byte("version: 1\n"+tools), 0o600); err != nil {
			t.Fatal(err)
		}
		flags = append(flags, "--tools", file)
	}
	name := "api" + port(d.api.addr)
	d.url = a.Gateway(name, flags...).URL
	d.lead = a.Lead("lead-"+name, strings.ReplaceAll(grant, "api/", name+"/"))
	d.prover = dpop.NewProver(sure(credential.Parse(d.lead.Credential())).Key)
	return d
}

// send returns what reached the API, or else the gateway's answer.
func (d *door) send(t *testing.T, r request) (got arrival, passed bool, answer string) {
	t.Helper()
	token := sure(d.lead.Token(t.Context()))
	// No proof can name a malformed path, and the gateway must refuse the request without one.
	proof, _ := d.prover.Prove(dpop.Request{
		Method: r.method, URL: d.url + strings.ReplaceAll(r.path, "#", "%23"), TokenHash: dpop.Hash([]byte(token)),
	}, time.Now())
	status, body := exchange(t, strings.TrimPrefix(d.url, "http://"), r.with("Authorization: DPoP "+token, "DPoP: "+proof).wire())
	got, passed = d.api.take()
	if passed != (status == 204) || status >= 500 {
		t.Fatalf("the gateway answered %d %s, and the API got %q\nthe request: %q", status, body, got.raw, r.wire())
	}
	return got, passed, fmt.Sprint(status, " ", body)
}

func port(addr string) string { return addr[strings.LastIndex(addr, ":")+1:] }
