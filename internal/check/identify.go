package check

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/token"
)

// HintProof goes with a refused proof.
const HintProof = "sign a new proof for each request, with the key that the token is bound to"

// Request is what identifies a sender.
type Request struct {
	// URL is the public one.
	Method, URL string
	// Authorization and DPoP hold the values of those headers.
	Authorization, DPoP []string
	// Audience, if set, makes the holder of a token for others a stranger.
	Audience string
	// AcceptBearer lets a bearer token for that audience stand without a proof.
	AcceptBearer bool
}

// Sender is a token, and the proof that its holder sent the request. A bearer has no proof.
type Sender struct {
	Token *token.Token
	Proof dpop.Proof
}

// Identify establishes who sent a request. An expired token still identifies its
// holder, so that [Judge]'s refusal can be recorded. The caller must use the proof
// up, and hold the body to it.
func Identify(ctx context.Context, tokens *token.Opener, r Request, now time.Time) (Sender, *api.Refusal) {
	const hint = `send "Authorization: DPoP TOKEN" and a DPoP proof, as "mandat call" and the SDKs do`
	if len(r.Authorization) != 1 {
		return Sender{}, api.Refuse(api.ReasonInvalidToken, "the request needs exactly one Authorization header", hint)
	}
	compact, presented := Presented(r.Authorization)
	var asBearer bool
	if !presented && r.AcceptBearer {
		if compact, asBearer = PresentedBearer(r.Authorization); !asBearer {
			return Sender{}, api.Refuse(api.ReasonInvalidToken, "the authorization scheme is neither DPoP nor Bearer", hint)
		}
	}
	if !presented && !asBearer {
		return Sender{}, api.Refuse(api.ReasonInvalidToken, "the authorization scheme is not DPoP, and no bearer token is accepted here", hint)
	}
	t, err := tokens.Open(ctx, compact, now)
	switch {
	case api.Unavailable.Is(err):
		return Sender{}, api.Refuse(api.ReasonUnavailable, "the token's signing key is unknown, and the authority's keys are out of reach", HintRetry)
	case errors.Is(err, stop.ErrKeyRevoked):
		return Sender{}, Stopped(err)
	case err != nil && !errors.Is(err, token.ErrExpired):
		return Sender{}, api.Refuse(api.ReasonInvalidToken, err.Error(), "get a token from "+tokens.Issuer())
	case r.Audience != "" && !t.IsFor(r.Audience):
		return Sender{}, api.Refuse(api.ReasonInvalidToken, "the token is not for "+r.Audience, "the delegation needs this verifier among its audiences")
	case asBearer && !t.Bearer():
		return Sender{}, api.Refuse(api.ReasonInvalidToken, "the token is bound to a key, and never works as a bearer", hint)
	case t.Bearer() && !asBearer:
		return Sender{}, api.Refuse(api.ReasonInvalidToken, "the token is a bearer, and never works under the DPoP scheme", `send "Authorization: Bearer TOKEN" to its own verifier`)
	case asBearer:
		return Sender{Token: t}, nil
	}
	proof, err := Proof(r.DPoP, dpop.Request{Method: r.Method, URL: r.URL, TokenHash: t.Hash, Memo: t.Proofs}, t.Holder, now)
	if err != nil {
		return Sender{}, api.Refuse(api.ReasonInvalidProof, err.Error(), HintProof)
	}
	return Sender{t, proof}, nil
}

// Presented returns the first token that was sent under the DPoP scheme.
func Presented(authorization []string) (compact string, presented bool) {
	return under("DPoP", authorization)
}

// PresentedBearer is [Presented] for the Bearer scheme.
func PresentedBearer(authorization []string) (compact string, presented bool) {
	return under("Bearer", authorization)
}

func under(want string, authorization []string) (compact string, presented bool) {
	for _, value := range authorization {
		if scheme, compact, _ := strings.Cut(value, " "); strings.EqualFold(scheme, want) {
			return strings.TrimSpace(compact), true
		}
	}
	return "", false
}

// Proof is [dpop.Check] for the values of a request's DPoP header.
func Proof(values []string, want dpop.Request, holder did.DID, now time.Time) (dpop.Proof, error) {
	if len(values) != 1 {
		return dpop.Proof{}, errors.New("the request needs exactly one DPoP header")
	}
	return dpop.Check(values[0], want, holder, now)
}
