package cli

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/sys/watch"
	"github.com/mandat/mandat/internal/wire/intake"
)

// listenFlags are --listen, --tls-cert and --tls-key.
type listenFlags struct {
	address, cert, key string
	files              *watch.Files
	pair               atomic.Pointer[tls.Certificate]
}

func (f *listenFlags) addTo(cmd *cobra.Command, defaultAddress string) {
	cmd.Flags().StringVar(&f.address, "listen", defaultAddress, "listen on `ADDR`, as HOST:PORT; port 0 takes a free one")
	cmd.Flags().StringVar(&f.cert, "tls-cert", "", "serve TLS with the PEM certificate chain in `FILE`")
	cmd.Flags().StringVar(&f.key, "tls-key", "", "the certificate's PEM private key, in `FILE`")
}

// open returns the listener and the URL at which this machine reaches it.
func (f *listenFlags) open() (net.Listener, string, error) {
	host, port, err := net.SplitHostPort(f.address)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		return nil, "", usagef("--listen %q is not HOST:PORT", f.address).withHint("write it as 127.0.0.1:8080")
	}
	if (f.cert == "") != (f.key == "") {
		return nil, "", usagef("--tls-cert and --tls-key go together")
	} else if f.cert != "" {
		f.files = watch.Note(f.cert, f.key)
		pair, err := f.readPair()
		if err != nil {
			return nil, "", fmt.Errorf("load the TLS certificate: %w", err)
		}
		f.pair.Store(pair)
	}
	listener, err := net.Listen("tcp", f.address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, "", failf("the address %s is already in use", f.address).
			withHint("stop what listens there, or choose another port with --listen")
	} else if err != nil {
		return nil, "", err
	}
	bound := listener.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	address := net.JoinHostPort(host, strconv.Itoa(bound.Port))
	if f.cert == "" {
		return listener, "http://" + address, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}}
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return f.pair.Load(), nil }
	return tls.NewListener(intake.Meter(listener), config), "https://" + address, nil
}

// follow keeps the certificate current, for new connections.
func (f *listenFlags) follow(ctx context.Context, log *slog.Logger) {
	if f.cert != "" {
		watch.Follow(ctx, f.files, &watch.Log{Logger: log, What: "the TLS certificate"}, f.readPair, f.pair.Store)
	}
}

func (f *listenFlags) readPair() (*tls.Certificate, error) {
	// The library would take a chain that is cut short in its second certificate.
	if chain, _ := os.ReadFile(f.cert); bytes.Count(chain, []byte("-----BEGIN")) != bytes.Count(chain, []byte("-----END")) {
		return nil, fmt.Errorf("%s is cut short", f.cert)
	}
	pair, err := tls.LoadX509KeyPair(f.cert, f.key)
	return &pair, err
}
