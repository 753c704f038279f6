package verify

import (
	"net/http"
	"time"

	"github.com/mandat/mandat/internal/check"
	"github.com/mandat/mandat/internal/wire/api"
)

// identify establishes who sent a request, from its headers alone.
func (v *Verifier) identify(r *http.Request, now time.Time) (check.Sender, *api.Refusal) {
	url := v.audience.Public(r)
	sender, refusal := check.Identify(r.Context(), v.tokens, check.Request{
		Method: r.Method, URL: url, Authorization: r.Header["Authorization"], DPoP: r.Header["Dpop"], Audience: v.Audience(),
	}, now)
	if refusal != nil {
		return sender, refusal
	}
	if v.audience.Escapes(url) {
		return sender, api.Refuse(api.ReasonInvalidProof, "the request's path leads out of "+v.Audience(), "remove its dot segments")
	}
	fresh, err := v.config.Replays.Use(r.Context(), sender.Proof.ID, sender.Proof.IssuedAt)
	if err != nil {
		return sender, api.Refuse(api.ReasonUnavailable, "the verifier cannot tell whether the proof was used before", check.HintRetry)
	}
	if !fresh {
		return sender, api.Refuse(api.ReasonInvalidProof, "the proof was used before, or is older than the record of used proofs", check.HintProof)
	}
	if sender.Proof.BodyHash == "" && v.config.RequireBodyHash && r.ContentLength != 0 {
		return sender, api.Refuse(api.ReasonInvalidProof, "the proof has no bh claim", "add the body's base64url SHA-256 to the proof as bh")
	}
	return sender, nil
}
