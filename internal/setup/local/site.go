package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"

	"github.com/mandat/mandat/internal/server/datadir"
	"github.com/mandat/mandat/internal/sys/daemon"
	"github.com/mandat/mandat/internal/wire/client"
)

// ErrDown says that the authority which init started has ended, and has not come back.
var ErrDown = errors.New("the authority is not running")

// A Site is a credential's issuer, and the data folder in which init may have started it.
type Site struct{ Data, Issuer string }

// Authority returns the issuer's, if init started it.
func (s Site) Authority() (a Authority, found bool) {
	a, found = find(s.Data)
	return a, found && a.issuer == s.Issuer
}

// isDown reports that whatever has the port is not init's authority, which claims
// its folder only while it listens. The first release, and one on Postgres, make no claim.
func (s Site) isDown() bool {
	if !daemon.IsUnlocked(filepath.Join(s.Data, datadir.ClaimFile)) {
		return false
	}
	_, found := s.Authority()
	return found
}

// Dial sends nothing to a program that has taken the authority's port, and so believes no yes of its.
func (s Site) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if "http://"+address == s.Issuer && s.isDown() {
		return nil, &net.OpError{Op: "dial", Net: network, Err: ErrDown}
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// Revive starts the authority again, if init started it and it has ended.
func (s Site) Revive(ctx context.Context) error {
	a, found := s.Authority()
	if !found {
		return nil
	}
	_, err := a.Revive(ctx, daemon.Pause)
	if err == nil || errors.Is(err, daemon.ErrTaken) && !s.isDown() { // as by one that the first release started
		return nil
	}
	return fmt.Errorf("%w: %w", ErrDown, err)
}

// ReviveFor has a client revive the authority when it misses it, so a call that is answered pays nothing for that.
func (s Site) ReviveFor(c *client.Client) {
	c.Transport.(*http.Transport).DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if conn, err := s.Dial(ctx, network, address); err == nil {
			return conn, nil
		}
		failure := s.Revive(ctx)
		conn, err := s.Dial(ctx, network, address)
		if err != nil {
			return nil, cmp.Or(failure, err)
		}
		return conn, nil
	}
}
