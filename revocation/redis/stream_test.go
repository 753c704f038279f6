package redis

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/revocation"
)

const issuer = "https://mandat.example"

func at(generation, number uint64) revocation.Position {
	return revocation.Position{Generation: generation, Number: number}
}

func publish(t *testing.T, c *Client, p revocation.Position, signed string) {
	t.Helper()
	if err := c.Append(t.Context(), issuer, p, signed); err != nil {
		t.Fatal(err)
	}
}

func follow(ctx context.Context, c *Client, after revocation.Position) (entries chan string, ended chan error) {
	entries, ended = make(chan string, 10), make(chan error, 1)
	go func() { ended <- c.Follow(ctx, issuer, after, func(signed string) { entries <- signed }) }()
	return entries, ended
}

func next[T any](t *testing.T, values chan T) T {
	t.Helper()
	testenv.Eventually(t, "the follower", func() bool { return len(values) > 0 })
	return <-values
}

func wantEntries(t *testing.T, entries chan string, want ...string) {
	t.Helper()
	for _, signed := range want {
		if got := next(t, entries); got != signed {
			t.Fatalf("got entry %q, want %q", got, signed)
		}
	}
}

func TestStream(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	c := open(t, server.URL)
	publish(t, c, at(0, 0), "nowhere")
	publish(t, c, at(1, 1), "a")
	publish(t, c, at(1, 2), "b")
	publish(t, c, at(1, 2), "b again")
	publish(t, c, at(1, 1), "a again")
	if got := must(c.Last(t.Context(), issuer)); got != at(1, 2) {
		t.Errorf("the last position is %v", got)
	}
	if got := must(c.Last(t.Context(), issuer+"/other")); got != at(0, 0) {
		t.Errorf("another issuer's last position is %v", got)
	}

	ctx, cancel := context.WithCancel(t.Context())
	entries, ended := follow(ctx, c, at(1, 1))
	wantEntries(t, entries, "b")
	time.Sleep(idleReply + 200*time.Millisecond)
	admin(t, server, "xadd", streamKey(issuer), "1-3", "not", "ours")
	publish(t, c, at(1<<63, 1), "restored")
	wantEntries(t, entries, "restored")

	admin(t, server, "flushall")
	if got := must(c.Last(t.Context(), issuer)); got != at(0, 0) {
		t.Errorf("after a flush the last position is %v", got)
	}
	publish(t, c, at(1<<63, 1), "refilled")
	publish(t, c, at(1<<63, 2), "new")
	wantEntries(t, entries, "new")

	cancel()
	if err := next(t, ended); !errors.Is(err, context.Canceled) {
		t.Errorf("Follow ended with %v", err)
	}
}

func TestStreamIsBounded(t *testing.T) {
	t.Parallel()
	c := open(t, testenv.Redis(t).URL)
	const filled = maxEntries + 1000
	fill := goredis.NewScript(`for n = 1, ARGV[1] do redis.call('XADD', KEYS[1], '1-' .. n, 'entry', 'e') end return 0`)
	must(fill.Run(t.Context(), c.pool, []string{streamKey(issuer)}, strconv.Itoa(filled)).Result())
	publish(t, c, at(1, filled+1), "e")
	if n := must(c.pool.XLen(t.Context(), streamKey(issuer)).Result()); n < maxEntries || n >= filled {
		t.Errorf("the stream holds %d entries", n)
	}
}

func TestFollowEndsWithItsConnection(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	publish(t, open(t, server.URL), at(1, 1), "a")
	for name, fault := range map[string]func(*testenv.Link, *Client){
		"cut":    func(link *testenv.Link, _ *Client) { link.Cut() },
		"silent": func(link *testenv.Link, _ *Client) { link.Silence() },
		"closed": func(_ *testenv.Link, c *Client) { c.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			link := testenv.Proxy(t, server.Addr)
			c := open(t, "redis://"+link.Addr)
			entries, ended := follow(t.Context(), c, at(0, 0))
			wantEntries(t, entries, "a")
			fault(link, c)
			if next(t, ended) == nil {
				t.Error("Follow ended without an error")
			}
			if fresh, err := c.Use(t.Context(), newID(), time.Now()); fresh || err == nil {
				t.Errorf("Use: %v, %v", fresh, err)
			}
		})
	}
}
