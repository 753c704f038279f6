package report

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
)

func TestWindowsCountEveryKeyOnceAndWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var keys []string
		want, got, sizes := map[string]int{}, map[string]int{}, map[string]int{}
		for range random.IntN(100) {
			key := fmt.Sprint(random.IntN(30))
			keys, want[key], sizes[key] = append(keys, key), want[key]+1, random.IntN(windowBytes*3/2)>>random.IntN(5)
		}
		for after, limit := "", 1+random.IntN(8); ; {
			w := window[int]{after: after, limit: limit}
			for _, key := range keys {
				if n := w.add(key, 0, sizes[key]); n != nil {
					*n++
				}
				if len(w.slots) > limit || (len(w.slots) > 1 && w.bytes > windowBytes) {
					t.Fatalf("it holds %d items of %d bytes", len(w.slots), w.bytes)
				}
			}
			page := w.page()
			for i, n := range page.Items {
				got[w.slots[i].key] += n
			}
			if page.Count != len(keys) {
				t.Fatalf("the count is %d of %d", page.Count, len(keys))
			}
			if after = page.Next; after == "" {
				break
			}
		}
		if !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}
