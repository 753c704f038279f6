package redis

import (
	"crypto/rand"
	"encoding/hex"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/dpop"
)

type proof struct {
	id       [16]byte
	issuedAt time.Time
}

func newID() (id [16]byte) {
	rand.Read(id[:])
	return id
}

// spend uses new proofs until one is fresh, and returns that one.
func spend(t *testing.T, c *Client) (p proof) {
	t.Helper()
	testenv.Eventually(t, "a new proof to be fresh", func() bool {
		p = proof{newID(), time.Now()}
		fresh, _ := c.Use(t.Context(), p.id, p.issuedAt)
		return fresh
	})
	return p
}

func wantStale(t *testing.T, c *Client, p proof) {
	t.Helper()
	testenv.Eventually(t, "Redis to answer", func() bool {
		fresh, err := c.Use(t.Context(), p.id, p.issuedAt)
		if fresh {
			t.Fatal("a used proof is fresh again")
		}
		return err == nil
	})
}

// wantLost makes sure that the fault did take the proof's id away.
func wantLost(t *testing.T, server *testenv.Server, p proof) {
	t.Helper()
	if admin(t, server, "exists", p.key()) != "0" {
		t.Fatal("Redis still has the id")
	}
}

func (p proof) key() string { return memoryKey + ":" + hex.EncodeToString(p.id[:]) }

func replicate(t *testing.T, replica *testenv.Server, primaryAddr string) {
	t.Helper()
	host, port, _ := net.SplitHostPort(primaryAddr)
	admin(t, replica, "replicaof", host, port)
	testenv.Eventually(t, "the replica to catch up", func() bool {
		return strings.Contains(admin(t, replica, "info", "replication"), "master_link_status:up")
	})
}

func TestReplicasShareIDs(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	clients := []*Client{open(t, server.URL), open(t, server.URL)}
	p := proof{newID(), time.Now()}
	var wins atomic.Int64
	var group sync.WaitGroup
	for i := range 16 {
		group.Go(func() {
			if must(clients[i%2].Use(t.Context(), p.id, p.issuedAt)) {
				wins.Add(1)
			}
		})
	}
	group.Wait()
	if wins.Load() != 1 {
		t.Errorf("the first proof after Open was fresh %d times", wins.Load())
	}

	ahead := proof{newID(), time.Now().Add(dpop.Window)}
	must(clients[0].Use(t.Context(), ahead.id, ahead.issuedAt))
	if ttl := must(clients[0].pool.TTL(t.Context(), ahead.key()).Result()); ttl < 2*dpop.Window || ttl > 3*dpop.Window {
		t.Errorf("the id of a proof dated a window ahead is kept for %v", ttl)
	}
}

func TestLostIDsRefuseOlderProofs(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*testing.T, *testenv.Server, *Client) proof{
		"flush": func(t *testing.T, server *testenv.Server, c *Client) proof {
			p := spend(t, c)
			admin(t, server, "flushall")
			return p
		},
		"empty restart": func(t *testing.T, server *testenv.Server, c *Client) proof {
			p := spend(t, c)
			server.Kill()
			server.Start()
			return p
		},
		"restart from an old snapshot": func(t *testing.T, server *testenv.Server, c *Client) proof {
			admin(t, server, "save")
			p := spend(t, c)
			server.Kill()
			server.Start()
			return p
		},
		"eviction": func(t *testing.T, server *testenv.Server, c *Client) proof {
			p := spend(t, c)
			admin(t, server, "config", "set", "maxmemory-policy", "volatile-ttl")
			admin(t, server, "config", "set", "maxmemory", "1")
			admin(t, server, "config", "set", "maxmemory", "0")
			admin(t, server, "config", "set", "maxmemory-policy", "noeviction")
			return p
		},
		"failover and back, with no restart": func(t *testing.T, server *testenv.Server, c *Client) proof {
			other := testenv.Redis(t)
			replicate(t, other, server.Addr)
			spend(t, c)
			admin(t, other, "replicaof", "no", "one")
			p := spend(t, c)
			replicate(t, server, other.Addr)
			admin(t, server, "replicaof", "no", "one")
			return p
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.Redis(t)
			c := open(t, server.URL)
			p := lose(t, server, c)
			wantLost(t, server, p)
			wantStale(t, c, p)
			spend(t, c)
			wantStale(t, open(t, server.URL), p)
		})
	}
}

func TestLossIsNoticedBeforeTheNextCall(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	c := open(t, server.URL)
	admin(t, server, "flushall")
	testenv.Eventually(t, "the loss to be noticed", func() bool { return admin(t, server, "exists", memoryKey) == "1" })
	time.Sleep(time.Second)
	if !must(c.Use(t.Context(), newID(), time.Now())) {
		t.Error("the first call after a flush was refused")
	}
}

func TestSentinelFailsOverToAStaleReplica(t *testing.T) {
	t.Parallel()
	primary, replica := testenv.Redis(t), testenv.Redis(t)
	link := testenv.Proxy(t, primary.Addr)
	replicate(t, replica, link.Addr)
	// Sentinel leaves the replica behind its proxy until failover-timeout, three minutes.
	sentinel := testenv.Sentinel(t, "main", primary, "sentinel down-after-milliseconds main 1000", "requirepass "+password)
	url := "redis://" + testenv.FreeAddr(t) + "?master_name=main&addr=" + sentinel.Addr
	c := open(t, url+"&sentinel_password="+password)
	publish(t, c, at(1, 1), "replicated")
	spend(t, c)
	testenv.Eventually(t, "the replica to have the entry", func() bool { return admin(t, replica, "xlen", streamKey(issuer)) == "1" })

	link.Cut()
	publish(t, c, at(1, 2), "lost")
	p := spend(t, c)
	primary.Kill()
	wantStale(t, c, p)
	spend(t, c)
	wantLost(t, replica, p)
	wantStale(t, c, p)

	if got := must(c.Last(t.Context(), issuer)); got != at(1, 1) {
		t.Fatalf("the new primary's last position is %v", got)
	}
	entries, _ := follow(t.Context(), c, at(1, 1))
	publish(t, c, at(1, 2), "refilled")
	wantEntries(t, entries, "refilled")
}

// BenchmarkUse compares spending an id with a bare round trip to Redis.
func BenchmarkUse(b *testing.B) {
	c := open(b, testenv.Redis(b).URL)
	var using, pinging time.Duration
	for b.Loop() {
		start := time.Now()
		if !must(c.Use(b.Context(), newID(), start)) {
			b.Fatal("a new proof was refused")
		}
		middle := time.Now()
		must(c.pool.Ping(b.Context()).Result())
		using += middle.Sub(start)
		pinging += time.Since(middle)
	}
	b.ReportMetric(float64(using)/float64(b.N), "ns/op")
	b.ReportMetric(float64(using)/float64(pinging), "pings/op")
}
