package intake

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

func TestBodies(t *testing.T) {
	const limit = 4 * Short
	for _, c := range []struct {
		size, claimed int
		held          int64
		err           error
	}{
		{0, 0, 0, nil}, {Short, Short, 0, nil}, {Short, -1, 0, nil},
		{Short + 1, Short + 1, Short + 1, nil}, {limit, limit, limit, nil}, {2 * Short, -1, 2 * Short, nil},
		{0, limit + 1, 0, ErrTooLarge}, {limit + 1, -1, 0, ErrTooLarge},
	} {
		room, text := NewPool(limit, Patience), strings.Repeat("x", c.size)
		r := httptest.NewRequest(http.MethodPost, "/", iotest.HalfReader(strings.NewReader(text)))
		r.ContentLength = int64(c.claimed)
		b := Hold(nil, r, room, limit)
		whole, err := b.After([]byte("head"))
		again, againErr := io.ReadAll(r.Body)
		if !errors.Is(err, c.err) || !errors.Is(againErr, c.err) || (err == nil && (string(whole) != "head"+text || string(again) != text)) {
			t.Errorf("%+v: got %d and %d bytes: %v", c, len(whole), len(again), err)
		}
		held := limit - room.free
		if b.Release(); held != c.held || room.free != limit {
			t.Errorf("%+v: it held %d, and then %d", c, held, limit-room.free)
		}
	}
}

func TestCopiesTakeRoomUntilTheyAreDropped(t *testing.T) {
	for size, want := range map[int64]int64{1 << 20: 4 << 20, 16 << 20: 32 << 20} {
		room := NewRoom(16 << 20)
		b := Hold(nil, httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(make([]byte, size))), room, 16<<20)
		b.Copies = 4
		_, err := b.Bytes()
		held := room.held[""]
		if b.Keep(size); err != nil || held != want || room.held[""] != size {
			t.Errorf("%d bytes held %d, and then %d: %v", size, held, room.held[""], err)
		}
	}
}

func TestALongBodyIsOneCopy(t *testing.T) {
	data := make([]byte, 8<<20)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	b := Hold(nil, httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(data)), NewRoom(8<<20), 8<<20)
	whole, err := b.After([]byte("{"))
	whole = append(whole, '}')
	bare, _ := b.Bytes()
	runtime.ReadMemStats(&after)
	if took := after.TotalAlloc - before.TotalAlloc; err != nil || &whole[1] != &bare[0] || took > 9<<20 {
		t.Errorf("it took %d bytes: %v", took, err)
	}
}

func TestNobodySeesABodyThatFailsItsCheck(t *testing.T) {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("forged"))
	b := Hold(nil, r, NewRoom(10), 10)
	b.Check = func([]byte) error { return io.ErrNoProgress }
	for range 2 {
		if got, err := io.ReadAll(r.Body); len(got) > 0 || !errors.Is(err, io.ErrNoProgress) {
			t.Errorf("got %q: %v", got, err)
		}
	}
}

// line is a request's connection, which a deadline ends.
type line struct {
	http.ResponseWriter
	*io.PipeReader
}

func (l line) SetReadDeadline(time.Time) error { return l.CloseWithError(io.ErrClosedPipe) }

// upload claims a length, and sends a first part of it and then a byte a second.
func upload(t *testing.T, room *Pool, owner string, length, first int) <-chan error {
	in, out := io.Pipe()
	t.Cleanup(func() { _ = out.CloseWithError(io.ErrUnexpectedEOF) })
	go func() {
		defer out.Close()
		_, err := out.Write(make([]byte, first))
		for sent := first; err == nil && sent < length; sent++ {
			select {
			case <-time.After(time.Second):
				_, err = out.Write([]byte{0})
			case <-t.Context().Done():
				return
			}
		}
	}()
	r, result := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", in), make(chan error, 1)
	r.ContentLength = int64(length)
	go func() {
		b := Hold(line{httptest.NewRecorder(), in}, r, room, 1<<20)
		defer b.Release()
		b.Owner = owner
		_, err := b.Bytes()
		result <- err
	}()
	synctest.Wait()
	return result
}

func TestASlowBodyKeepsItsRoomOnlyWhileNobodyNeedsIt(t *testing.T) {
	const size = 1 << 20
	synctest.Test(t, func(t *testing.T) {
		room := NewPool(size, Patience)
		if upload(t, room, "claims", size, 0); room.free != size {
			t.Error("a mere claim took room")
		}
		if err := <-upload(t, room, "slow", size, size-60); err != nil {
			t.Errorf("a slow line, alone: %v", err)
		}
		trickle := upload(t, room, "trickles", size, size-60)
		if err := <-upload(t, room, "honest", size, size); err != nil || !errors.Is(<-trickle, ErrSlow) {
			t.Errorf("behind a trickle: %v", err)
		}
	})
	synctest.Test(t, func(t *testing.T) {
		room := NewPool(2*size, Patience)
		slow := upload(t, room, "slow", size/2, size/2-3)
		if err := room.Take(t.Context(), "greedy", size); err != nil {
			t.Fatal(err)
		}
		if greedy := upload(t, room, "greedy", size, size); <-slow != nil || !errors.Is(<-greedy, ErrBusy) {
			t.Error("an owner that holds more took a slow one's room")
		}
	})
}
