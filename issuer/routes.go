package issuer

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/mandat/mandat/exchange"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

const (
	// maxAgentRequests bounds the memory that a flood can take, and keeps it
	// from crowding out syncs and operators.
	maxAgentRequests = 512
	maxHeldRequests  = 20_000 // agents that wait for a stop or an approval
	maxShipments     = 64     // batches of decisions
	agentQueueTime   = 5 * time.Second
	bodyTimeout      = 30 * time.Second
)

// handlerFunc leaves the writing of an error to the router.
type handlerFunc func(http.ResponseWriter, *http.Request) error

func (h handlerFunc) echo(c echo.Context) error { return h(c.Response(), c.Request()) }

func (s *Server) routes() http.Handler {
	a, v, oauth, agents := s.authority, s.supervisor, exchange.New(s.authority, s.providers), make(gate, maxAgentRequests)
	e := echo.New()
	e.HTTPErrorHandler = s.writeError
	e.Pre(s.stripIssuerPath())
	s.meters.serve(e)

	e.GET(api.MetadataPath, s.metadata)
	e.GET(openIDPath, s.metadata)
	e.GET(api.AuthZENPath, s.authZENMetadata)
	e.GET(api.KeysPath, s.jwks)
	e.GET(authorizePath, noAuthorization)
	e.GET("/healthz", func(c echo.Context) error { return c.String(http.StatusOK, "ok\n") })
	e.GET("/readyz", s.ready)
	e.Any(api.ConsolePath, echo.WrapHandler(s.console))
	e.Any(api.ConsolePath+"/*", echo.WrapHandler(s.console))

	e.POST(api.TokenPath, agents.admit(oauth.Token).echo)
	e.POST(api.IntrospectPath, agents.admit(oauth.Introspect).echo)
	// A revocation may wait out a lease, and must not hold up tokens meanwhile.
	e.POST(api.RevocationPath, make(gate, maxAgentRequests).admit(oauth.Revoke).echo)

	// Decisions have their own gate, so that a flood of exchanges fails no call.
	decisions, held := make(gate, maxAgentRequests), make(gate, maxHeldRequests)
	e.POST(api.EvaluationPath, decisions.admit(s.evaluate).echo)
	gated(s, e, decisions, api.Supervise, v.Supervise)
	gated(s, e, decisions, api.RequestPlan, v.RequestPlan)
	// These tell an agent only how its own delegation or request stands.
	e.POST(api.Watch.Path, held.admit(small(signed(s, api.Watch, a.Watch))).echo)
	e.POST(api.AwaitApproval.Path, held.admit(small(signed(s, api.AwaitApproval, v.Await))).echo)

	// A replayed sync gains nothing, and verifiers send too many to remember.
	e.POST(api.Sync.Path, s.longIf(a.Enrolled, api.Sync.Path, signed(s, api.Sync, a.Sync)).echo)
	gated(s, e, make(gate, maxShipments), event.Ship, a.Ship) // a replayed batch is dropped by its id
	route(s, e, api.Leave, a.Leave)

	route(s, e, api.Enrol, a.Enrol)
	route(s, e, api.Apply, a.Apply)
	route(s, e, api.Rekey, a.Rekey)
	route(s, e, api.Remove, a.Remove)
	route(s, e, api.Rotate, a.Rotate)
	route(s, e, api.Revoke, a.Revoke)
	route(s, e, api.Resume, a.Resume)
	route(s, e, api.Approvals, v.Approvals)
	route(s, e, api.Answer, v.Answer)
	route(s, e, api.Withdraw, v.Withdraw)
	route(s, e, api.Budgets, v.Budgets)
	route(s, e, api.SignIn, s.console.Link)
	route(s, e, api.Parties, s.reports.Parties)
	route(s, e, api.Delegations, s.reports.Delegations)
	route(s, e, api.Inspect, s.reports.Inspect)
	route(s, e, api.Halted, s.reports.Halted)
	route(s, e, api.Keys, s.reports.Keys)
	route(s, e, event.List, s.reports.Entries)
	route(s, e, event.Explain, s.reports.Explain)
	route(s, e, event.Export, s.reports.Export)
	route(s, e, event.Receipt, s.reports.Receipt)
	route(s, e, event.Checkpoint, s.reports.Checkpoint)
	route(s, e, event.Health, s.reports.Health)
	return e
}

// stripIssuerPath serves an issuer with a path alike whether or not a proxy
// has stripped it, and its metadata also where RFC 8414 and AuthZEN put that: before the path.
func (s *Server) stripIssuerPath() echo.MiddlewareFunc {
	var prefix string
	if u, err := url.Parse(s.URL()); err == nil {
		prefix = u.Path
	}
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			u := c.Request().URL
			if known, ok := strings.CutSuffix(u.Path, prefix); ok && slices.Contains(metadataPaths, known) {
				u.Path, u.RawPath = known, ""
			} else if rest, ok := strings.CutPrefix(u.Path, prefix+"/"); ok && prefix != "" {
				u.Path, u.RawPath = "/"+rest, ""
			}
			return next(c)
		}
	}
}

func (s *Server) writeError(err error, c echo.Context) {
	if routing, ok := errors.AsType[*echo.HTTPError](err); ok {
		refusal := api.NotFound.Errorf("no such route").WithHint("this is a Mandat authority; see %s", s.URL()+api.MetadataPath)
		if routing.Code != http.StatusNotFound {
			refusal = api.InvalidRequest.Errorf("%s", strings.ToLower(http.StatusText(routing.Code)))
		}
		refusal.Status, err = routing.Code, refusal
	}
	if !c.Response().Committed {
		api.WriteError(c.Response(), c.Request(), s.authority.Log, err)
	}
}

func (s *Server) ready(c echo.Context) error {
	if err := s.authority.Ready(c.Request().Context()); err != nil {
		return err
	}
	return c.String(http.StatusOK, "ready\n")
}

// gate lets a fixed number of requests run at once.
type gate chan struct{}

func (g gate) admit(next handlerFunc) handlerFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		select {
		case g <- struct{}{}:
		case <-r.Context().Done():
			return r.Context().Err()
		case <-time.After(agentQueueTime):
			return api.Unavailable.Errorf("the authority is overloaded").WithHint("try again shortly")
		}
		defer func() { <-g }()
		limitReading(w)
		return next(w, r)
	}
}

// limitReading keeps a slow sender from holding a place. net/http lifts the
// deadline once the body has been read.
func limitReading(w http.ResponseWriter) {
	// Not every ResponseWriter has deadlines.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout))
}

// small bounds the body of a request of which very many may be open.
func small(next handlerFunc) handlerFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		r.Body = http.MaxBytesReader(w, r.Body, 1<<10)
		return next(w, r)
	}
}
