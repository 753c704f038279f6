package gateway

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/mandat/mandat/internal/gateway/configfile"
	"github.com/mandat/mandat/internal/sys/watch"
	"github.com/mandat/mandat/verify/metrics"
)

// stragglers is how long the first server to be ready waits for the others,
// before the gateway says that it is.
const stragglers = 5 * time.Second

// A fleet keeps the servers as their sources describe them. One goroutine owns it
// and its slots. That reads files, and leaves whatever may wait to others.
type fleet struct {
	config Config
	shared *shared
	router *router

	file    *watch.Files // the configuration, as it was read
	fileLog watch.Log
	origins []string
	slots   map[string]*slot

	leases     chan lease
	background sync.WaitGroup
	// draining ends when the servers that a reload took away must stop waiting for their calls.
	draining context.Context
	hurry    context.CancelFunc

	tried      chan struct{}        // closed once every server has had a first try
	announce   func([]Status) error // nil once it has been called
	firstReady time.Time
}

func newFleet(ctx context.Context, config Config, announce func([]Status) error) (f *fleet, err error) {
	f = &fleet{
		config: config, announce: announce, origins: config.Origins,
		fileLog: watch.Log{Logger: config.Check.Logger, What: "the configuration"},
		slots:   map[string]*slot{}, leases: make(chan lease), tried: make(chan struct{}),
	}
	if config.Only != nil {
		f.slots[""] = f.newSlot(config.Only)
	} else if err := f.configure(); err != nil {
		return nil, err
	}
	if f.shared, err = newShared(ctx, config); err != nil {
		return nil, err
	}
	f.draining, f.hurry = context.WithCancel(context.WithoutCancel(ctx))
	f.router = &router{replays: f.shared.replays, maxSpool: cmp.Or(config.Check.Recording.MaxBytes, DefaultMaxSpool)}
	f.publish()
	return f, nil
}

// run returns when ctx ends, or with the reason why the only server cannot start.
func (f *fleet) run(ctx context.Context) error {
	hangups, polls := watch.Hangups(ctx), time.Tick(watch.Interval)
	tried := sync.OnceFunc(func() { close(f.tried) })
	for f.refresh(ctx, true); ctx.Err() == nil; {
		if only := f.slots[""]; f.config.Only != nil && only.server == nil && only.fault != nil && !mayPass(only.fault) {
			return only.fault
		}
		if err := f.settle(); err != nil {
			return err
		}
		if !f.any(func(s *slot) bool { return s.asking != nil }) {
			tried()
		}
		select {
		case <-ctx.Done():
		case <-hangups:
			f.poll(ctx, true)
		case <-polls:
			f.poll(ctx, false)
		case l := <-f.leases:
			f.take(ctx, l)
		}
	}
	return nil
}

// settle publishes the routes, and says once that the gateway has started.
func (f *fleet) settle() error {
	if f.firstReady.IsZero() && f.any(func(s *slot) bool { return s.server != nil }) {
		f.firstReady = time.Now()
	}
	overdue := !f.firstReady.IsZero() && time.Since(f.firstReady) > stragglers
	announce := f.announce
	if announce == nil || (f.any((*slot).isWaiting) && !overdue) {
		f.publish()
		return nil
	}
	f.announce = nil
	f.publish()
	return announce(f.router.statuses())
}

func (f *fleet) any(is func(*slot) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(f.slots)), is)
}

// poll reads again what is due or, if an operator asked, everything.
func (f *fleet) poll(ctx context.Context, asked bool) {
	if f.config.File != "" && !watch.ReadsOnce(f.config.File) {
		if asked {
			f.fileLog.Forget()
		}
		if f.file.Poll() || asked {
			f.fileLog.Reloaded(f.configure())
		}
		// A new secret may be for the URL that the configuration is about to name.
		if f.file.Changed() {
			return
		}
	}
	f.refresh(ctx, asked)
}

// refresh reads the servers' sources that are due, or all of them, and acts on them.
func (f *fleet) refresh(ctx context.Context, all bool) {
	// Every key is read before any is used, so that no order decides a conflict.
	var due []*slot
	for _, s := range f.slots {
		if (all || s.isDue()) && f.read(ctx, s, all) {
			due = append(due, s)
		} else if f.config.Only == nil && s.mayHaveMoved() {
			f.ask(ctx, s)
		}
	}
	for _, s := range due {
		f.apply(ctx, s)
	}
}

// configure reads the configuration, and gives each slot its entry. After an error nothing has changed.
func (f *fleet) configure() error {
	f.file = watch.Note(f.config.File)
	file, err := configfile.Load(f.config.File)
	if err != nil {
		return err
	}
	if len(f.slots) > 0 && f.file.Changed() {
		return errors.New("it changed while it was read")
	}
	f.origins = slices.Concat(f.config.Origins, file.Origins)
	left := f.slots
	f.slots = map[string]*slot{}
	for name := range file.Servers {
		f.slots[name] = left[name]
		delete(left, name)
	}
	for name, entry := range file.Servers {
		s, source := f.slots[name], f.config.sourceOf(name, entry)
		for former, renamed := range left {
			if s == nil && renamed.source.Credential == entry.As {
				s = renamed
				delete(left, former)
			}
		}
		switch {
		case s == nil:
			s = f.newSlot(source)
		case s.source.name != name || !reflect.DeepEqual(s.source.entry, entry):
			f.describe(s, source)
		}
		f.slots[name] = s
	}
	for _, s := range left {
		s.log.Info("the server is removed, and ends after its calls")
		s.abandon()
		f.replace(s, nil)
	}
	return nil
}

// replace gives a slot another server, or none. The old one ends after its calls.
func (f *fleet) replace(s *slot, next *server) {
	old := s.server
	s.server = next
	f.publish()
	if s.unreport != nil {
		s.unreport()
	}
	if s.unreport = nil; next != nil && f.config.Metrics != "" {
		s.unreport = metrics.Watch(next.verifier)
	}
	if old != nil {
		old.endStreams()
		f.background.Go(func() {
			old.calls.drain(f.draining)
			old.close()
		})
	}
}

// close ends every server at once. Call it after run.
func (f *fleet) close() {
	f.hurry()
	f.shared.relay.Close()
	for _, s := range f.slots {
		if s.server != nil {
			f.background.Go(s.server.close)
		}
	}
	f.background.Wait()
}
