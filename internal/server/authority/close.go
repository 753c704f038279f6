package authority

import (
	"context"
	"errors"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/revocation"
)

// closing is an agent's or a person's wish to end a delegation.
type closing struct {
	token.Delegation
	by  Requester
	row store.Delegation // zero if it is lost
	// mayEnd is the chain of the token that was sent.
	mayEnd token.Chain
	why    string // for the record, where no key has asked
	// subject is set in place of a delegation, by a person who ends all of theirs.
	subject string
	form    string // as in BeginRevoke

	// The outcome: a refusal, or what to wait for.
	refusal error
	awaited store.Stop
	isFirst bool // the entry is its own
	landing *landing
}

// End stops the delegation of an access or refresh token at the wish of its
// holder or an agent above it. As RFC 7009 has it, an unknown token is no error.
func (a *Authority) End(ctx context.Context, by Requester, text string) error {
	c, err := a.findClosing(ctx, text)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if c.by = by; !c.mayEnd.Names(by.DID.String()) {
		return api.UnauthorizedClient.Errorf("only the token's holder, or an agent above it, can revoke it")
	}
	if errors.Is(a.cache.check(c.Marks(c.Chain.Last().Ends)), stop.ErrEnded) {
		// Only a durable key has anything left to lose: its next delegation.
		last, err := a.Store.Read(ctx).Durable(c.Chain.Last().Agent)
		if found, err := store.Found(err); !found || last.Delegation != c.ID() {
			return err
		}
	}
	if err := a.closeTogether(ctx, c); err != nil {
		return err
	}
	if c.refusal != nil {
		return c.refusal
	}
	_, err = c.landing.wait(ctx)
	return err
}

// findClosing returns store.ErrNotFound for a token that names no delegation.
func (a *Authority) findClosing(ctx context.Context, text string) (*closing, error) {
	if err := a.closeTurns.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer a.closeTurns.Release(1)
	a.YieldToOperators()
	ctx, cancel := context.WithTimeout(ctx, sharedTimeout)
	defer cancel()
	r := a.Store.Read(ctx)
	row, err := refreshed(r, text)
	if errors.Is(err, store.ErrNotFound) {
		row, err = a.onceSigned(r, text)
	}
	if errors.Is(err, store.ErrNotFound) {
		return a.findLost(ctx, text)
	} else if err != nil {
		return nil, err
	}
	d, err := chainOf(row)
	if err != nil {
		return nil, err
	}
	c := &closing{Delegation: d, row: row, mayEnd: d.Chain}
	if len(d.Chain) == 2 {
		err = c.widenToKeylessRoot(r)
	}
	return c, err
}

// widenToKeylessRoot takes in the root that was made with the holder's link. Nobody
// holds it, so it would stay in the tree and the lead's count until its end.
func (c *closing) widenToKeylessRoot(r store.Reader) error {
	lead, err := r.Party(c.Lead())
	if found, err := store.Found(err); !found || !lead.Keyless() {
		return err
	}
	if c.row, err = r.Delegation(c.row.Parent); err == nil {
		c.Delegation, err = chainOf(c.row)
	}
	return err
}

// findLost takes a token's word for a delegation whose row a failover has lost,
// if a verifier would take it too.
func (a *Authority) findLost(ctx context.Context, text string) (*closing, error) {
	if _, err := a.trusted(a.Store.Read(ctx)); err != nil {
		return nil, err
	}
	t, err := a.Tokens.Unfetched.Open(ctx, text, a.Now())
	if api.Unavailable.Is(err) {
		return nil, err
	}
	if err != nil || errors.Is(a.cache.check(t.Marks), stop.ErrKeyRevoked) {
		return nil, store.ErrNotFound
	}
	return &closing{Delegation: t.Delegation, mayEnd: t.Chain}, nil
}

