//go:build linux

package fault

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	goredis "github.com/redis/go-redis/v9"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/sdk"
)

const secret = "a secret that only these tests use, of ample length"

// The verifiers, by what sets them apart.
const (
	streaming = iota // follows the stream, and keeps replay ids in memory
	syncing          // has no Redis
	sharing          // follows the stream, and keeps replay ids in Redis
	released         // is the last release, which states no audience; it has no Redis
	verifiers
	// host is the authority itself, which the agents' guards ask.
	host = verifiers
)

var (
	verifierNames = [verifiers]string{"streaming", "syncing", "sharing", "released"}
	gateways      = []int{streaming, syncing, sharing, released}
)

// cluster is a deployment on loopback, in front of one tool:
//
//	agents → 4 gateways → tool
//	   ↓         ↓
//	   balancer → 2 authorities → Postgres → a standby, for some faults
//	authorities, gateways → Redis → its replica
type cluster struct {
	t     *testing.T
	lease time.Duration

	postgres       *testenv.Server
	redis, standby *testenv.Server
	redisLink      *testenv.Link
	balancer       *balancer
	authorities    [2]*node
	gateways       [verifiers]*node

	operator *client.Client
	lead     *sdk.Agent
	// ran maps the id of each call that reached the tool, or that host allowed, to its decision's id.
	ran sync.Map
}

// node is a mandat process that keeps its address when it is started again.
type node struct {
	*testenv.Process
	t             *testing.T
	program, addr string
	args          []string

	// An authority's data folder, and its links from the balancer and to Postgres.
	dir         string
	front, back *testenv.Link
	// A gateway's key.
	did did.DID
}

// startCluster runs the authorities from the given program.
func startCluster(t *testing.T, lease time.Duration, authority string) *cluster {
	old := e2etest.Released(t)
	c := &cluster{t: t, lease: lease, redis: testenv.Redis(t), standby: testenv.Redis(t), postgres: testenv.Postgres(t)}
	c.redisLink = testenv.Proxy(t, c.redis.Addr)
	c.replicate()
	redisURL := "redis://" + c.redisLink.Addr

	for i := range c.authorities {
		a := &node{t: t, program: authority, addr: testenv.FreeAddr(t), dir: t.TempDir(), back: testenv.Proxy(t, c.postgres.Addr)}
		a.front, c.authorities[i] = testenv.Proxy(t, a.addr), a
	}
	c.balancer = startBalancer(t, c.authorities[0].front.Addr, c.authorities[1].front.Addr)
	for _, a := range c.authorities {
		a.args = []string{
			"serve", "--listen", a.addr, "--url", c.balancer.URL, "--data", a.dir, "--lease", lease.String(),
			"--redis", redisURL, "--postgres", strings.Replace(c.postgres.URL, c.postgres.Addr, a.back.Addr, 1),
		}
		a.start(0)
	}
	c.operator = loadOperator(t, c.authorities[0].dir)

	tool := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if _, again := c.ran.Swap(path.Base(r.URL.Path), r.Header.Get("Mandat-Decision")); again {
			t.Errorf("the call %s reached the tool twice", r.URL.Path)
		}
	}))
	t.Cleanup(tool.Close)
	flags := [verifiers][]string{streaming: {"--redis", redisURL}, sharing: {"--redis", redisURL, "--share-replays"}}
	for i, name := range verifierNames {
		g := &node{t: t, program: testenv.Binary(t), addr: testenv.FreeAddr(t)}
		if i == released {
			g.program = string(old)
		}
		file, id := c.enrol(api.Enrolment{Kind: api.Verifier, Name: name, Audience: "http://" + g.addr})
		g.args = append([]string{"gateway", "--listen", g.addr, "--as", file, "--http", tool.URL}, flags[i]...)
		g.did, c.gateways[i] = id, g
		g.start(0)
	}
	c.lead = c.addLead("lead")
	return c
}

func (c *cluster) addLead(name string) *sdk.Agent {
	ceiling := jsontext.Value(`{"tools": {"streaming/POST": {}, "syncing/POST": {}, "sharing/POST": {}, "released/POST": {}, "host/tool": {}}}`)
	file, _ := c.enrol(api.Enrolment{Kind: api.Lead, Name: name, Grant: ceiling})
	lead, err := sdk.Load(file)
	must(c.t, err)
	return lead
}

