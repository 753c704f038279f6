package redis

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/dpop"
)

const (
	// keyPrefix carries the version of what is stored.
	keyPrefix = "mandat:v1:"
	memoryKey = keyPrefix + "replay"

	// keepFor, counted from a proof's iat, is its window and as much again for
	// replicas whose clocks differ.
	keepFor = 2 * dpop.Window

	watchEvery = 500 * time.Millisecond
)

// recall sets `lost` to the last second whose ids Redis may have lost.
//
// KEYS[1] holds that second, and the history that it belongs to. A flush takes
// the key away. A restart or a promotion changes the replication id, even when
// old data survives (the run id would miss a fail-back), and an eviction moves
// its counter. ARGV[1] is the caller's time, since its clock judges proofs.
const recall = `
local function field(section, name)
	local info = redis.call('INFO', section)
	local _, last = string.find(info, '\n' .. name .. ':', 1, true)
	return string.match(info, '%w+', assert(last, 'INFO has no ' .. name) + 1)
end
local history = field('replication', 'master_replid') .. ':' .. field('stats', 'evicted_keys')
local known = redis.call('HMGET', KEYS[1], 'history', 'lost')
local lost = tonumber(known[2])
if known[1] ~= history or not lost then
	lost = math.max(lost or 0, tonumber(ARGV[1]))
	redis.call('HSET', KEYS[1], 'history', history, 'lost', lost)
end
`

var (
	lostScript = goredis.NewScript(recall + `return lost`)
	// useScript spends the id KEYS[2], issued at ARGV[2], for ARGV[3] ms.
	useScript = goredis.NewScript(recall + `
if tonumber(ARGV[2]) <= lost then return 0 end
return redis.call('SET', KEYS[2], '', 'NX', 'PX', ARGV[3]) and 1 or 0`)
)

// Use spends the id of a proof, and reports whether this is certainly its first
// use by any Client of this Redis.
//
// A flush, a restart, a failover or an eviction counts as the loss of every id.
// Proofs issued up to the second in which that is noticed are not fresh.
// Two cases escape: a proof from before the loss that is dated after it, by a
// clock that runs ahead; and a proof shown to two primaries while a failover
// has both taking writes. Each can be used one more time, within its window.
func (c *Client) Use(ctx context.Context, id [16]byte, issuedAt time.Time) (fresh bool, err error) {
	fresh, err = c.use(ctx, id, issuedAt)
	return fresh && err == nil, c.target.explain(err)
}

func (c *Client) use(ctx context.Context, id [16]byte, issuedAt time.Time) (bool, error) {
	now := time.Now()
	keep := issuedAt.Add(keepFor).Sub(now).Milliseconds()
	if keep <= 0 {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	keys := []string{memoryKey, memoryKey + ":" + hex.EncodeToString(id[:])}
	return useScript.Run(ctx, c.pool, keys, now.Unix(), issuedAt.Unix(), keep).Bool()
}

// CheckReplays returns an error if this Redis may evict replay ids, or refuses
// what [Client.Use] asks, as a Cluster node or a read-only replica does. As with
// [Open], a Redis that is down or busy is not an error.
func (c *Client) CheckReplays(ctx context.Context) error {
	policy, err := c.evictionPolicy(ctx)
	if policy != noEviction {
		return c.target.explain(fmt.Errorf("its maxmemory-policy is %.40q, so it may evict replay ids; %w", policy, errEvicts))
	}
	if err == nil {
		var id [16]byte
		_, _ = rand.Read(id[:]) // it cannot fail
		// Dated ahead of any loss, so that the script gets as far as its write.
		_, err = c.use(ctx, id, time.Now().Add(dpop.Window))
	}
	mayPass := func(prefix string) bool { return goredis.HasErrorPrefix(err, prefix) }
	if _, refused := errors.AsType[goredis.Error](err); refused && !slices.ContainsFunc(passingFaults, mayPass) {
		return c.target.explain(err)
	}
	return ctx.Err()
}

// passingFaults start the errors of a Redis that needs only time.
var passingFaults = []string{"LOADING", "BUSY", "OOM", "NOREPLICAS", "max number of clients"}

func (c *Client) lostUntil(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	second, err := lostScript.Run(ctx, c.pool, []string{memoryKey}, time.Now().Unix()).Int64()
	return time.Unix(second+1, 0), err
}

// awaitFreshSecond spares a first call its refusal: to the scripts, a new Redis
// looks like one that was just flushed.
func (c *Client) awaitFreshSecond(ctx context.Context) error {
	until, err := c.lostUntil(ctx)
	if err == nil {
		client.Sleep(ctx, min(time.Until(until), time.Second)) // Open looks at ctx
	}
	return err
}

// watchForLoss notices a loss when it happens. Otherwise the next call would,
// however much later, and be refused for it.
func (c *Client) watchForLoss() {
	for client.Sleep(c.lifetime, watchEvery) {
		_, _ = c.lostUntil(c.lifetime) // Use reports a lasting failure
	}
}
