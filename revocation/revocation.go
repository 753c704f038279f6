// Package revocation defines the stop.
//
// Its law: once a revocation reports success, no verifier admits another call
// from that chain, and the chain can neither grow nor renew.
//
// Revocations form one gapless, numbered log. Every link of a chain carries an
// epoch, the log's head when the link was made, and an [Entry] kills the
// matching links with a lower epoch. A stop is therefore one entry however
// large the tree, and is never undone.
//
// Entries reach a verifier in two ways. A [Stream] makes the stop fast, and
// works while the authority is out of reach. The lease makes it certain: a
// verifier admits calls only for a short time after the authority last vouched
// for its copy of the log, and a revocation waits until every verifier has
// either acknowledged the entry or outlived its lease.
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
	// Until is the Unix time by which all that the entry kills has ended of
	// its own accord. After it the entry may be forgotten.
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
