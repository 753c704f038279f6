package authority

import (
	"crypto/rand"
	"time"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/revocation"
)

// tokensLast is how long a token that any replica has signed can still be valid.
const tokensLast = token.Lifetime + clockMargin

// newStop returns an entry that outlasts all that it kills: the delegations that
// have rows, and so could renew until lastEnd, and the tokens of any whose rows a
// failover has lost. Call it under the exclusive lock, after the last token was signed.
func (a *Authority) newStop(number uint64, t target, lastEnd int64) store.Stop {
	now := a.Now()
	entry := revocation.Entry{Number: number, Kind: t.kind, Target: t.id, Until: max(lastEnd, now.Add(tokensLast).Unix())}
	if t.kind == revocation.SigningKey { // a thief can sign with it at any time
		entry.Until = stop.Forever
	}
	return store.Stop{Entry: entry, Mark: rand.Text(), CreatedMS: now.UnixMilli(), Audiences: t.audiences}
}

// forVerifiers returns an entry as syncs and the stream carry it. A stopped chain
// cannot renew, so a verifier needs it only until the last token has expired.
func forVerifiers(s store.Stop) revocation.Entry {
	if s.Kind != revocation.SigningKey {
		s.Until = min(s.Until, time.UnixMilli(s.CreatedMS).Add(tokensLast).Unix())
	}
	return s.Entry
}

// compacted is the Unix time before which everything is surely over.
func (a *Authority) compacted() int64 { return a.Now().Add(-clockMargin).Unix() }
