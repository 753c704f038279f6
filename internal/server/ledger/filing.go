package ledger

import (
	"cmp"
	"context"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// One step of filing looks through fileWindow entries at most, and one call takes
// fileSteps. So a large record from an older release holds up no start and no search.
const (
	fileWindow = 5000
	fileSteps  = 16
)

// File catches up, and gives entries the columns that their bodies alone do not tell,
// or that an older replica left empty. Searches miss none of the first filed entries.
func (l *Ledger) File(ctx context.Context) (filed, size int64, err error) {
	if size, err = l.Size(ctx); err != nil {
		return 0, 0, err
	}
	for step := 0; ; step++ {
		if filed, err = l.store.Read(ctx).Filed(); err != nil || filed >= size || step == fileSteps {
			return min(filed, size), size, err
		}
		if err := l.fileSome(ctx, size); err != nil {
			return 0, 0, err
		}
	}
}

func (l *Ledger) fileSome(ctx context.Context, size int64) error {
	if err := l.filing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.filing.Release(1)
	r := l.store.Read(ctx)
	from, err := r.Filed()
	if err != nil || from >= size {
		return err
	}
	until := min(from+fileWindow, size)
	entries, more, err := r.Unfiled(from, until, runLength)
	if err != nil {
		return err
	} else if more {
		until = entries[len(entries)-1].Position + 1
	}
	var changed []store.Entry
	for _, e := range entries {
		topic, err := topicOf(r, e)
		if _, err := store.Found(err); err != nil { // retention may have removed what it refers to
			return err
		}
		if topic.Time = e.Time; topic != e.Topic && topic.Kind != event.KindOther {
			e.Topic = topic
			changed = append(changed, e)
		}
	}
	return l.store.Background(ctx, func(tx *store.Tx) error { return tx.File(from, until, changed) })
}

// topicOf adds to an event's topic whose it is.
func topicOf(r store.Reader, stored store.Entry) (t event.Topic, err error) {
	e := eventOf(stored)
	switch t = e.Topic(); {
	case t.Delegation != "" && t.Agent == "":
		var subject string
		t.Agent, subject, err = r.HolderOf(t.Delegation)
		t.Subject = cmp.Or(t.Subject, subject)
	case t.Agent != "" && (e.Stop != nil || e.Repeat != nil || e.Resumption != nil):
		t.Subject, err = r.SoleSubject(t.Agent)
	case e.Approval != nil && t.Delegation == "":
		return standingTopic(r, e)
	}
	return t, err
}

// standingTopic files a standing approval under its lead. An older withdrawal has only the id.
func standingTopic(r store.Reader, e event.Event) (event.Topic, error) {
	if e.Approval.Lead == "" {
		steps, err := r.EntriesOf(e.Approval.ID, 1)
		if err != nil || len(steps) == 0 {
			return e.Topic(), err
		}
		e.Approval = cmp.Or(eventOf(steps[0]).Approval, e.Approval)
	}
	t := e.Topic()
	leads, err := r.EverNamed(api.Lead, e.Approval.Lead)
	t.Agent = cmp.Or(leads...)
	return t, err
}

// eventOf is zero for a damaged entry, which must not keep the rest from being filed.
func eventOf(stored store.Entry) (e event.Event) {
	if json.Unmarshal([]byte(stored.Body), &e) != nil {
		return event.Event{}
	}
	return e
}
