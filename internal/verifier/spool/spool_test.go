package spool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/event"
)

var quiet = slog.New(slog.DiscardHandler)

// receiver stores each batch once, as the authority does.
type receiver struct {
	mu      sync.Mutex
	batches map[string]bool
	records []string
	after   error // what the sender hears once a batch is stored
}

func (r *receiver) send(_ context.Context, b event.Batch) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(b.Decisions) > event.MaxBatch {
		return ErrRefused
	}
	if r.batches == nil {
		r.batches = map[string]bool{}
	}
	if !r.batches[b.ID] {
		r.batches[b.ID] = true
		for _, record := range b.Decisions {
			r.records = append(r.records, string(record))
		}
	}
	return r.after
}

func (r *receiver) want(t *testing.T, records ...string) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := slices.Sorted(slices.Values(r.records)); !slices.Equal(got, slices.Sorted(slices.Values(records))) {
		t.Fatalf("got %d records, want %d: %.200q", len(got), len(records), got)
	}
}

func open(t *testing.T, config Config) *Spool {
	t.Helper()
	if config.MaxBytes == 0 {
		config.MaxBytes = 1 << 20
	}
	s, err := Open(config)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestALaterProcessShipsWhatWasLeft(t *testing.T) {
	dir, r := t.TempDir(), &receiver{}
	first, second := open(t, Config{Dir: dir}), open(t, Config{Dir: dir})
	must(t, first.Append([]byte("1"), 0))
	must(t, second.Ship(t.Context(), r.send, quiet))
	r.want(t) // its writer lives

	must(t, first.Append([]byte("2"), 0))
	must(t, first.active.Close()) // as the system does at a kill
	r.after = errors.New("the reply was lost")
	if second.Ship(t.Context(), r.send, quiet) == nil {
		t.Fatal("a lost reply passed for success")
	}
	r.after = nil
	must(t, second.Ship(t.Context(), r.send, quiet))
	r.want(t, "1", "2")
	if second.Backlog() != 0 {
		t.Errorf("%d bytes are left", second.Backlog())
	}
}

func TestEveryTornTailKeepsTheWholeRecords(t *testing.T) {
	data := appendLine(appendLine(nil, []byte(`"one"`)), []byte(`"two"`))
	for cut := range len(data) + 1 {
		if records, damaged := parse(data[:cut]); len(records) != bytes.Count(data[:cut], []byte("\n")) || damaged != 0 {
			t.Errorf("cut at %d: %q, %d damaged", cut, records, damaged)
		}
	}
	data[prefixBytes+1] ^= 1
	if records, damaged := parse(data); len(records) != 1 || string(records[0]) != `"two"` || damaged != 1 {
		t.Errorf("after a flipped bit: %q, %d damaged", records, damaged)
	}
}

func TestTheFormatIsFrozen(t *testing.T) {
	if got := string(appendLine(nil, []byte("123456789"))); got != "cbf43926 123456789\n" {
		t.Errorf("got %q", got)
	}
}

func TestAFullSpoolRefusesUntilItIsShipped(t *testing.T) {
	dir, r, record := t.TempDir(), &receiver{}, bytes.Repeat([]byte("1"), 90)
	s := open(t, Config{Dir: dir, MaxBytes: 250})
	must(t, s.Append(record, 100))
	if err := s.Append(record, 100); !errors.Is(err, ErrFull) {
		t.Fatalf("into the spare room: %v", err)
	}
	must(t, s.Append(record, 0))
	for _, sharing := range []*Spool{s, open(t, Config{Dir: dir, MaxBytes: 250})} {
		if err := sharing.Append(record, 0); !errors.Is(err, ErrFull) {
			t.Fatalf("past the limit: %v", err)
		}
	}
	s.rotate()
	must(t, s.Ship(t.Context(), r.send, quiet))
	must(t, s.Append(record, 0))
}

func TestARefusedBatchIsSetAsideAndBlocksNothing(t *testing.T) {
	dir, r := t.TempDir(), &receiver{}
	s := open(t, Config{Dir: dir})
	for _, record := range []string{"bad", "good"} {
		must(t, s.Append([]byte(record), 0))
		s.rotate()
	}
	must(t, s.Ship(t.Context(), func(ctx context.Context, b event.Batch) error {
		if string(b.Decisions[0]) == "bad" {
			return ErrRefused
		}
		return r.send(ctx, b)
	}, quiet))
	r.want(t, "good")
	if aside, _ := filepath.Glob(filepath.Join(dir, "*"+refusedSuffix)); len(aside) != 1 {
		t.Errorf("set aside: %q", aside)
	}
}

func TestOnlyAbandonedEmptyFilesAreRemoved(t *testing.T) {
	dir, old := t.TempDir(), time.Now().Add(-2*abandoned)
	idle, dead, starting := open(t, Config{Dir: dir}), open(t, Config{Dir: dir}), open(t, Config{Dir: dir})
	must(t, errors.Join(dead.active.Close(), starting.active.Close(),
		os.Chtimes(idle.active.Name(), old, old), os.Chtimes(dead.active.Name(), old, old)))
	must(t, idle.Ship(t.Context(), new(receiver).send, quiet))
	for s, kept := range map[*Spool]bool{idle: true, dead: false, starting: true} {
		if _, err := os.Stat(s.active.Name()); (err == nil) != kept {
			t.Errorf("kept should be %v: %v", kept, err)
		}
	}
}

func TestProcessesShareAFolder(t *testing.T) {
	dir, r := t.TempDir(), &receiver{}
	ctx, stop := context.WithCancel(t.Context())
	var shipping, writing sync.WaitGroup
	var want []string
	for process, each := range []int{1000, 1000, 40} {
		s := open(t, Config{Dir: dir, Sync: each < 100})
		shipping.Go(func() { s.Run(ctx, r.send, quiet) })
		for writer := range 3 {
			start := len(want)
			for i := range each {
				want = append(want, fmt.Sprint(process, writer, i))
			}
			records := want[start:]
			writing.Go(func() {
				for _, record := range records {
					if err := s.Append([]byte(record), 0); err != nil {
						t.Error(err)
					}
				}
			})
		}
	}
	writing.Wait()
	testenv.Eventually(t, "all to be shipped", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return len(r.records) >= len(want)
	})
	stop()
	shipping.Wait()
	r.want(t, want...)
}
