package dpop

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func use(m *Memory, id, second int) (bool, error) {
	return m.Use(context.Background(), [16]byte{byte(id), byte(id >> 8), byte(id >> 16)}, now.Add(time.Duration(second)*time.Second))
}

func TestMemory(t *testing.T) {
	m := NewMemory(now.Add(900 * time.Millisecond))
	for _, step := range []struct {
		what       string
		id, second int
		fresh      bool
	}{
		{"issued before the process began", 1, -1, false},
		{"issued in its first second", 1, 0, true},
		{"replayed", 1, 0, false},
		{"signed again with a later date", 1, 100, false},
		{"from a clock a window ahead", 2, 120, true},
		{"from a clock a window behind", 3, 0, true},
		{"an hour later", 4, 3600, true},
		{"replayed after the clock stepped back", 2, 120, false},
		{"new after the clock stepped back", 5, 121, true},
		{"replayed when the clock is there again", 4, 3600, false},
	} {
		if got := must(use(m, step.id, step.second)); got != step.fresh {
			t.Errorf("%s: fresh is %v", step.what, got)
		}
	}
}

func TestFullMemoryRefusesAndRecovers(t *testing.T) {
	m := NewMemory(now)
	m.limit = 3
	for id := range m.limit {
		must(use(m, id, 0))
	}
	if fresh, err := use(m, 9, 1); fresh || !errors.Is(err, ErrFull) {
		t.Errorf("when full: %v, %v", fresh, err)
	}
	if fresh, err := use(m, 9, 121); !fresh || err != nil {
		t.Errorf("after the ids expired: %v, %v", fresh, err)
	}
}

func TestEachProofIsFreshExactlyOnceInBoundedMemory(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	m := NewMemory(now.Add(-Window))
	m.limit = 2000 // of 20,000 ids, ten a second
	var issued []int
	for id := range 20_000 {
		issued = append(issued, id/10-60+random.IntN(121))
		if !must(use(m, id, issued[id])) {
			t.Fatalf("proof %d was refused at first use", id)
		}
		if old := random.IntN(id + 1); must(use(m, old, issued[old])) {
			t.Fatalf("proof %d was fresh again after proof %d", old, id)
		}
	}
}

func TestConcurrentUsesHaveOneWinner(t *testing.T) {
	m := NewMemory(now)
	var wins atomic.Int64
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for id := range 1000 {
				if must(use(m, id, id%100)) {
					wins.Add(1)
				}
			}
		})
	}
	group.Wait()
	if wins.Load() != 1000 {
		t.Errorf("1000 proofs were fresh %d times", wins.Load())
	}
}
