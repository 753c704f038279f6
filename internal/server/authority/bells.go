package authority

import (
	"context"
	"sync"
	"time"
)

// The topics of news. What an entry names, a stop.Name, is one too.
type (
	// stopAt is a stop with this among its audiences.
	stopAt  string
	anyStop struct{}
	// revision is a change of verifiers or keys.
	revision struct{}
)

// bells wakes only those who listen for a topic, so that a stop costs nothing for
// each request that is held for another reason.
type bells struct {
	mu        sync.Mutex
	listening map[any]map[chan struct{}]struct{}
}

// listen must be called before looking at what the topics are about.
func (b *bells) listen(topics ...any) (rung <-chan struct{}, leave func()) {
	bell := make(chan struct{}, 1)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.listening == nil {
		b.listening = map[any]map[chan struct{}]struct{}{}
	}
	for _, topic := range topics {
		if b.listening[topic] == nil {
			b.listening[topic] = map[chan struct{}]struct{}{}
		}
		b.listening[topic][bell] = struct{}{}
	}
	return bell, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, topic := range topics {
			if delete(b.listening[topic], bell); len(b.listening[topic]) == 0 {
				delete(b.listening, topic)
			}
		}
	}
}

func (b *bells) ring(topic any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for bell := range b.listening[topic] {
		nudge(bell)
	}
}

// nudge fills a channel that has room for one, unless it is full.
func nudge(bell chan<- struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}

// hold returns when there is news, or at the limit or a shutdown. It asks only
// when one of the topics rings.
func (a *Authority) hold(ctx context.Context, limit time.Duration, topics []any, hasNews func() bool) error {
	rung, leave := a.bells.listen(topics...)
	defer leave()
	held := time.NewTimer(limit)
	defer held.Stop()
	for !hasNews() {
		select {
		case <-rung:
		case <-held.C:
			return nil
		case <-a.draining.Done():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
