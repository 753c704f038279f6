// Package otlp sends each entry of the record to an OpenTelemetry collector, at least once.
//
// The log is the queue, so nothing here is on a call's path. A position in the database
// moves only over what the collector has answered for. Replicas take turns, to spare
// it repeats: two that send at once lose nothing.
package otlp

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/client"
)

const (
	// maxTurn is the longest that the others wait for a replica that has died.
	maxTurn   = 5 * time.Second
	lookEvery = 200 * time.Millisecond
	maxPause  = 10 * time.Second
	// remindEvery is how often the log tells of a failure that lasts.
	remindEvery = time.Minute
	// maxWait bounds the pause that a collector can ask for.
	maxWait = 5 * time.Minute
)

// errOvertaken says that another replica has the turn, or that the database went back.
var errOvertaken = errors.New("the export's position has changed")

// Config sets up the export. The rest is in OpenTelemetry's variables.
type Config struct {
	Issuer string
	Store  *store.Store
	// Lease is the verifiers'. No turn is longer.
	Lease time.Duration
	Log   *slog.Logger
	Now   func() time.Time
}

type sender struct {
	Config
	name   string
	source source
	// pause follows the last turn, and is zero unless that failed.
	pause time.Duration
}

// Run sends until ctx ends. A bad setting is a failure like any other: it stops no call.
func Run(ctx context.Context, config Config) {
	config.Lease = min(config.Lease, maxTurn)
	source, err := newSource(ctx, config.Issuer)
	if err != nil {
		config.Log.Warn("a part of OTEL_RESOURCE_ATTRIBUTES is not NAME=VALUE, and is left out")
	}
	s := &sender{Config: config, name: rand.Text(), source: source}
	s.Log.Info("sending the record to the OpenTelemetry collector that the OTEL_ variables name")
	for wait, told := time.Duration(0), (time.Time{}); client.Sleep(ctx, wait); {
		err := s.turn(ctx)
		if wait = s.Lease / 5; err == nil || ctx.Err() != nil {
			continue
		}
		if s.pause == 0 || time.Since(told) >= remindEvery {
			told = time.Now()
			s.Log.Error("cannot send the record to the collector; it waits in the database", "error", err)
		}
		s.pause = min(max(2*s.pause, lookEvery), maxPause)
		wait = s.pause
		if f, ok := errors.AsType[*failure](err); ok {
			wait = max(wait, min(f.wait, maxWait))
		}
	}
}

// turn sends for as long as that works, unless another replica does. After a failure
// it gives way, since another may have better luck.
func (s *sender) turn(ctx context.Context) error {
	if taken, err := s.take(ctx); !taken || err != nil {
		return err
	}
	held, lose := context.WithCancel(ctx)
	var holding sync.WaitGroup
	holding.Go(func() {
		defer lose()
		for client.Sleep(held, s.Lease/5) {
			if taken, err := s.take(held); !taken || err != nil {
				return
			}
		}
	})
	err, trouble := s.send(held), ""
	if held.Err() != nil || errors.Is(err, errOvertaken) {
		err = nil
	} else if err != nil {
		trouble = err.Error()
	}
	lose()
	holding.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.Lease)
	defer cancel()
	_ = s.Store.Control(ctx, func(tx *store.Tx) error { return tx.EndOTLPTurn(s.name, s.Now(), trouble) }) // or else it runs out
	return err
}

func (s *sender) take(ctx context.Context) (taken bool, err error) {
	err = s.Store.Control(ctx, func(tx *store.Tx) (err error) {
		taken, err = tx.TakeOTLPTurn(s.name, s.Now(), s.Lease)
		return err
	})
	return err == nil && taken, err
}

// send reads the settings anew, and so takes up a renewed certificate.
func (s *sender) send(ctx context.Context) error {
	c, err := connect()
	if err != nil {
		return err
	}
	defer c.close()
	for {
		if more, err := s.sendPage(ctx, c); err != nil {
			return err
		} else if !more && !client.Sleep(ctx, lookEvery) {
			return nil
		}
	}
}
