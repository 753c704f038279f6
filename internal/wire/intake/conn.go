package intake

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// lingerTime is how long a refused client may go on sending.
const lingerTime = 5 * time.Second

// peer is a connection as the lobby's guest.
type peer struct {
	guest
	lobby *lobby
	// Its last request was cut off, or had a body that was not read to its end.
	spent, unread atomic.Bool
}

func newPeer(l *lobby, conn net.Conn) *peer {
	p := &peer{lobby: l}
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if counted, ok := conn.(*metered); ok {
		counted.peer, conn = p, counted.TCPConn
	}
	p.cutOff = hangUp(conn)
	return p
}

// hangUp does not wait, as Close would, for the connection's reader to notice.
func hangUp(conn net.Conn) func() { return func() { go conn.Close() } }

// follow reports whether the connection is still the server's.
func (p *peer) follow(state http.ConnState) bool {
	switch {
	case state != http.StateNew && state != http.StateIdle:
		p.lobby.leave(&p.guest)
		return state == http.StateActive
	case p.spent.Load():
		p.cutOff()
	default:
		p.unread.Store(false)
		p.lobby.enter(&p.guest, connectionBytes)
	}
	return true
}

// Meter lets [Protect] see how much of a header has arrived. Protect applies it
// itself, but cannot get beneath TLS: give [tls.NewListener] a metered listener.
func Meter(listener net.Listener) net.Listener { return metering{listener} }

type metering struct{ net.Listener }

func (m metering) Accept() (net.Conn, error) {
	conn, err := m.Listener.Accept()
	if tcp, ok := conn.(*net.TCPConn); ok {
		return &metered{TCPConn: tcp}, nil
	}
	return conn, err
}

type metered struct {
	*net.TCPConn
	peer *peer
	// unanswered is the size of the last read, unless something was written since.
	unanswered atomic.Int64
}

// Read weighs what the last one brought, now that it was not enough. So a header
// that comes whole, or the start of a TLS handshake, adds nothing.
func (c *metered) Read(data []byte) (int, error) {
	if p, last := c.peer, c.unanswered.Swap(0); p != nil && last > 0 && p.lobby.grow(&p.guest, unparsedFactor*last) {
		return 0, net.ErrClosed
	}
	n, err := c.TCPConn.Read(data)
	c.unanswered.Store(int64(n))
	return n, err
}

func (c *metered) Write(data []byte) (int, error) {
	c.unanswered.Store(0)
	return c.TCPConn.Write(data)
}

// Close first discards what a refused client is still sending. Many clients read
// only once they have sent all, and would get a reset in place of the refusal.
func (c *metered) Close() error {
	p := c.peer
	if p == nil || !p.unread.Swap(false) {
		return c.TCPConn.Close()
	}
	lingering := &guest{cutOff: hangUp(c.TCPConn)}
	p.lobby.enter(lingering, connectionBytes)
	go func() {
		defer c.TCPConn.Close()
		defer p.lobby.leave(lingering)
		if c.CloseWrite() == nil && c.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
			_, _ = io.Copy(io.Discard, c.TCPConn) // it is closed either way
		}
	}()
	return nil
}
