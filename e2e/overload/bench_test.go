//go:build linux

package overload

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/sdk"
)

// BenchmarkNeighbour times one lead's supervised calls at the host: alone, and
// while another lead keeps 1,000 in flight under one budget.
func BenchmarkNeighbour(b *testing.B) {
	b.Run("sqlite", func(b *testing.B) { neighbour(b, newSite(b)) })
	b.Run("postgres", func(b *testing.B) {
		secret := b.TempDir() + "/secret"
		must(b, os.WriteFile(secret, []byte(strings.Repeat("s", 32)), 0o600))
		neighbour(b, newSite(b, "--postgres", testenv.Postgres(b).NewDatabase(b), "--secret-file", secret))
	})
}

func neighbour(b *testing.B, s *site) {
	median := func() float64 {
		times := make([]time.Duration, b.N)
		for i := range times {
			time.Sleep(10 * time.Millisecond)
			began := time.Now()
			_, err := s.supervised.Check(b.Context(), sdk.Call{Tool: "look"})
			must(b, err)
			times[i] = time.Since(began)
		}
		slices.Sort(times)
		return times[len(times)/2].Seconds() * 1000
	}
	idle := median()

	greedy := s.as(b, s.Lead("greedy", budgeted))
	asker := s.Client.As(greedy.key)
	request := client.Request{Path: api.EvaluationPath, ContentType: asJSON, Body: question(b, greedy, "{}"), AccessToken: greedy.token}
	ctx, stop := context.WithCancel(b.Context())
	var flood sync.WaitGroup
	defer flood.Wait()
	defer stop()
	var answered atomic.Int64
	for range 1000 {
		flood.Go(func() {
			for ctx.Err() == nil {
				if asker.Do(ctx, request, nil) == nil {
					answered.Add(1)
				}
			}
		})
	}
	testenv.Eventually(b, "the flood to be under way", func() bool { return answered.Load() > 500 })
	began, before := time.Now(), answered.Load()
	loaded := median()
	b.ReportMetric(float64(answered.Load()-before)/time.Since(began).Seconds(), "flood-calls/s")
	b.ReportMetric(idle, "idle-ms")
	b.ReportMetric(loaded, "flooded-ms")
	b.ReportMetric(loaded/idle, "flooded/idle")
	b.ReportMetric(0, "ns/op")
}
