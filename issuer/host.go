package issuer

import (
	"errors"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/labstack/echo/v4"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/token"
)

// maxHeldRequests bounds the agents that wait for a stop or an approval.
const maxHeldRequests = 20_000

func (s *Server) supervisionRoutes(e *echo.Echo) {
	// Decisions have their own gate, so that a flood of exchanges fails no call.
	decisions, held, v := newGate(maxAgentRequests), newGate(maxHeldRequests), s.supervisor
	e.GET(api.AuthZENPath, s.authZENMetadata)
	e.POST(api.EvaluationPath, decisions.admit(s.evaluate).echo)
	gated(s, e, decisions, api.Supervise, v.Supervise)
	gated(s, e, decisions, api.RequestPlan, v.RequestPlan)
	// These tell an agent only how its own delegation or request stands.
	e.POST(api.Watch.Path, held.admit(small(signed(s, api.Watch, s.authority.Watch))).echo)
	e.POST(api.AwaitApproval.Path, held.admit(small(signed(s, api.AwaitApproval, v.Await))).echo)

	route(s, e, api.Approvals, v.Approvals)
	route(s, e, api.Answer, v.Answer)
	route(s, e, api.Withdraw, v.Withdraw)
	route(s, e, api.Budgets, v.Budgets)
}

// small bounds the body of a request of which very many may be open.
func small(next handlerFunc) handlerFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		r.Body = http.MaxBytesReader(w, r.Body, 1<<10)
		return next(w, r)
	}
}

func (s *Server) authZENMetadata(c echo.Context) error {
	return c.JSON(http.StatusOK, map[string]string{
		"policy_decision_point":      s.URL(),
		"access_evaluation_endpoint": s.URL() + api.EvaluationPath,
	})
}

// evaluate is the host verifier's endpoint. As AuthZEN has it, a refused call is
// a 200 that says no; only a caller who is not identified gets a 401.
func (s *Server) evaluate(w http.ResponseWriter, r *http.Request) error {
	if id := r.Header.Get("X-Request-Id"); id != "" {
		w.Header().Set("X-Request-Id", id)
	}
	t, err := s.presentedToken(r)
	if errors.Is(err, stop.ErrKeyRevoked) { // as for an expired token, after which clients refresh
		api.Write(w, http.StatusOK, api.Verdict{Context: api.Ruling{Reason: api.ReasonExpired, Message: err.Error(), Hint: "refresh the token"}})
		return nil
	}
	if err != nil {
		return challenge(w, err)
	}
	body, err := api.ReadBody(r, "application/json", maxRequestBytes)
	if err != nil {
		return err
	}
	by, err := s.authority.Prove(r, authority.Signed{Path: api.EvaluationPath, BodyHash: dpop.Hash(body), Token: t})
	if err != nil {
		return challenge(w, err)
	}
	var question api.Evaluation
	if err := json.Unmarshal(body, &question); err != nil {
		return api.InvalidRequest.Errorf("the request's JSON: %s", api.DescribeJSONError(err))
	}
	verdict, err := s.supervisor.Evaluate(r.Context(), by, t, question)
	if err != nil {
		return challenge(w, err)
	}
	api.Write(w, http.StatusOK, verdict)
	return nil
}

// presentedToken accepts an expired token, so that its refusal is recorded.
func (s *Server) presentedToken(r *http.Request) (*token.Token, error) {
	scheme, compact, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "DPoP") || len(r.Header["Authorization"]) != 1 {
		return nil, api.InvalidToken.Errorf("the request needs one header \"Authorization: DPoP TOKEN\"")
	}
	t, err := s.authority.Tokens.Open(r.Context(), strings.TrimSpace(compact), s.authority.Now())
	switch {
	case t != nil:
		return t, nil
	case api.Unavailable.Is(err), errors.Is(err, stop.ErrKeyRevoked):
		return nil, err
	}
	return nil, api.InvalidToken.Errorf("%v", err)
}

// challenge gives a bad token or proof the form that a verifier would.
func challenge(w http.ResponseWriter, err error) error {
	e, ok := errors.AsType[*api.Error](err)
	switch {
	case ok && api.InvalidToken.Is(e):
		e.Reason = "invalid_token"
	case ok && api.InvalidProof.Is(e):
		e.Reason, e.Status = "invalid_proof", http.StatusUnauthorized
	default:
		return err
	}
	w.Header().Set("WWW-Authenticate", `DPoP error="`+e.Code+`", algs="EdDSA Ed25519"`)
	return e
}
