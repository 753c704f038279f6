package verify

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/mandat/mandat/internal/check"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/dpop"
)

// identify establishes who sent a request, and that it is the one they signed.
func (v *Verifier) identify(r *http.Request, read Call, now time.Time) (check.Sender, *api.Refusal) {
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
	return sender, v.checkBody(r, sender.Proof.BodyHash, read)
}

// checkBody holds the body to its proof. A handler that took the body has put it in read.
func (v *Verifier) checkBody(r *http.Request, signedHash string, read Call) *api.Refusal {
	if signedHash == "" {
		if v.config.RequireBodyHash && r.ContentLength != 0 {
			return api.Refuse(api.ReasonInvalidProof, "the proof has no bh claim", "add the body's base64url SHA-256 to the proof as bh")
		}
		return nil
	}
	body := read.Body
	if body == nil {
		var refusal *api.Refusal
		if body, refusal = v.bufferBody(r); refusal != nil {
			return refusal
		}
		if len(body) == 0 && r.ContentLength != 0 {
			body = read.Args // the handler has drained the request
		}
	}
	if dpop.Hash(body) != signedHash {
		return api.Refuse(api.ReasonInvalidProof, "the body is not the one that the proof signs", check.HintProof)
	}
	return nil
}

// bufferBody reads what is left of the body, and puts it back for the handler.
func (v *Verifier) bufferBody(r *http.Request) ([]byte, *api.Refusal) {
	if r.Body == nil || r.Body == http.NoBody {
		return nil, nil
	}
	var body []byte
	var err error
	if r.ContentLength <= v.config.MaxBody {
		body, err = io.ReadAll(io.LimitReader(r.Body, v.config.MaxBody+1))
	}
	if max(r.ContentLength, int64(len(body))) > v.config.MaxBody {
		return nil, api.Refuse(api.ReasonTooLarge, fmt.Sprintf("the body is over %d bytes", v.config.MaxBody), "send less at once")
	}
	if err != nil && !errors.Is(err, http.ErrBodyReadAfterClose) {
		return nil, api.Refuse(api.ReasonInvalidProof, "the body could not be read to its end", check.HintRetry)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body, nil
}
