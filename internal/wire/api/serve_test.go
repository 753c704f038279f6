package api

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestShutdownWaitsForRequestsAlone(t *testing.T) {
	t.Run("HTTP/1.1", func(t *testing.T) { testShutdown(t, listen(t), http.DefaultClient, "http://") })
	t.Run("HTTP/2.0", func(t *testing.T) {
		lender := httptest.NewUnstartedServer(nil) // of a certificate, and a client that trusts it
		lender.EnableHTTP2 = true
		lender.StartTLS()
		defer lender.Close()
		testShutdown(t, tls.NewListener(listen(t), lender.TLS), lender.Client(), "https://")
	})
}

func listen(t *testing.T) net.Listener {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

// testShutdown shuts down during a request, beside a connection that sends nothing.
func testShutdown(t *testing.T, listener net.Listener, client *http.Client, scheme string) {
	silent, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		stop()
		// By itself, net/http would keep the silent connection for five seconds.
		_ = silent.SetReadDeadline(time.Now().Add(3 * time.Second))
		_, err := silent.Read(make([]byte, 1))
		_, _ = io.WriteString(w, err.Error())
	})}
	served := make(chan error, 1)
	go func() { served <- Serve(ctx, server, listener, time.Minute, slog.Default()) }()

	resp, err := client.Get(scheme + listener.Addr().String())
	if err != nil {
		t.Fatalf("the request under way: %v", err)
	}
	defer resp.Body.Close()
	if got, err := io.ReadAll(resp.Body); err != nil || string(got) != io.EOF.Error() {
		t.Errorf("the silent connection met %q: %v", got, err)
	}
	if err := <-served; err != nil || !strings.HasSuffix(t.Name(), resp.Proto) {
		t.Errorf("over %s: %v", resp.Proto, err)
	}
}
