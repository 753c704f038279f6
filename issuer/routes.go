package issuer

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/mandat/mandat/internal/server/console"
	"github.com/mandat/mandat/internal/server/passkey"
	"github.com/mandat/mandat/internal/server/report"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// handlerFunc leaves the writing of an error to the router.
type handlerFunc func(http.ResponseWriter, *http.Request) error

func (h handlerFunc) echo(c echo.Context) error { return h(c.Response(), c.Request()) }

func (s *Server) routes() http.Handler {
	a, v, g, oauth := s.authority, s.supervisor, s.gates, s.oauth
	e := echo.New()
	e.HTTPErrorHandler = s.writeError
	e.Pre(s.stripIssuerPath())
	if s.apps != nil {
		e.Pre(shareWithPages)
	}
	s.meters.serve(e)

	e.GET(api.MetadataPath, s.metadata)
	e.GET(openIDPath, s.metadata)
	e.GET(api.AuthZENPath, s.authZENMetadata)
	e.GET(api.KeysPath, s.jwks, s.public)
	e.GET(api.AuthorizePath, s.authorize)
	e.GET("/healthz", func(c echo.Context) error { return c.String(http.StatusOK, "ok\n") })
	e.GET("/readyz", s.ready, s.public)
	for _, path := range []string{api.ConsolePath, console.SignInPath} {
		e.Any(path, echo.WrapHandler(s.console))
		e.Any(path+"/*", echo.WrapHandler(s.console))
	}

	e.POST(api.TokenPath, handlerFunc(oauth.Token).echo)
	if s.apps != nil {
		e.POST(api.RegisterPath, handlerFunc(oauth.Register).echo)
	}
	e.POST(api.IntrospectPath, handlerFunc(oauth.Introspect).echo)
	e.POST(api.RevocationPath, handlerFunc(oauth.Revoke).echo)
	e.POST(signalsPath, handlerFunc(s.signal).echo)
	signed(s, e, api.Durable, g.Whose, maxRequestBytes, behind(g.Tokens, oauth.Durable))

	e.POST(api.EvaluationPath, s.host(api.EvaluationPath, v.Evaluate).echo)
	e.POST(api.QuestionPath, s.host(api.QuestionPath, v.Question).echo)
	signed(s, e, api.Supervise, g.WhoseAmongStaff, maxRequestBytes, s.supervise)
	signed(s, e, api.Onward, g.WhoseAmongStaff, maxRequestBytes, s.onward)
	signed(s, e, api.HandOut, g.WhoseAmongStaff, maxRequestBytes, s.handOut)
	signed(s, e, api.LiveAccounts, g.WhoseAmongStaff, maxRequestBytes, behind(g.Tokens, s.links.Live))
	signed(s, e, api.RequestPlan, g.Whose, maxRequestBytes, behind(g.Decisions, v.RequestPlan))
	// A replay gains nothing that the first reply did not hold.
	signed(s, e, api.FetchGrant, g.Whose, maxFetchBytes, s.fetchGrant)
	signed(s, e, api.Usable, g.Whose, maxRequestBytes, behind(g.Decisions, a.Usable))
	// These tell an agent only how its own delegation or request stands.
	signed(s, e, api.Watch, g.Whose, maxHeldBytes, s.watch)
	signed(s, e, api.AwaitApproval, g.Whose, maxHeldBytes, behind(g.Held, v.Await))

	// A replayed sync gains nothing, and verifiers send too many to remember.
	signed(s, e, api.Sync, g.WhoseAmongStaff, maxRequestBytes, staffFirst(g.Tokens, a.Sync))
	// A replayed batch is dropped by its id.
	signed(s, e, event.Ship, g.WhoseAmongStaff, maxRequestBytes, behind(g.Shipments, a.Ship))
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
	route(s, e, api.Passkeys, passkey.On(a).List)
	route(s, e, api.RemovePasskey, passkey.On(a).Withdraw)
	route(s, e, api.Budgets, v.Budgets)
	route(s, e, api.SignIn, s.console.Link)
	// Its key is a stranger until this succeeds.
	signed(s, e, api.OperatorLogin, g.WhoseAmongStaff, maxHeldBytes, behind(g.Public, s.people.Login))
	route(s, e, api.OperatorLogout, s.people.Logout)
	route(s, e, api.Parties, s.reports.Parties)
	route(s, e, api.Delegations, s.reports.Delegations)
	route(s, e, api.Inspect, s.reports.Inspect)
	route(s, e, api.WhoCan, report.Tools{Reporter: s.reports, Supervisor: v}.WhoCan)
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

// public bounds what anybody can make the database do at a route.
func (s *Server) public(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		return s.gates.Public.Pass(c.Request().Context(), c.Path(), func() error { return next(c) })
	}
}
