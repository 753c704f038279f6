package dpop

import (
	"errors"
	"time"

	"github.com/mandat/mandat/did"
)

// ErrTooOld is [CheckPast]'s refusal of a proof that is sound but for its age.
var ErrTooOld = errors.New("the DPoP proof is too old")

// CheckPast checks the proof of a request that another server has taken: holder
// signed it for a token, at most maxAge ago. It returns the request's normalised
// URL, which the caller must judge.
func CheckPast(proof, tokenHash string, holder did.DID, maxAge time.Duration, now time.Time) (_ Proof, url string, err error) {
	checked, c, err := open(proof, holder, nil)
	if err != nil {
		return Proof{}, "", err
	}
	// It is held to the window only if it is from the future.
	then := now
	if checked.IssuedAt.Before(now) {
		then = checked.IssuedAt
	}
	if err := c.cover(Request{Method: c.Method, URL: c.URL, TokenHash: tokenHash}, then); err != nil {
		return Proof{}, "", err
	}
	if now.Sub(checked.IssuedAt) >= maxAge {
		return Proof{}, "", ErrTooOld
	}
	if url, err = Normalize(c.URL); err != nil {
		return Proof{}, "", err
	}
	return checked, url, nil
}
