package store

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/pack"
	"github.com/mandat/mandat/internal/wire/event"
)

// maxPackBytes bounds the bodies that must be unpacked beside the one that is wanted.
const maxPackBytes = 1 << 20

// tag stands for a text in an index. It only finds entries: what they say comes from
// their bodies, and whose they are from their delegation.
func tag(text string) int64 {
	if text == "" {
		return 0
	}
	hash := sha256.Sum256([]byte(text))
	return int64(binary.BigEndian.Uint64(hash[:])>>1) | 1
}

// idTag begins with the id's time, which keeps inserts at the end of the index.
// So ids do share tags, and a search by one must look at the bodies.
func idTag(id string) int64 {
	const timeDigits, hashBits = 7, 28
	_, digits, _ := strings.Cut(id, "_")
	when, _ := strconv.ParseInt(digits[:min(len(digits), timeDigits)], 32, 64) // zero will do
	return when<<hashBits | tag(id)>>(63-hashBits)
}

// Pack is entries that are ready to be stored together: a row of packs, and theirs of packed.
type Pack struct {
	head []any
	rows [][]any
}

// Packs compresses the decisions among some entries, and apart from them the delegations,
// which are kept longer. It leaves loose the other kinds, and a kind with fewer entries than least.
func Packs(entries []Entry, least int) (packs []Pack, loose []Entry) {
	loose = slices.Clone(entries)
	for _, kind := range []event.Kind{event.KindDecision, event.KindDelegation} {
		alike := slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return e.Kind != kind })
		if len(alike) < least {
			continue
		}
		loose = slices.DeleteFunc(loose, func(e Entry) bool { return e.Kind == kind })
		for len(alike) > 0 {
			count := 0
			for size := 0; count < len(alike) && size < maxPackBytes; count++ {
				size += len(alike[count].Body)
			}
			packs, alike = append(packs, packOf(alike[:count])), alike[count:]
		}
	}
	return packs, loose
}

func packOf(entries []Entry) (p Pack) {
	first, bodies := entries[0].Position, make([]pack.Entry, len(entries))
	for i, e := range entries {
		bodies[i] = pack.Entry{Position: e.Position, Body: e.Body}
		p.rows = append(p.rows, []any{
			e.Position, e.TimeMS, first, idTag(e.ID), tag(e.Agent), tag(e.Subject), tag(e.Verifier), tag(e.Tool),
			min(max(e.Micros, 0), math.MaxInt32), string(e.Verdict), e.Delegation, approvalsOf(e),
		})
	}
	p.head = []any{first, entries[len(entries)-1].Position + 1, len(entries), pack.Encode(bodies)}
	return p
}

func (tx *Tx) addPacks(packs []Pack) error {
	var heads, rows [][]any
	for _, p := range packs {
		heads, rows = append(heads, p.head), append(rows, p.rows...)
	}
	if err := tx.insert(`packs`, heads); err != nil {
		return err
	}
	return tx.insert(`packed`, rows)
}

func approvalsOf(e Entry) string {
	var whole event.Event
	if !strings.Contains(e.Body, `"supervision":`) || json.Unmarshal([]byte(e.Body), &whole) != nil || whole.Decision == nil || whole.Decision.Supervision == nil {
		return ""
	}
	ids := whole.Decision.Supervision.Approval
	for _, approver := range whole.Decision.Supervision.ApprovedBy {
		ids += approver.Standing
	}
	return ids
}

const selectPacked = `SELECT e.position, e.time_ms, e.pack, e.delegation, e.verdict,
	coalesce((SELECT name FROM delegations WHERE id = e.delegation), '') FROM packed e `

func packedFields(e *Entry) []any {
	e.inPack = true
	return []any{&e.Position, &e.TimeMS, &e.pack, &e.Delegation, &e.Verdict, &e.Name}
}

// packedPage runs a query that asks for one row more than limit, and reports whether it got that.
func (r Reader) packedPage(limit int, conditions string, args ...any) ([]Entry, bool, error) {
	found, err := all(r, packedFields, selectPacked+conditions, args...)
	return found[:min(len(found), limit)], len(found) > limit, err
}

// errGone says that an entry was found and its body was not, as when retention comes in between.
var errGone = errors.New("its pack does not hold it")

// unreadable tells a lost or damaged pack, which must not hold up the rest of the record, from a failure that may pass.
func unreadable(err error) bool { return errors.Is(err, errGone) || errors.Is(err, pack.ErrDamaged) }

// unpack gives packed entries their bodies. It reports whether it left out the rest for their size.
func (r Reader) unpack(entries []Entry) (_ []Entry, cut bool, err error) {
	wanted := map[int64]string{} // by position
	for _, e := range entries {
		wanted[e.Position] = ""
	}
	size, held := 0, 0
	for i := range entries {
		e := &entries[i]
		if size > maxPageBytes {
			return entries[:i], true, nil
		}
		if e.inPack && wanted[e.Position] == "" {
			bodies, err := r.packAt(e.pack)
			if err != nil {
				return nil, false, fmt.Errorf("read entry %d: %w", e.Position, err)
			}
			for _, b := range bodies { // neighbours are often wanted together
				if _, ok := wanted[b.Position]; ok && (held < maxPageBytes || b.Position == e.Position) {
					wanted[b.Position], held = b.Body, held+len(b.Body)
				}
			}
		}
		if e.inPack {
			if e.Body, e.inPack, e.pack = wanted[e.Position], false, 0; e.Body == "" {
				return nil, false, fmt.Errorf("read entry %d: %w", e.Position, errGone)
			}
		}
		size += len(e.Body)
	}
	return entries, false, nil
}

// packAt reads past a person's confinement, since a pack holds many people's entries.
// Only the bodies at positions that their own reader found may be taken from it.
func (r Reader) packAt(position int64) ([]pack.Entry, error) {
	if c, ok := r.run.(confined); ok {
		r = c.store.Read(r.ctx)
	}
	data, err := one(r, single[[]byte], `SELECT data FROM packs WHERE position = $1`, position)
	if errors.Is(err, ErrNotFound) {
		return nil, errGone
	} else if err != nil {
		return nil, err
	}
	return pack.Decode(data)
}

// withTopics gives unpacked entries what loose ones have in their columns.
func withTopics(entries []Entry) []Entry {
	for i, e := range entries {
		var whole event.Event
		if e.Kind == "" && json.Unmarshal([]byte(e.Body), &whole) == nil { // whoever shows a damaged one says so
			entries[i].Topic = whole.Topic()
			entries[i].Time, entries[i].Verdict = e.Time, e.Verdict // it may have been overruled
		}
	}
	return entries
}
