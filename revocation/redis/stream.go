package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/mandat/mandat/revocation"
)

const (
	// maxEntries bounds a stream to some 50 MB. A follower that is further
	// behind gets the rest with its lease.
	maxEntries = 100_000
	batchSize  = 500
	// idleReply is how soon Redis answers a read when nothing is new, so that
	// a silent connection can be told from a quiet stream.
	idleReply = time.Second

	entryField = "entry"
)

var _ revocation.Stream = (*Client)(nil)

func streamKey(issuer string) string { return keyPrefix + "revocations:" + issuer }

func streamID(p revocation.Position) string { return fmt.Sprintf("%d-%d", p.Generation, p.Number) }

// Last returns the position of the newest entry, or zero for an empty stream.
func (c *Client) Last(ctx context.Context, issuer string) (revocation.Position, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	newest, err := c.pool.XRevRangeN(ctx, streamKey(issuer), "+", "-", 1).Result()
	if err != nil || len(newest) == 0 {
		return revocation.Position{}, c.target.explain(err)
	}
	var last revocation.Position
	if _, err := fmt.Sscanf(newest[0].ID, "%d-%d", &last.Generation, &last.Number); err != nil {
		return revocation.Position{}, c.target.explain(fmt.Errorf("read a stream id: %w", err))
	}
	return last, nil
}

// Append adds a signed entry. At or below the last position it does nothing,
// so replicas may all append the same log, as long as each does so in order.
func (c *Client) Append(ctx context.Context, issuer string, at revocation.Position, signed string) error {
	if at == (revocation.Position{}) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := c.pool.XAdd(ctx, &goredis.XAddArgs{
		Stream: streamKey(issuer), ID: streamID(at), Values: []string{entryField, signed},
		MaxLen: maxEntries, Approx: true,
	}).Err()
	if err != nil && strings.Contains(err.Error(), "equal or smaller than the target stream top item") {
		return nil
	}
	return c.target.explain(err)
}

// Follow delivers each entry past after, in order, as it arrives. It returns an
// error when ctx ends, the Client is closed, or the connection fails or is
// silent for three seconds. The caller checks each entry's signature.
func (c *Client) Follow(ctx context.Context, issuer string, after revocation.Position, deliver func(signed string)) error {
	// Only closing its connection interrupts a blocked read, so it has its own.
	conn := c.target.connect()
	hangUp := func() { _ = conn.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	defer context.AfterFunc(c.lifetime, hangUp)()

	for cursor := streamID(after); ; {
		entries, err := read(ctx, conn, streamKey(issuer), cursor)
		if err != nil {
			return cmp.Or(ctx.Err(), c.target.explain(err))
		}
		for _, entry := range entries {
			cursor = entry.ID
			if signed, ok := entry.Values[entryField].(string); ok {
				deliver(signed)
			}
		}
	}
}

func read(ctx context.Context, conn *goredis.Client, key, cursor string) ([]goredis.XMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, idleReply+timeout)
	defer cancel()
	streams, err := conn.XRead(ctx, &goredis.XReadArgs{Streams: []string{key, cursor}, Count: batchSize, Block: idleReply}).Result()
	if errors.Is(err, goredis.Nil) {
		return nil, nil
	}
	if err != nil || len(streams) == 0 {
		return nil, err
	}
	return streams[0].Messages, nil
}
