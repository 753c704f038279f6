package issuer

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/wire/audience"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/revocation"
)

const (
	defaultLease = 15 * time.Second
	// Below minLease verifiers flap; above maxLease a stop outwaits the tokens.
	minLease = 200 * time.Millisecond
	maxLease = 5 * time.Minute
	// minRetention keeps an ended delegation for longer than clocks may differ.
	minRetention = 5 * time.Minute
)

// Config sets up a [Server]. URL and DataDir are required.
type Config struct {
	// URL is the authority's public URL, and the issuer of its tokens.
	URL string
	// DataDir holds the first operator's credential, operator.json, and without
	// Postgres also the database and its secret.
	DataDir string
	// Postgres is a connection URL. With it, any number of replicas can run.
	Postgres string
	// Secret seals the signing keys: at least 32 random bytes, the same at every
	// replica. With SQLite the default is a file that the first start makes.
	Secret []byte
	// Stream carries stops to verifiers and other replicas.
	Stream revocation.Stream
	// Lease is how long a verifier admits calls without hearing from the
	// authority, and so about the longest that a stop waits: 15 s if zero.
	Lease time.Duration
	// Retention is how long the record keeps decisions, stops and ended
	// delegations: for good if zero. Their hashes always stay.
	Retention time.Duration
	// PrivateMetrics leaves /metrics out of the routes, where anyone could read
	// the names in it. Serve [Server.Metrics] elsewhere.
	PrivateMetrics bool
	// OpenTelemetry sends the record to the collector that the standard OTEL_
	// variables name, if they name one. See docs/export.md.
	OpenTelemetry bool

	// File is the path of a YAML file of identity providers and settings for approvals.
	File string
	// CAFile is the path of PEM certificates to trust, beside the system's, wherever
	// the authority is the client: at identity providers and the webhook's receiver.
	CAFile string
	// PolicyFile is the path of the CEL rules, which are reloaded when it changes.
	PolicyFile string

	// MaxTokenBytes is the longest token issued: 8,000 if zero.
	MaxTokenBytes int
	// MaxDelegations bounds one lead's live delegations: 100,000 if zero.
	MaxDelegations int
	// MaxDelegationRate bounds one lead's delegations a second: 2,000 if zero.
	// Ten seconds' worth may come at once.
	MaxDelegationRate int

	// Logger is slog's default if nil.
	Logger *slog.Logger
	// Now replaces the clock, for tests.
	Now func() time.Time
}

// settle checks the settings and fills in the defaults.
func (c Config) settle() (authority.Config, error) {
	defaults := authority.DefaultLimits
	settled := authority.Config{
		Stream: c.Stream, Lease: cmp.Or(c.Lease, defaultLease), Log: cmp.Or(c.Logger, slog.Default()), Now: c.Now,
		Retention: c.Retention,
		Limits: authority.Limits{
			TokenBytes:  cmp.Or(c.MaxTokenBytes, defaults.TokenBytes),
			LivePerLead: cmp.Or(c.MaxDelegations, defaults.LivePerLead),
			RatePerLead: cmp.Or(c.MaxDelegationRate, defaults.RatePerLead),
		},
	}
	if settled.Now == nil {
		settled.Now = time.Now
	}
	public, err := audience.Parse(c.URL)
	settled.Issuer = public.String()
	switch {
	case err != nil:
		return settled, fmt.Errorf("the authority's URL: %w", err)
	case c.DataDir == "":
		return settled, errors.New("the authority needs a data folder")
	case settled.Lease < minLease || settled.Lease > maxLease:
		return settled, fmt.Errorf("the lease must be between %v and %v", minLease, maxLease)
	case c.Retention != 0 && c.Retention < minRetention:
		return settled, fmt.Errorf("the retention must be at least %v", minRetention)
	case min(c.MaxTokenBytes, c.MaxDelegations, c.MaxDelegationRate) < 0:
		return settled, errors.New("a limit cannot be negative")
	case c.MaxTokenBytes > token.MaxBytes:
		return settled, fmt.Errorf("verifiers read no token over %d bytes", token.MaxBytes)
	}
	return settled, nil
}
