package intake

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestTheLobbyCutsOffTheOldestOfTheSizeThatTakesMost(t *testing.T) {
	l := &lobby{free: 100}
	var cut []string
	enter := func(name string, weight int64) *guest {
		g := &guest{cutOff: func() { cut = append(cut, name) }}
		l.enter(g, weight)
		return g
	}
	honest, gone := enter("honest", 5), enter("gone", 40)
	l.leave(gone)
	l.grow(gone, 1000)
	first := enter("first", 5)
	l.grow(first, 35)
	for _, name := range []string{"second", "third", "fourth"} {
		enter(name, 40)
	}
	if !slices.Equal(cut, []string{"first", "second"}) || !l.leave(first) || l.leave(honest) || l.free != 20 {
		t.Errorf("it cut off %q, and has %d free", cut, l.free)
	}
}

func TestABurstMayOverdrawTheLobbyForAMoment(t *testing.T) {
	l := &lobby{free: 100, overdraft: 100, aside: 50}
	guests := make([]*guest, 7)
	enter := func(i int) {
		guests[i] = &guest{cutOff: func() {}}
		l.enter(guests[i], 50)
	}
	for i := range 4 {
		enter(i)
	}
	comeBack, fits := l.stepAside(guests[0])
	if _, both := l.stepAside(guests[1]); !fits || both {
		t.Fatal("the room aside must hold exactly one")
	}
	if enter(4); guests[1].wasCut {
		t.Error("a guest was cut off within its grace")
	}
	if enter(5); !guests[1].wasCut || guests[2].wasCut {
		t.Error("past the overdraft, the oldest must go, and only it")
	}
	guests[2].entered, guests[3].entered = time.Time{}, time.Time{}
	if comeBack(); !guests[2].wasCut || !guests[3].wasCut || guests[0].wasCut || l.aside != 50 {
		t.Error("after their grace, guests must give back the overdraft")
	}
}

// serve runs a handler behind a lobby of some size, also with TLS and HTTP/2.
func serve(t *testing.T, size int64, secure bool, handler http.HandlerFunc) *httptest.Server {
	s := httptest.NewUnstartedServer(handler)
	s.Listener = protect(s.Config, s.Listener, size)
	if s.EnableHTTP2 = secure; secure {
		s.StartTLS()
	} else {
		s.Start()
	}
	t.Cleanup(s.Close)
	return s
}

func send(t *testing.T, s *httptest.Server, text string) (conn net.Conn) {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	if s.TLS != nil {
		conn = tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	_, _ = io.WriteString(conn, text) // the server may hang up first
	return conn
}

// status is 0 if the server hung up.
func status(t *testing.T, conn net.Conn) int {
	t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the server kept silent")
	} else if err != nil {
		return 0
	}
	return resp.StatusCode
}

func TestOnlyTheIdentifiedLeaveTheLobby(t *testing.T) {
	const get = "GET / HTTP/1.1\r\nHost: a\r\n"
	entered, finish := make(chan struct{}), make(chan struct{})
	s := serve(t, 4<<20, false, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Known") != "" {
			Identified(r.Context())
		}
		entered <- struct{}{}
		select {
		case <-finish:
		case <-r.Context().Done():
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	enter := func(header string) net.Conn {
		conn := send(t, s, get+header+"\r\n")
		<-entered
		return conn
	}
	padding := "Padding: " + strings.Repeat("x", usualHeaderBytes) + "\r\n"
	known, stranger, padded := enter("Known: yes\r\n"), enter(""), enter("Known: yes\r\n"+padding)
	for range 150 {
		enter("")
		enter(padding)
	}
	if got := []int{status(t, stranger), status(t, padded)}; got[0] != 503 || got[1] != 503 {
		t.Errorf("a stranger and a padded request got %v", got)
	}
	if close(finish); status(t, known) != http.StatusOK {
		t.Error("an identified request was cut off")
	}
}

func TestConnectionsWithoutARequestAreBounded(t *testing.T) {
	for _, secure := range []bool{false, true} {
		s := serve(t, 1<<20, secure, func(http.ResponseWriter, *http.Request) {})
		if got := status(t, send(t, s, "GET / HTTP/1.1\r\nPadding: "+strings.Repeat("x", 64<<10))); got == http.StatusOK {
			t.Errorf("an endless header got %d", got)
		}
	}
	s := serve(t, 1<<20, false, func(http.ResponseWriter, *http.Request) {})
	oldest := send(t, s, "")
	for range 200 {
		send(t, s, "")
	}
	if got := []int{status(t, oldest), status(t, send(t, s, "GET / HTTP/1.1\r\nHost: a\r\n\r\n"))}; got[0] != 0 || got[1] != http.StatusOK {
		t.Errorf("the oldest silent connection and a new request got %v", got)
	}
}

func TestARefusalNeedsNoBody(t *testing.T) {
	s := serve(t, lobbyBytes, false, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	const post = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n%s\r\n"
	if got := status(t, send(t, s, fmt.Sprintf(post, 1000, ""))); got != http.StatusForbidden {
		t.Errorf("a stalled body got %d", got)
	}
	conn := send(t, s, fmt.Sprintf(post, 32<<20, "Connection: close\r\n"))
	if _, err := conn.Write(make([]byte, 32<<20)); err != nil || status(t, conn) != http.StatusForbidden {
		t.Errorf("a client that sends all before it reads: %v", err)
	}
}

func TestWaitingBodiesDoNotBlockTheirHTTP2Connection(t *testing.T) {
	const size = 2 << 20
	room := NewPool(size, time.Minute)
	s := serve(t, lobbyBytes, true, func(w http.ResponseWriter, r *http.Request) {
		b := Hold(w, r, room, size)
		defer b.Release()
		if _, err := b.Bytes(); err != nil || r.ProtoMajor != 2 {
			t.Errorf("over %s: %v", r.Proto, err)
		}
	})
	post := func(size int) {
		if _, err := s.Client().Post(s.URL, "", bytes.NewReader(make([]byte, size))); err != nil {
			t.Error(err)
		}
	}
	post(0) // opens the connection that the others share
	var posts sync.WaitGroup
	for range 24 {
		posts.Go(func() { post(size) })
	}
	posts.Wait()
}
