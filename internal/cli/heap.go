package cli

import (
	"context"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/mandat/mandat/internal/wire/client"
)

const heapFloor = 32 << 20

// keepHeapFloor holds memory that is never used, until ctx ends. An authority's own heap is so
// small that the collector would else run every few hundred requests. It lets go while the
// heap is large, since the floor would add twice its size to a flood's peak.
func keepHeapFloor(ctx context.Context) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for floor := make([]byte, heapFloor); client.Sleep(ctx, 250*time.Millisecond); {
		metrics.Read(live)
		if size := live[0].Value.Uint64(); size > 2*heapFloor {
			floor = nil
		} else if size < heapFloor/2 && floor == nil {
			floor = make([]byte, heapFloor)
		}
		runtime.KeepAlive(floor)
	}
}
