// Package redis carries the stop from the authority to verifiers, and lets the
// replicas of a tool server share the ids of used proofs.
//
// For the stop, Redis is trusted only to be quick. Entries are signed, and the
// lease delivers whatever Redis loses or withholds. For replay ids it is
// trusted not to lie, but not to remember: see [Client.Use].
//
// It needs Redis 6 or newer, alone or behind Sentinel; Redis Cluster is not
// supported. Every key starts with "mandat:". Importing the package turns off
// go-redis's process-wide log, which a program can set again.
package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

// timeout bounds one operation, with its dialling and its retry.
const timeout = 2 * time.Second

const noEviction = "noeviction"

var errEvicts = errors.New("set it to " + noEviction)

// go-redis would print every failed dial, which this package returns as an error.
func init() { logging.Disable() }

// A Client is a connection to Redis that heals itself. It is safe for
// concurrent use.
type Client struct {
	target   target
	pool     *goredis.Client
	lifetime context.Context
	end      context.CancelFunc
	watching sync.WaitGroup
}

// Open connects to the Redis at url:
//
//	redis://[[USER]:PASSWORD@]HOST[:PORT][/DB][?OPTION=VALUE&…]
//
// With rediss:// it uses TLS; the option ca names a PEM file of trusted roots,
// and cert and key a client certificate. With the option master_name, HOST and
// each addr option are Sentinels, which sentinel_username and
// sentinel_password log in to.
//
// A Redis that is down is not an error. One that answers, but refuses the
// login, has an untrusted certificate or may evict stops, is. On an empty Redis
// Open takes up to a second, after which new proofs are fresh. ctx covers only
// the call. To share replay ids too, call [Client.CheckReplays] next.
func Open(ctx context.Context, url string) (*Client, error) {
	target, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("invalid Redis URL: %w", err)
	}
	c := &Client{target: target, pool: target.connect()}
	c.lifetime, c.end = context.WithCancel(context.WithoutCancel(ctx))

	policy, err := c.evictionPolicy(ctx)
	// A volatile policy takes only keys that expire, and a stream does not.
	if policy != noEviction && !strings.HasPrefix(policy, "volatile-") {
		err = fmt.Errorf("its maxmemory-policy is %.40q, so it may evict stops; %w", policy, errEvicts)
	}
	if err == nil {
		err = c.awaitFreshSecond(ctx)
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	if ctx.Err() != nil || isMisconfigured(err) {
		_ = c.Close()
		return nil, c.target.explain(err)
	}
	c.watching.Go(c.watchForLoss)
	return c, nil
}

// isMisconfigured tells a fault that needs a person from one that may pass.
func isMisconfigured(err error) bool {
	return errors.Is(err, errEvicts) ||
		goredis.IsAuthError(err) || goredis.IsPermissionError(err) ||
		goredis.HasErrorPrefix(err, "DB index") || goredis.HasErrorPrefix(err, "unknown command") ||
		errors.As(err, new(*tls.CertificateVerificationError))
}

// evictionPolicy returns noEviction unless Redis names another.
func (c *Client) evictionPolicy(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// Hosted services often disable CONFIG GET, but not INFO.
	info, err := c.pool.Info(ctx, "memory").Result()
	for line := range strings.Lines(info) {
		if policy, ok := strings.CutPrefix(strings.TrimSpace(line), "maxmemory_policy:"); ok {
			return policy, nil
		}
	}
	return noEviction, err
}

// Close ends every connection and every [Client.Follow]. It may be called again.
func (c *Client) Close() error {
	c.end()
	err := c.pool.Close()
	c.watching.Wait()
	if errors.Is(err, goredis.ErrClosed) {
		return nil
	}
	return c.target.explain(err)
}
