// Package issuer is the authority's server: the OAuth endpoints, the verifiers'
// sync and the operators' API. "mandat serve" is a thin shell around it.
package issuer

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/exchange"
	"github.com/mandat/mandat/internal/server/apps"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/connections"
	"github.com/mandat/mandat/internal/server/console"
	"github.com/mandat/mandat/internal/server/datadir"
	"github.com/mandat/mandat/internal/server/gate"
	"github.com/mandat/mandat/internal/server/otlp"
	"github.com/mandat/mandat/internal/server/people"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/report"
	"github.com/mandat/mandat/internal/server/supervise"
	"github.com/mandat/mandat/internal/sys/wholefile"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/dpop"
)

const shutdownTimeout = 10 * time.Second

// Server is one replica of the authority, and an [http.Handler].
type Server struct {
	authority  *authority.Authority
	gates      *gate.Gates
	supervisor *supervise.Supervisor
	reports    report.Reporter
	providers  *provider.Set
	people     *people.People
	links      *connections.Keeper
	apps       *apps.Registry // nil without sign-in
	oauth      *exchange.Endpoints
	meters     *meters
	console    *console.Console
	handler    http.Handler
	// proofs refuses the replay of a request that changes nothing. One that
	// does uses up its proof in SQL, for all replicas.
	proofs *dpop.Memory
	close  func() error
	// refusedSignals keeps strangers from filling the log.
	refusedSignals rate.Sometimes
}

// Open opens the records, or creates them and the first operator's credential.
func Open(ctx context.Context, config Config) (*Server, error) {
	settled, err := config.settle()
	if err != nil {
		return nil, err
	}
	files, err := config.readFiles(settled)
	if err != nil {
		return nil, err
	}
	settled.HasPolicy = func(lead string) bool { return files.supervision.Policy.Current().Covers(lead) }
	settled.Bearers = files.apps != nil && files.apps.Bearer
	settled.Providers = files.providers
	meters := newMeters(config.PrivateMetrics)
	settled.Sequenced = meters.sequenced
	place := datadir.Place{Dir: config.DataDir, Postgres: config.Postgres, Secret: config.Secret}
	if settled.Store, settled.Vault, err = place.Open(ctx); err != nil {
		return nil, err
	}
	a, err := authority.New(ctx, settled)
	if err != nil {
		return nil, errors.Join(err, settled.Store.Close())
	}
	s := &Server{authority: a, gates: gate.New(a), reports: report.On(a), meters: meters, proofs: dpop.NewMemory(time.Time{})}
	s.supervisor, s.providers = supervise.New(a, files.supervision), files.providers
	s.links = connections.New(a, files.connections)
	s.refusedSignals.Interval = time.Second
	s.apps, s.oauth = files.apps, exchange.New(a, s.gates, s.providers, files.apps)
	following, stopFollowing := context.WithCancel(context.WithoutCancel(ctx))
	files.supervision.Policy.Follow(following, a.Log)
	var sending sync.WaitGroup
	if config.OpenTelemetry && otlp.Wanted() {
		sending.Go(func() {
			otlp.Run(following, otlp.Config{Issuer: a.Issuer, Store: a.Store, Lease: a.Lease, Log: a.Log, Now: a.Now})
		})
	}
	s.close = sync.OnceValue(func() error {
		stopFollowing()
		sending.Wait()
		s.links.Close()
		a.Close()
		return a.Store.Close()
	})
	if s.people, err = people.New(ctx, a); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if s.console, err = console.New(a, s.supervisor, s.people, s.links, s.oauth, s.gates.People); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	meters.registry.MustRegister(vitals{s.reports}, unrecorded(s.supervisor))
	s.handler = s.routes()
	if err := s.ensureOperator(ctx, config.DataDir); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// URL returns the issuer's URL, in normal form.
func (s *Server) URL() string { return s.authority.Issuer }

// ServeHTTP serves the authority's routes.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.handler.ServeHTTP(w, r) }

// Serve answers on a listener until ctx ends, and then lets the requests under
// way finish. For TLS, give it a listener from [crypto/tls.NewListener].
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{Handler: s} //nolint:gosec // Serve sets the limits on headers
	server.RegisterOnShutdown(s.authority.Drain)
	return api.Serve(ctx, server, listener, shutdownTimeout, s.authority.Log)
}

// Close releases the records. Call it after Serve has returned.
func (s *Server) Close() error { return s.close() }

// operatorFile is the first operator's credential, in the data folder.
const operatorFile = "operator.json"

// ensureOperator enrols the first operator. The file is written first, so that a
// crash cannot leave an authority that nobody can operate.
func (s *Server) ensureOperator(ctx context.Context, dataDir string) error {
	path := filepath.Join(dataDir, operatorFile)
	enrolled, err := s.authority.EnrolFirstOperator(ctx, func() (did.DID, error) {
		own, err := credential.Load(path)
		if errors.Is(err, fs.ErrNotExist) {
			own = credential.Credential{Issuer: s.URL(), Key: did.NewKey()}
			err = wholefile.Write(path, own.Marshal())
		}
		if err != nil {
			return did.DID{}, err
		}
		return own.Key.DID(), nil
	})
	if err != nil {
		return err
	}
	if enrolled {
		s.authority.Log.Info("enrolled the first operator", "credential", path)
	}
	// The operator may have moved the file elsewhere.
	if own, err := credential.Load(path); err == nil && own.Issuer != s.URL() {
		s.authority.Log.Warn("the authority's URL has changed; other credentials still name the old one", "was", own.Issuer)
		own.Issuer = s.URL()
		return wholefile.Write(path, own.Marshal())
	}
	return nil
}
