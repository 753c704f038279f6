//go:build linux

package fault

import (
	"context"
	"flag"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/gateway/httpguard"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/revocation/redis"
	"github.com/mandat/mandat/verify"
)

// skewVariable makes the test program stand in for "mandat serve" or "mandat
// gateway", with a clock that is off by the variable's value.
const skewVariable = "FAULT_SKEW"

func TestMain(m *testing.M) {
	if skew, err := time.ParseDuration(os.Getenv(skewVariable)); err == nil {
		log.Fatal(runSkewed(os.Args[1], os.Args[2:], func() time.Time { return time.Now().Add(skew) }))
	}
	m.Run()
}

func runSkewed(command string, args []string, now func() time.Time) error {
	ctx, flags := context.Background(), flag.NewFlagSet(command, flag.ExitOnError)
	authority := issuer.Config{Now: now, Secret: []byte(os.Getenv("MANDAT_SECRET"))}
	flags.StringVar(&authority.URL, "url", "", "")
	flags.StringVar(&authority.DataDir, "data", "", "")
	flags.StringVar(&authority.Postgres, "postgres", "", "")
	flags.DurationVar(&authority.Lease, "lease", 0, "")
	credential, upstream := flags.String("as", "", ""), flags.String("http", "", "")
	addr, redisURL := flags.String("listen", "", ""), flags.String("redis", "", "")
	_ = flags.Parse(args) // exits on an error

	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		return err
	}
	stream, err := redis.Open(ctx, *redisURL)
	if err != nil {
		return err
	}
	if command == "serve" {
		authority.Stream = stream
		server, err := issuer.Open(ctx, authority)
		if err != nil {
			return err
		}
		return server.Serve(ctx, listener)
	}
	// The clock goes wrong after the start. A verifier that starts ahead of its
	// callers takes their proofs for an earlier process's, and admits nothing.
	replays := dpop.NewMemory(time.Now())
	v, err := verify.New(ctx, verify.Config{Credential: *credential, Stream: stream, Replays: replays, Now: now})
	if err != nil {
		return err
	}
	to, err := url.Parse(*upstream)
	if err != nil {
		return err
	}
	proxy := httputil.NewSingleHostReverseProxy(to)
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := v.Check(r, verify.Call{Tool: r.Method})
		if err != nil {
			verify.WriteError(w, err)
			return
		}
		httpguard.Identify(r.Header, caller)
		proxy.ServeHTTP(w, r)
	}))
}
