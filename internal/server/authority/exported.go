package authority

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/mandat/mandat/internal/audit"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

// Export is who was banned, blocked and enrolled at the end of an export of the record.
// It is read before the restore's transaction, which Postgres would not keep open meanwhile.
type Export struct {
	key   string
	size  int64
	until time.Time
	// roots holds the tree's root after each entry, since it is not yet known where the database's log ends.
	roots *os.File

	bans     noted[string, api.Enrolment]
	blocks   noted[target, event.Stop]
	resumes  noted[target, api.Resumption]
	signOuts noted[signOut, event.Signal]
	parties  noted[api.PartyName, api.Enrolment]
	// The indexes of the last resealing, and of the last entry that retention removed.
	resealed, removed int64
}

// noted holds the last word on each subject, with the index of the entry that said it.
type noted[K comparable, V any] map[K]note[V]

type note[V any] struct {
	index int64
	value V
}

type signOut struct {
	provider string
	name     provider.Name
}

// ReadExport checks that a file is a whole export, as its key signed it. Close the result.
func ReadExport(ctx context.Context, file io.Reader) (*Export, error) {
	roots, err := os.CreateTemp("", "mandat-restore-")
	if err != nil {
		return nil, err
	}
	x := &Export{
		roots: roots, resealed: -1, removed: -1,
		bans: noted[string, api.Enrolment]{}, blocks: noted[target, event.Stop]{}, resumes: noted[target, api.Resumption]{},
		signOuts: noted[signOut, event.Signal]{}, parties: noted[api.PartyName, api.Enrolment]{},
	}
	out := bufio.NewWriter(roots)
	x.key, err = audit.Entries(ctx, file, func(tree tlog.Tree, e *event.Event) error {
		x.size = tree.N
		x.take(tree.N-1, e)
		_, err := out.Write(tree.Hash[:])
		return err
	})
	if err = cmp.Or(err, out.Flush()); err != nil {
		return nil, errors.Join(err, x.Close())
	}
	return x, nil
}

// Close removes the export's temporary file.
func (x *Export) Close() error { return errors.Join(x.roots.Close(), os.Remove(x.roots.Name())) }

func (x *Export) rootAt(size int64) (root tlog.Hash, err error) {
	_, err = x.roots.ReadAt(root[:], (size-1)*tlog.HashSize)
	return root, err
}

func (x *Export) take(index int64, e *event.Event) {
	if e.Version == 0 {
		x.removed = index
		return
	}
	switch x.until = e.Time; {
	case e.Stop != nil:
		x.takeStop(index, e.Stop)
	case e.Repeat != nil:
		x.takeStop(index, e.Repeat)
	case e.Resumption != nil:
		t := target{kind: e.Resumption.Kind, id: e.Resumption.Target}
		x.resumes[t] = note[api.Resumption]{index, *e.Resumption}
		delete(x.blocks, t)
	case e.Signal != nil:
		x.takeSignal(index, e.Signal)
	case e.Enrolment != nil:
		x.takeChange(index, api.Change{After: e.Enrolment})
	case e.Change != nil:
		x.takeChange(index, *e.Change)
	case e.Resealing != nil:
		x.resealed = index
	}
}

// takeStop leaves out what any restore ends: delegations, and signing keys.
func (x *Export) takeStop(index int64, s *event.Stop) {
	if t := (target{kind: s.Kind, id: s.Target}); t.blocks() && !s.ChainsOnly {
		x.blocks[t] = note[event.Stop]{index, *s}
		delete(x.resumes, t)
	}
}

func (x *Export) takeSignal(index int64, s *event.Signal) {
	var names []provider.Name
	if s.Subject != "" {
		names = append(names, provider.Name{Kind: provider.BySubject, Value: s.Subject})
	}
	for _, name := range s.Names { // as package signals wrote it
		kind, value, _ := strings.Cut(name, " ")
		names = append(names, provider.Name{Kind: kind, Value: value})
	}
	for _, name := range names {
		if who := (signOut{s.Provider, name}); s.Issued.After(x.signOuts[who].value.Issued) {
			x.signOuts[who] = note[event.Signal]{index, *s}
		}
	}
}

func (x *Export) takeChange(index int64, c api.Change) {
	// A person's roles come from their next sign-in, since a restore ends the last.
	if kind := c.Party().Kind; kind == api.Person || kind == api.PersonKey {
		return
	}
	if old := c.Before; old != nil {
		isBan := c.After == nil || c.After.DID != old.DID
		if isBan {
			x.bans[old.DID.String()] = note[api.Enrolment]{index, api.Enrolment{Kind: old.Kind, Name: old.Name, DID: old.DID}}
		}
		if isBan || c.Stopped > maxSingleStops { // the stop before it came from stopChains
			delete(x.blocks, target{kind: revocation.Agent, id: old.DID.String()})
		}
		// A restore also bans keys that no longer have their name.
		if name := (api.PartyName{Kind: old.Kind, Name: old.Name}); x.parties[name].value.DID == old.DID {
			delete(x.parties, name)
		}
	}
	if p := c.After; p != nil {
		x.parties[api.PartyName{Kind: p.Kind, Name: p.Name}] = note[api.Enrolment]{index, *p}
	}
}