// commitCloses stops a batch in one transaction, of the same few statements
// whatever its size, and begins each landing.
//
// A close that repeats a stop still uses up its proof. That write waits for a
// synchronous standby, which may lack the first attempt.
func (a *Authority) commitCloses(ctx context.Context, batch []*closing) error {
	if _, err := a.trusted(a.Store.Read(ctx)); err != nil {
		return err
	}
	var committed store.State
	err := a.Store.Exclusive(ctx, func(tx *store.Tx) (err error) {
		if batch, err = spendAll(tx, batch); err != nil || len(batch) == 0 {
			return err
		}
		var single []*closing
		for _, c := range batch {
			if c.subject == "" {
				single = append(single, c)
			} else if err := a.closeSubject(tx, c); err != nil {
				return err
			}
		}
		if err := a.addCloses(tx, single); err != nil {
			return err
		}
		committed, err = tx.State()
		return err
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	if err := a.publishCommit(ctx, committed); err != nil {
		return err
	}
	for _, c := range batch {
		// Another's entry may concern more verifiers than this close waits for.
		if c.landing = (&landing{generation: committed.Generation, stop: c.awaited}); c.isFirst {
			c.landing.confirm = a.confirmTogether
		}
		a.beginLanding(c.landing)
	}
	return nil
}

// spendAll uses up a batch's proofs, and returns the closes that are no replays.
func spendAll(tx *store.Tx, batch []*closing) (spent []*closing, err error) {
	var uses []store.SingleUse
	for _, c := range batch {
		uses = append(uses, c.by.uses()...)
	}
	fresh, err := tx.UseAll(uses)
	for _, c := range batch {
		if c.refusal = c.by.takeFrom(fresh); c.refusal == nil {
			spent = append(spent, c)
		}
	}
	return spent, err
}

// addCloses appends an entry for each delegation that none has killed yet. For
// each close it notes the number to wait for, and the audiences to wait at.
func (a *Authority) addCloses(tx *store.Tx, batch []*closing) error {
	state, err := tx.State()
	if err != nil || len(batch) == 0 {
		return err
	}
	killers, err := a.killers(tx.Reader, state, batch)
	if err != nil {
		return err
	}
	var added []store.Stop
	var numbers []uint64
	var events []event.Event
	for _, c := range batch {
		t := target{kind: revocation.Delegation, id: c.ID(), name: c.Name, audiences: a.audiencesOf(c.row, state)}
		if c.isFirst = killers[t.id] == 0; c.isFirst {
			s := a.newStop(state.Head+uint64(len(added))+1, t, int64(c.Chain.Last().Ends))
			added, numbers, killers[t.id] = append(added, s), append(numbers, s.Number), s.Number
			events = append(events, a.NewEvent(c.by, event.Event{Stop: &event.Stop{Entry: s.Entry, Name: t.name, Reason: c.why}}))
		}
		c.awaited = store.Stop{Entry: revocation.Entry{Number: killers[t.id]}, Audiences: t.audiences}
	}
	if err := tx.AddStops(added...); err != nil {
		return err
	}
	if err := tx.AddLandings(numbers...); err != nil {
		return err
	}
	return tx.Record(events...)
}

// killers returns, by delegation, an entry that has killed it already.
func (a *Authority) killers(r store.Reader, state store.State, batch []*closing) (map[string]uint64, error) {
	killers, ids := map[string]uint64{}, make([]string, len(batch))
	for i, c := range batch {
		if ids[i] = c.ID(); c.Generation == state.Generation {
			killers[c.ID()] = a.cache.killer(c.Marks(c.Chain.Last().Ends))
		} else { // any entry of this generation shows that a process has left the last
			killers[c.ID()] = a.cache.newestForAll()
		}
	}
	stops, err := r.StopsOf(ids) // the cache may lack another replica's latest
	for _, s := range stops {
		if killers[s.Target] == 0 {
			killers[s.Target] = s.Number
		}
	}
	return killers, err
}
