package metrics

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
)

// Serve shows each page at its path, /metrics among them, until ctx ends or stop is called.
func Serve(ctx context.Context, address string, pages map[string]http.Handler, log *slog.Logger) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w", err)
	}
	log.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	mux := http.NewServeMux()
	for path, page := range pages {
		mux.Handle("GET "+path, page)
	}
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := api.Serve(ctx, &http.Server{Handler: mux, ReadTimeout: 10 * time.Second}, listener, 5*time.Second, log); err != nil {
			log.Error("cannot serve metrics", "error", err)
		}
	})
	return func() {
		cancel()
		serving.Wait()
	}, nil
}
