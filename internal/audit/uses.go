package audit

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/wire/event"
)

// maxUses bounds the proofs that are compared with each other, to 32 MB.
const maxUses = 4_000_000

var usesSeed = maphash.MakeSeed()

// uses counts the proofs that bought more than one call or delegation.
type uses struct {
	proofs   []uint64
	repeated int64
}

func (u *uses) add(e *event.Event) {
	var proof string
	if e.Delegation != nil || e.Reissue != nil {
		proof = e.Proof
	} else if e.Decision != nil && e.Decision.Verdict == event.Allowed {
		proof = e.Decision.Proof
	}
	// Only the signed part: a signature can have several spellings.
	if end := strings.LastIndexByte(proof, '.'); end > 0 {
		u.proofs = append(u.proofs, maphash.String(usesSeed, proof[:end]))
	}
	if len(u.proofs) == maxUses {
		u.settle()
	}
}

// settle compares and forgets the proofs so far, and returns the whole count.
func (u *uses) settle() int64 {
	slices.Sort(u.proofs)
	u.repeated += int64(len(u.proofs) - len(slices.Compact(u.proofs)))
	u.proofs = u.proofs[:0]
	return u.repeated
}
