// Package revocation defines the stop. Its law: once a revocation reports
// success, no verifier admits another call from that chain, and the chain can
// neither grow nor renew. Below is why that holds, with the code for each step.
//
// # What an entry kills
//
// Revocations form one gapless, numbered log in the authority's database. Every
// link of a chain carries an epoch, the log's head when the link was made, and an
// [Entry] kills the matching links with a lower epoch. A token lists all its
// links, so a stop is one entry however large the tree, and is never undone.
// Verifiers and the authority share the one rule: Set.Check in internal/stop.
//
// # The chain cannot grow or renew
//
// The authority signs a token only in a transaction that no stop's can overlap,
// and checks the chain against the log there (issue and Refresh in
// internal/server/authority). If the stop commits first, the token is refused.
// If the token does, its links are older than the entry, which kills them.
//
// # No verifier admits it
//
// A verifier process admits calls only under a lease, which it gets by a sync:
//
//  1. The process notes its own time, and asks (Follower.sync in internal/verifier).
//  2. The authority commits a row for the process, and only then reads the log
//     (Authority.Sync).
//  3. It signs the entries that the process lacks and needs, with the request's nonce.
//  4. The process applies them, and may admit for one lease from the time that
//     it noted (Replica.Apply in internal/stop).
//
// A revocation goes in the opposite order: it commits its entry, and only then
// reads the rows (tally in internal/server/authority). So of any sync and any revocation, at least
// one sees the other. Either the lease comes with the entry, or the revocation
// finds the row of a lease that has already begun. For each such row it waits
// until the process acknowledges the entry, or gives its lease back, or one lease
// and a tenth has passed. No two machines' clocks are compared.
//
// A process acknowledges only what it has applied, under the lock that a call's
// last look at the stop takes (Verdict.Recheck in internal/check). That look is
// the admission, so none follows the acknowledgement. Calls that were admitted
// before have their contexts cancelled, but their effects may still finish.
//
// A stop of one delegation skips the processes that cannot admit it: those that
// state an audience which none of its live tokens, or its children's, can name
// (audiencesOf). Their syncs leave the entry out.
//
// # It is not forgotten
//
// The authority keeps an entry until all that it kills has ended. A failover may
// have lost a delegation's row, but without one it cannot renew or grow, so the
// entry also outlasts any token that was signed before it (newStop). A verifier needs
// it only for that long (forVerifiers). A lease says up to which time entries have
// been dropped, and the verifier refuses every token that expired by then, whatever
// its own clock says (Set.Compact).
//
// # What this rests on
//
// Clocks must run at the same rate to within a tenth, and agree to within two
// minutes. The database must not lose a process's row or a stop. If it loses a stop,
// the authority suspends itself as soon as its own cache or a verifier's last lease
// shows that (readState and checkWitness).
//
// docs/stop.md has the reasons for the skipping, and a model that spin checks.
//
// A [Stream] is no part of the proof. It brings entries sooner, and while the
// authority is out of reach, but it grants no lease.
package revocation

import "context"

// Kind says what an [Entry] names.
type Kind string

// The kinds of entry.
const (
	Delegation Kind = "delegation" // one delegation, by id
	Agent      Kind = "agent"      // every delegation that a DID holds
	Subject    Kind = "subject"    // every chain that acts for a subject
	All        Kind = "all"        // every chain
	SigningKey Kind = "key"        // every token under a key id, whatever its epoch
)

// Entry is one revocation. It ends what it names and everything below that.
type Entry struct {
	Number uint64 `json:"number"`
	Kind   Kind   `json:"kind"`
	Target string `json:"target,omitzero"`
	// Until is the Unix time after which the entry may be forgotten. In the record,
	// all that it kills has ended by then; in a sync or a stream, all its tokens.
	Until int64 `json:"until"`
}

// Position is a place in an authority's log. A restore from a backup starts a
// higher generation.
type Position struct {
	Generation uint64
	Number     uint64
}

// Stream carries signed entries from an authority to its verifiers. It is not
// trusted: it may lose, repeat or invent entries without a stopped chain being
// admitted. Package revocation/redis provides one.
type Stream interface {
	// Last returns the position of the issuer's newest entry, or zero.
	Last(ctx context.Context, issuer string) (Position, error)
	// Append adds an entry. A position at or below the last is ignored.
	Append(ctx context.Context, issuer string, at Position, signed string) error
	// Follow delivers the entries after a position, in order, until ctx ends
	// or the connection fails.
	Follow(ctx context.Context, issuer string, after Position, deliver func(signed string)) error
}
