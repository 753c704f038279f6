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
)

const (
	// maxAgentRequests bounds the memory that a flood can take, and keeps it
	// from crowding out syncs and operators.
	maxAgentRequests = 512
	agentQueueTime   = 5 * time.Second
	bodyTimeout      = 30 * time.Second
)

// handlerFunc leaves the writing of an error to the router.
type handlerFunc func(http.ResponseWriter, *http.Request) error

func (h handlerFunc) echo(c echo.Context) error { return h(c.Response(), c.Request()) }

func (s *Server) routes() http.Handler {
	a, oauth, agents := s.authority, exchange.New(s.authority, s.providers), newGate(maxAgentRequests)
	e := echo.New()
	e.HTTPErrorHandler = s.writeError
	e.Pre(s.stripIssuerPath())

	e.GET(api.MetadataPath, s.metadata)
	e.GET(openIDPath, s.metadata)
	e.GET(api.KeysPath, s.jwks)
	e.GET(authorizePath, noAuthorization)
	e.GET("/healthz", func(c echo.Context) error { return c.String(http.StatusOK, "ok\n") })
	e.GET("/readyz", s.ready)

	e.POST(api.TokenPath, agents.admit(oauth.Token).echo)
	e.POST(api.IntrospectPath, agents.admit(oauth.Introspect).echo)
	// A revocation may wait out a lease, and must not hold up tokens meanwhile.
	e.POST(api.RevocationPath, newGate(maxAgentRequests).admit(oauth.Revoke).echo)

	// A replayed sync gains nothing, and verifiers send too many to remember.
	e.POST(api.Sync.Path, s.longIf(a.Enrolled, api.Sync.Path, signed(s, api.Sync, a.Sync)).echo)
	route(s, e, api.Leave, a.Leave)

	route(s, e, api.Enrol, a.Enrol)
	route(s, e, api.Parties, s.reports.Parties)
	route(s, e, api.Delegations, s.reports.Delegations)
	route(s, e, api.Inspect, s.reports.Inspect)
	route(s, e, api.Revoke, a.Revoke)
	route(s, e, api.Halted, s.reports.Halted)
	route(s, e, api.Resume, a.Resume)
	s.operationRoutes(e)
	s.supervisionRoutes(e)
	s.consoleRoutes(e)
	s.evidenceRoutes(e)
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

func newGate(size int) gate { return make(gate, size) }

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
