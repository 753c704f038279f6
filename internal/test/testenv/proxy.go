package testenv

import (
	"context"
	"net"
	"sync"
	"testing"
)

// A Link is a TCP proxy that stands for a network which can fail.
type Link struct {
	Addr string // host:port

	mu      sync.Mutex
	target  string
	up      context.Context // ends with a cut, and takes its connections along
	cut     context.CancelFunc
	flowing chan struct{} // closed except during silence
}

// Proxy forwards connections to the host:port target until the test ends.
func Proxy(t testing.TB, target string) *Link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := &Link{Addr: listener.Addr().String(), target: target, flowing: make(chan struct{})}
	l.Heal()
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { l.serve(client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		l.Cut()
		running.Wait()
	})
	return l
}

// Cut closes every connection, and each new one until Heal.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut()
}

// Redirect sends new connections to another host:port, as a failover does.
func (l *Link) Redirect(target string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.target = target
}

// Silence holds back all bytes until Heal, and closes nothing.
func (l *Link) Silence() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isFlowing() {
		l.flowing = make(chan struct{})
	}
}

// Heal ends a cut or a silence. Bytes that were held back arrive late.
func (l *Link) Heal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.up == nil || l.up.Err() != nil {
		l.up, l.cut = context.WithCancel(context.Background())
	}
	if !l.isFlowing() {
		close(l.flowing)
	}
}

func (l *Link) isFlowing() bool {
	select {
	case <-l.flowing:
		return true
	default:
		return false
	}
}

func (l *Link) serve(client net.Conn) {
	defer client.Close()
	l.mu.Lock()
	ctx, hangUp := context.WithCancel(l.up)
	target := l.target
	l.mu.Unlock()
	defer hangUp()

	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	forward := func(to, from net.Conn) {
		defer hangUp()
		buf := make([]byte, 32<<10)
		for {
			n, readErr := from.Read(buf)
			if !l.passes(ctx) {
				return
			}
			if _, err := to.Write(buf[:n]); err != nil || readErr != nil {
				return
			}
		}
	}
	go forward(server, client)
	go forward(client, server)
	<-ctx.Done()
}

// passes waits out a silence, and reports whether the connection is still up.
func (l *Link) passes(ctx context.Context) bool {
	l.mu.Lock()
	flowing := l.flowing
	l.mu.Unlock()
	select {
	case <-flowing:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
