package main

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/mandat/mandat/internal/wire/client"
)

func clock(id int32) time.Duration {
	var t unix.Timespec
	ok(unix.ClockGettime(id, &t))
	return time.Duration(t.Nano())
}

// processCPU counts all threads, in the kernel too, and so the garbage collector.
func processCPU() time.Duration { return clock(unix.CLOCK_PROCESS_CPUTIME_ID) }

// tally is the CPU time that some operations took.
type tally struct {
	cpu   time.Duration
	count int
}

func (t *tally) add(cpu time.Duration, count int) { t.cpu, t.count = t.cpu+cpu, t.count+count }

func (t *tally) each() time.Duration { return t.cpu / time.Duration(t.count) }

// yardstick measures V.
type yardstick struct{ tally }

var (
	yardstickKey       = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	yardstickMessage   = make([]byte, 256)
	yardstickSignature = ed25519.Sign(yardstickKey, yardstickMessage)
)

// sample reads its own thread's clock, so that other work does not inflate V.
func (y *yardstick) sample(count int) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	public := yardstickKey.Public().(ed25519.PublicKey)
	began := clock(unix.CLOCK_THREAD_CPUTIME_ID)
	for range count {
		if !ed25519.Verify(public, yardstickMessage, yardstickSignature) {
			ok(errors.New("the yardstick's signature is bad"))
		}
	}
	y.add(clock(unix.CLOCK_THREAD_CPUTIME_ID)-began, count)
}

// during samples V all through work.
func (y *yardstick) during(work func()) {
	var done atomic.Bool
	var sampling sync.WaitGroup
	sampling.Go(func() {
		for y.sample(25); !done.Load(); y.sample(25) {
			time.Sleep(50 * time.Millisecond)
		}
	})
	defer sampling.Wait()
	defer done.Store(true)
	work()
}

// in returns a time in units of V.
func (y *yardstick) in(cpu time.Duration) float64 { return ratio(cpu, y.each()) }

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// percentile uses the nearest rank.
func percentile(samples []time.Duration, p float64) time.Duration {
	sorted := slices.Sorted(slices.Values(samples))
	return sorted[int(math.Ceil(p/100*float64(len(sorted))))-1]
}

// parallel calls work for 0 to count-1, from some clients at once.
func parallel(clients, count int, work func(i int)) {
	var next atomic.Int64
	var group errgroup.Group
	for range clients {
		group.Go(func() (err error) {
			defer catch(&err)
			for i := int(next.Add(1)); i <= count; i = int(next.Add(1)) {
				work(i - 1)
			}
			return nil
		})
	}
	ok(group.Wait())
}

func (r *run) await(what string, done func() bool) {
	for deadline := time.Now().Add(10 * time.Minute); !done(); {
		if !client.Sleep(r.ctx, 100*time.Millisecond) || time.Now().After(deadline) {
			ok(fmt.Errorf("gave up waiting until %s", what))
		}
	}
}

// liveHeap returns the bytes in use after a collection.
func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc) //nolint:gosec // far below the limit
}
