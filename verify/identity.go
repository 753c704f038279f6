package verify

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/token"
)

// sender is a request's token, and the proof that its holder sent the request.
type sender struct {
	token *token.Token
	proof string
}

// identify establishes who sent a request. An expired token still identifies
// its holder; checkStop refuses it.
func (v *Verifier) identify(r *http.Request, read readBody) (sender, *Error) {
	t, refusal := v.openToken(r)
	if refusal != nil {
		return sender{}, refusal
	}
	proofs := r.Header["Dpop"]
	if len(proofs) != 1 {
		return sender{}, refuse(ReasonInvalidProof, "the request needs exactly one DPoP header", hintProof)
	}
	want := dpop.Request{Method: r.Method, URL: v.audience.Public(r), TokenHash: t.Hash}
	if v.audience.Escapes(want.URL) {
		return sender{}, refuse(ReasonInvalidProof, "the request's path leads out of "+v.Audience(), "remove its dot segments")
	}
	proof, err := dpop.Check(proofs[0], want, t.Holder, v.config.Now())
	if err != nil {
		return sender{}, refuse(ReasonInvalidProof, err.Error(), hintProof)
	}
	fresh, err := v.config.Replays.Use(r.Context(), proof.ID, proof.IssuedAt)
	if err != nil {
		return sender{}, refuse(ReasonUnavailable, "the verifier cannot tell whether the proof was used before", hintRetry)
	}
	if !fresh {
		return sender{}, refuse(ReasonInvalidProof, "the proof was used before, or is older than the record of used proofs", hintProof)
	}
	if refusal := v.checkBody(r, proof.BodyHash, read); refusal != nil {
		return sender{}, refusal
	}
	return sender{t, proofs[0]}, nil
}

func (v *Verifier) openToken(r *http.Request) (*token.Token, *Error) {
	const hint = "send \"Authorization: DPoP TOKEN\" and a DPoP proof, as \"mandat call\" and the SDKs do"
	headers := r.Header["Authorization"]
	if len(headers) != 1 {
		return nil, refuse(ReasonInvalidToken, "the request needs exactly one Authorization header", hint)
	}
	scheme, compact, _ := strings.Cut(headers[0], " ")
	if !strings.EqualFold(scheme, "DPoP") {
		return nil, refuse(ReasonInvalidToken, "the authorization scheme is not DPoP; there are no bearer tokens", hint)
	}
	t, err := v.tokens.Open(r.Context(), strings.TrimSpace(compact), v.config.Now())
	switch {
	case errors.Is(err, client.ErrUnreachable):
		return nil, refuse(ReasonUnavailable, "the token's signing key is unknown, and the authority is out of reach", hintRetry)
	case errors.Is(err, stop.ErrKeyRevoked):
		return nil, refuse(ReasonExpired, err.Error(), "refresh the token")
	case err != nil && !errors.Is(err, token.ErrExpired):
		return nil, refuse(ReasonInvalidToken, err.Error(), "get a token from "+v.Issuer())
	case !t.IsFor(v.Audience()):
		return nil, refuse(ReasonInvalidToken, "the token is not for "+v.Audience(),
			fmt.Sprintf("the delegation needs the audience %q", v.name))
	}
	return t, nil
}

// readBody is what a handler already took from a request's body.
type readBody struct {
	certain []byte // the body
	likely  []byte // the body, if the request turns out to be drained
}

func (c Call) readBody() readBody { return readBody{c.Body, c.Args} }

func (v *Verifier) checkBody(r *http.Request, signedHash string, read readBody) *Error {
	if signedHash == "" {
		if v.config.RequireBodyHash && r.ContentLength != 0 {
			return refuse(ReasonInvalidProof, "the proof has no bh claim", "add the body's base64url SHA-256 to the proof as bh")
		}
		return nil
	}
	body := read.certain
	if body == nil {
		var refusal *Error
		if body, refusal = v.bufferBody(r); refusal != nil {
			return refusal
		}
		if len(body) == 0 && r.ContentLength != 0 {
			body = read.likely
		}
	}
	if dpop.Hash(body) != signedHash {
		return refuse(ReasonInvalidProof, "the body is not the one that the proof signs", hintProof)
	}
	return nil
}

// bufferBody reads what is left of the body, and puts it back for the handler.
func (v *Verifier) bufferBody(r *http.Request) ([]byte, *Error) {
	if r.Body == nil || r.Body == http.NoBody {
		return nil, nil
	}
	var body []byte
	var err error
	if r.ContentLength <= v.config.MaxBody {
		body, err = io.ReadAll(io.LimitReader(r.Body, v.config.MaxBody+1))
	}
	if max(r.ContentLength, int64(len(body))) > v.config.MaxBody {
		return nil, refuse(ReasonTooLarge, fmt.Sprintf("the body is over %d bytes", v.config.MaxBody), "send less at once")
	}
	if err != nil && !errors.Is(err, http.ErrBodyReadAfterClose) {
		return nil, refuse(ReasonInvalidProof, "the body could not be read to its end", hintRetry)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body, nil
}