func loadOperator(t *testing.T, dir string) *client.Client {
	own, err := credential.Load(filepath.Join(dir, "operator.json"))
	must(t, err)
	operator, err := client.New(own.Issuer, own.Key, client.Options{})
	must(t, err)
	return operator
}

// enrol returns the path of a new party's credential, and its DID.
func (c *cluster) enrol(e api.Enrolment) (file string, id did.DID) {
	own := credential.Credential{Issuer: c.balancer.URL, Key: did.NewKey()}
	file, e.DID = filepath.Join(c.t.TempDir(), e.Name+".json"), own.Key.DID()
	must(c.t, own.Save(file))
	_, err := client.Call(c.t.Context(), c.operator, api.Enrol, e)
	must(c.t, err)
	return file, e.DID
}

// launch runs the node with a clock that is off by skew.
func (n *node) launch(skew time.Duration) {
	cmd := e2etest.Command(n.t, n.args...)
	cmd.Path, cmd.Env = n.program, append(cmd.Env, "MANDAT_SECRET="+secret)
	if skew != 0 {
		self, err := os.Executable()
		must(n.t, err)
		cmd.Path, cmd.Env = self, append(cmd.Env, fmt.Sprintf("%s=%v", skewVariable, skew))
	}
	n.Process = testenv.Start(n.t, cmd)
}

func (n *node) await() {
	testenv.Eventually(n.t, "mandat "+n.args[0]+" to answer", func() bool {
		if n.Exited() {
			n.t.Fatalf("mandat %s ended: %v", n.args[0], n.Wait())
		}
		return status(n.t.Context(), "http://"+n.addr+"/healthz") != 0
	})
}

// start kills the node if it is running, and runs it anew.
func (n *node) start(skew time.Duration) {
	if n.Process != nil {
		n.Kill()
	}
	n.launch(skew)
	n.await()
}

// restart ends the node in good order, so that a gateway gives its lease back, and runs it anew.
func (n *node) restart() {
	n.Signal(syscall.SIGTERM)
	must(n.t, n.Wait())
	n.start(0)
}

// awaitBalancer returns once both replicas get requests.
func (c *cluster) awaitBalancer() {
	testenv.Eventually(c.t, "both replicas to be ready", func() bool {
		return !c.balancer.backends[0].down.Load() && !c.balancer.backends[1].down.Load()
	})
}

// ask sends Redis one command.
func (c *cluster) ask(server *testenv.Server, command ...any) *goredis.Cmd {
	conn := goredis.NewClient(&goredis.Options{Addr: server.Addr, Protocol: 2})
	defer conn.Close()
	reply := conn.Do(c.t.Context(), command...)
	must(c.t, reply.Err())
	return reply
}

// replicate makes the standby a current copy of the primary.
func (c *cluster) replicate() {
	ip, port, _ := net.SplitHostPort(c.redis.Addr)
	c.ask(c.standby, "REPLICAOF", ip, port)
	testenv.Eventually(c.t, "Redis to replicate", func() bool {
		info, _ := c.ask(c.standby, "INFO", "replication").Text()
		return strings.Contains(info, "master_link_status:up")
	})
}

// streamed counts the stops that a Redis holds.
func (c *cluster) streamed(server *testenv.Server) int {
	count, err := c.ask(server, "XLEN", "mandat:v1:revocations:"+c.balancer.URL).Int()
	must(c.t, err)
	return count
}

// failOver promotes the standby without the stops that meanwhile makes, and
// returns a function that brings the old primary back as the standby.
func (c *cluster) failOver(meanwhile func()) (rejoin func()) {
	c.replicate()
	c.ask(c.standby, "REPLICAOF", "NO", "ONE")
	meanwhile()
	testenv.Eventually(c.t, "the standby to be stale", func() bool { return c.streamed(c.redis) > c.streamed(c.standby) })
	c.redis.Kill()
	c.redis, c.standby = c.standby, c.redis
	c.redisLink.Redirect(c.redis.Addr)
	return func() {
		c.standby.Start()
		c.replicate()
	}
}
