package gateway

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mandat/mandat/internal/gateway/httpguard"
	"github.com/mandat/mandat/internal/gateway/relay"
	"github.com/mandat/mandat/internal/sys/watch"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/intake"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/revocation/redis"
	"github.com/mandat/mandat/verify"
	"github.com/mandat/mandat/verify/metrics"
)

// maxSurveys bounds the MCP servers that are started at once, to compare them with their tools files.
const maxSurveys = 4

// shared is what the servers of a process have in common, so that their number
// multiplies no bound on memory.
type shared struct {
	check      verify.Config
	authority  atomic.Pointer[http.Transport]
	redis      *redis.Client  // nil without one
	replays    *sharedReplays // nil unless they are in Redis
	relay      *relay.Relay
	rooms      sync.Map // the longest body to an *intake.Pool
	publicRoom *intake.Pool
	surveys    chan struct{} // holds a place for each that runs
}

func newShared(ctx context.Context, config Config) (*shared, error) {
	s := &shared{check: config.Check, surveys: make(chan struct{}, maxSurveys), publicRoom: intake.NewPool(httpguard.PublicRoomBytes, intake.Patience)}
	// Used proofs outlast a verifier, whose successor would refuse those of the last second.
	s.check.Transport, s.check.Replays = s, dpop.NewMemory(time.Now())
	if config.Metrics != "" {
		s.check.Observe = metrics.Observe
	}
	if err := s.followCA(ctx, config.CA); err != nil {
		return nil, fmt.Errorf("--ca: %w", err)
	}
	if config.Redis != "" {
		if err := s.openRedis(ctx, config); err != nil {
			return nil, err
		}
	}
	s.relay = relay.New(s.check.Logger)
	return s, nil
}

func (s *shared) openRedis(ctx context.Context, config Config) (err error) {
	if s.redis, err = redis.Open(ctx, config.Redis); err != nil {
		return err
	}
	if s.check.Stream = s.redis; !config.ShareReplays {
		return nil
	}
	if err := s.redis.CheckReplays(ctx); err != nil {
		_ = s.redis.Close() // the first error says more
		return fmt.Errorf("--share-replays: %w", err)
	}
	s.replays = &sharedReplays{store: s.redis, log: s.check.Logger}
	s.check.Replays = s.replays
	s.replays.probe(ctx)
	go func() {
		for client.Sleep(ctx, time.Second) {
			s.replays.probe(ctx)
		}
	}()
	return nil
}

func (s *shared) followCA(ctx context.Context, ca string) error {
	files, read := watch.Note(ca), func() (*http.Transport, error) { return client.Trusting(ca) }
	first, err := read()
	if s.authority.Store(first); err == nil && ca != "" {
		watch.Follow(ctx, files, &watch.Log{Logger: s.check.Logger, What: "--ca for the authority"}, read, func(next *http.Transport) {
			s.authority.Swap(next).CloseIdleConnections()
		})
	}
	return err
}

// RoundTrip carries every verifier's requests to its authority.
func (s *shared) RoundTrip(r *http.Request) (*http.Response, error) {
	return s.authority.Load().RoundTrip(r)
}

// room returns where long bodies are held. One room serves every limit up to the default's.
func (s *shared) room(maxBody int64) *intake.Pool {
	maxBody = max(maxBody, mcpwire.MaxMessage)
	room, _ := s.rooms.LoadOrStore(maxBody, intake.NewRoom(maxBody))
	return room.(*intake.Pool)
}

func (s *shared) close() {
	s.relay.Close()
	if s.redis != nil {
		_ = s.redis.Close() // nothing is written any more
	}
}
