package issuer

import (
	"context"
	"errors"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/labstack/echo/v4"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mandat/mandat/internal/check"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/gate"
	"github.com/mandat/mandat/internal/server/supervise"
	"github.com/mandat/mandat/internal/text/strictjson"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/intake"
	"github.com/mandat/mandat/internal/wire/token"
)

func (s *Server) authZENMetadata(c echo.Context) error {
	return c.JSON(http.StatusOK, map[string]string{
		"policy_decision_point":      s.URL(),
		"access_evaluation_endpoint": s.URL() + api.EvaluationPath,
	})
}

// evaluator is one of the supervisor's ways to rule on a call at the host.
type evaluator func(context.Context, authority.Requester, *token.Token, api.Evaluation) (api.Verdict, error)

// host is an endpoint of the host verifier. As AuthZEN has it, a refused call is
// a 200 that says no; only a caller who is not identified gets a 401.
func (s *Server) host(path string, rule evaluator) handlerFunc {
	return func(w http.ResponseWriter, r *http.Request) error { return s.evaluate(w, r, path, rule) }
}

func (s *Server) evaluate(w http.ResponseWriter, r *http.Request, path string, rule evaluator) error {
	if id := r.Header.Get("X-Request-Id"); id != "" {
		w.Header().Set("X-Request-Id", id)
	}
	a := s.authority
	// With no audience here, a token for others gets a recorded no.
	sender, refusal := check.Identify(r.Context(), a.Tokens.Unfetched, check.Request{
		Method: r.Method, URL: s.URL() + path, Authorization: r.Header["Authorization"], DPoP: r.Header["Dpop"],
	}, a.Now())
	if refusal != nil {
		return unidentified(w, r, refusal)
	}
	ctx, t := r.Context(), sender.Token
	if intake.IsLong(r) && s.supervisor.LongExpired(t) {
		by, err := authority.Signed{BodyHash: sender.Proof.BodyHash}.By(sender.Proof) // it can only be refused
		if err != nil {
			return err
		}
		return s.answer(ctx, w, t, func() (api.Verdict, error) { return s.supervisor.RefuseUnread(ctx, by, t) })
	}
	body, release, err := s.gates.Read(w, r, gate.Sender{Owner: t.Lead()}, "application/json", maxRequestBytes)
	defer release()
	if err != nil {
		return err
	}
	by, err := authority.Signed{BodyHash: dpop.Hash(body)}.By(sender.Proof)
	if err != nil {
		return asAtVerifier(err)
	}
	by.Trace = api.ParseTrace(r.Header[api.TraceHeader]...)
	var question api.Evaluation
	if err := json.Unmarshal(body, &question, strictjson.ShortLists); err != nil {
		return api.InvalidRequest.Errorf("the request's JSON: %s", api.DescribeJSONError(err))
	}
	return s.answer(ctx, w, t, func() (api.Verdict, error) {
		t, err := a.Tokens.WithGrant(ctx, t)
		if lost, ok := errors.AsType[*api.Error](err); ok && lost.Reason == api.ReasonExpired { // on this answer clients refresh
			return api.Verdict{Context: api.Ruling{Reason: lost.Reason, Message: lost.Message, Hint: lost.Hint}}, nil
		} else if err != nil {
			return api.Verdict{}, err
		}
		return rule(ctx, by, t, question)
	})
}

// answer decides in a place of the token's lead, and replies once it has left that.
func (s *Server) answer(ctx context.Context, w http.ResponseWriter, t *token.Token, decide func() (api.Verdict, error)) error {
	var verdict api.Verdict
	err := s.gates.Decisions.Pass(ctx, t.Lead(), func() (err error) {
		verdict, err = decide()
		return err
	})
	if err != nil {
		return asAtVerifier(err)
	}
	api.Write(w, http.StatusOK, verdict)
	return nil
}

// unrecorded counts what the record leaves out, for the replica's metrics.
func unrecorded(v *supervise.Supervisor) prometheus.Collector {
	return prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: metricsPrefix + "unrecorded_refusals_total", Help: "Repeated refusals of expired or stopped tokens, which have no entry.",
	}, func() float64 { return float64(v.Unrecorded()) })
}

// unidentified answers a request whose token or proof was refused.
func unidentified(w http.ResponseWriter, r *http.Request, refusal *api.Refusal) error {
	code := api.InvalidToken
	switch refusal.Reason {
	case api.ReasonExpired: // its signing key was revoked, and on this answer clients refresh
		api.Write(w, http.StatusOK, api.Verdict{Context: api.Ruling{Reason: refusal.Reason, Message: refusal.Message, Hint: refusal.Hint}})
		return nil
	case api.ReasonUnavailable:
		code = api.Unavailable
	case api.ReasonInvalidProof:
		code = api.InvalidProof
	}
	if _, presented := check.Presented(r.Header["Authorization"]); !presented {
		w.Header().Set("WWW-Authenticate", api.Challenge(""))
	}
	return asAtVerifier(code.Errorf("%s", refusal.Message).WithReason(refusal.Reason).WithHint("%s", refusal.Hint))
}

// asAtVerifier makes a bad proof a 401, where the token endpoint's is a 400.
func asAtVerifier(err error) error {
	if e, ok := errors.AsType[*api.Error](err); ok && api.InvalidProof.Is(e) {
		e.Reason, e.Status = api.ReasonInvalidProof, http.StatusUnauthorized
	}
	return err
}
