// Package console is the authority's web pages. It decides nothing: each page
// calls the authority as whoever is signed in, and shows what comes back.
//
// No value reaches a page as trusted HTML, and no GET changes anything but a callback's.
package console

import (
	"context"
	"embed"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mandat/mandat/exchange"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/connections"
	"github.com/mandat/mandat/internal/server/gate"
	"github.com/mandat/mandat/internal/server/passkey"
	"github.com/mandat/mandat/internal/server/people"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/report"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/server/supervise"
	"github.com/mandat/mandat/internal/wire/api"
)

const (
	maxFormBytes = 256 << 10
	// maxSignInBytes is the most that is read from a stranger.
	maxSignInBytes = 1 << 10
	formTimeout    = 30 * time.Second
	// maxLookups keeps strangers' guesses from taking all the database's readers.
	maxLookups = 2

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

//go:embed pages static
var files embed.FS

// Console serves the paths at and below api.ConsolePath and SignInPath, and api.AuthorizePath.
type Console struct {
	a       *authority.Authority
	s       *supervise.Supervisor
	reports report.Reporter
	keeper  passkey.Keeper
	people  *people.People
	links   *connections.Keeper
	oauth   *exchange.Endpoints
	// roleless has the places of people without a role.
	roleless gate.Gate

	host      string
	root      string // the issuer's path as browsers see it
	base      string // and the console's
	cookie    http.Cookie
	origins   *http.CrossOriginProtection
	templates sync.Map // a view and a page's name to its *template.Template
	mux       *http.ServeMux
	lookups   *semaphore.Weighted
	callbacks *semaphore.Weighted
}

// New returns a console whose upkeep runs until the authority is closed.
func New(a *authority.Authority, s *supervise.Supervisor, p *people.People, links *connections.Keeper, oauth *exchange.Endpoints, roleless gate.Gate) (*Console, error) {
	public, err := url.Parse(a.Issuer)
	if err != nil {
		return nil, err
	}
	c := &Console{
		a: a, s: s, reports: report.On(a), keeper: passkey.On(a), people: p, links: links, oauth: oauth, roleless: roleless,
		host: public.Host, root: public.EscapedPath(), base: public.EscapedPath() + api.ConsolePath,
		origins: http.NewCrossOriginProtection(), mux: http.NewServeMux(),
		lookups: semaphore.NewWeighted(maxLookups), callbacks: semaphore.NewWeighted(maxCallbacks),
	}
	c.cookie = signInCookie(public, c.base)
	// A proxy may have changed the Host header.
	if err := c.origins.AddTrustedOrigin(public.Scheme + "://" + public.Host); err != nil {
		return nil, err
	}
	c.routes()
	a.Every(time.Minute, "forget expired sign-ins", func(ctx context.Context) error {
		return a.Store.Control(ctx, func(tx *store.Tx) error { return tx.ForgetSignIns(a.Now().UnixMilli()) })
	})
	return c, nil
}

func (c *Console) routes() {
	const get, post = "GET " + api.ConsolePath, "POST " + api.ConsolePath
	c.mux.HandleFunc(get+"/static/{name}", serveStatic)
	c.handle(get+"/sign-in", c.offerSignIn)
	c.handle(post+"/sign-in", c.signIn)
	c.handle(post+"/sign-out", c.signOut)
	c.handle("GET "+SignInPath, c.beginTrip)
	c.handle("GET "+callbackPath, c.callback)
	c.handle("GET "+callbackPath+"/{provider}", c.callback)
	c.handle("GET "+api.AuthorizePath, c.authorize)
	c.handle(get+"/consent", c.asPerson(c.consent))
	c.handle(post+"/consent", c.asPerson(c.consent))

	c.handle(get, c.as(authority.MayLook, c.tree))
	c.handle(get+"/{$}", c.as(authority.MayLook, c.tree))
	c.handle(get+"/delegations/{id}", c.as(authority.MayLook, c.delegation))
	c.handle(get+"/who-can", c.as(authority.MayLook, c.whoCan))
	c.handle(get+"/verifiers", c.as(authority.MayLook, c.verifiers))

	c.handle(get+"/stop", c.as(authority.MayStop, c.previewStop))
	c.handle(post+"/stop", c.neverSilent(c.as(authority.MayStop, c.stop)))
	c.handle(post+"/resume", c.as(authority.MayStop, c.resume))

	c.handle(get+"/stops", c.as(authority.MayAudit, c.stops))
	c.handle(get+"/stops/{number}", c.as(authority.MayAudit, c.landing))
	c.handle(get+"/record", c.as(authority.MayAudit, c.record))
	c.handle(get+"/record/{id}", c.as(authority.MayAudit, c.entry))

	c.handle(get+"/approvals", c.signedIn(c.inbox))
	c.handle(get+"/approvals/{id}", c.signedIn(c.approval))
	c.handle(post+"/approvals/{id}", c.signedIn(c.answer))
	c.handle(post+"/approvals/{id}/challenge", c.signedIn(prompting(c.promptToAnswer)))
	c.handle(post+"/withdraw", c.signedIn(c.withdraw))

	c.handle(get+"/passkeys", c.signedIn(c.passkeys))
	c.handle(post+"/passkeys", c.signedIn(c.addPasskey))
	c.handle(post+"/passkeys/challenge", c.signedIn(prompting(c.promptToAdd)))
	c.handle(post+"/passkeys/remove", c.signedIn(c.removePasskey))
	c.handle(post+"/passkeys/remove/challenge", c.signedIn(prompting(c.promptToRemove)))

	c.handle(get+"/connections", c.personal(c.connections))
	c.handle(get+"/connections/{name}/callback", c.personal(c.link))
	c.handle(post+"/connections/{name}/unlink", c.personal(c.unlink))

	c.handle("/", c.signedIn(func(*visit) error { return api.NotFound.Errorf("there is no such page") }))
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range map[string]string{
		"Content-Security-Policy":      contentPolicy,
		"Cache-Control":                "no-store",
		"Cross-Origin-Opener-Policy":   "same-origin",
		"Cross-Origin-Resource-Policy": "same-origin",
		"Referrer-Policy":              "same-origin",
		"X-Content-Type-Options":       "nosniff",
	} {
		w.Header().Set(name, value)
	}
	c.mux.ServeHTTP(w, withoutMine(r))
}

func serveStatic(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "max-age=300")
	http.ServeFileFS(w, r, files, "static/"+r.PathValue("name")) //nolint:gosec // files holds only what is public
}

// visit is one request. Its operator and its person are zero until a sign-in has been found.
type visit struct {
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context

	by       authority.Requester
	operator store.Party
	person   *provider.Identity
	signedIn time.Time
	// secret is what the token in forms is made from.
	secret string
	// view is minePath in an operator's view of their own, and else empty.
	view string
	// inside is set for a page with the menu.
	inside bool
}

// field returns a value of a POST's form, or of a GET's query.
func (v *visit) field(name string) string {
	if v.r.Method == http.MethodPost {
		return v.r.PostForm.Get(name)
	}
	return v.r.URL.Query().Get(name)
}

type handler func(*visit) error

// handle turns an error into a page.
func (c *Console) handle(pattern string, h handler) {
	c.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		v := &visit{w: w, r: r, ctx: r.Context()}
		v.view, _ = v.ctx.Value(viewKey{}).(string)
		if c.origins.Check(r) != nil {
			c.showError(v, api.AccessDenied.Errorf("another site sent this form, so nothing was done"))
		} else if err := h(v); err != nil {
			c.showError(v, err)
		}
	})
}

func (v *visit) readForm(limit int64) error {
	if v.r.Method == http.MethodPost {
		// Not every ResponseWriter has deadlines.
		_ = http.NewResponseController(v.w).SetReadDeadline(time.Now().Add(formTimeout))
	}
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, limit)
	if v.r.ParseForm() != nil {
		return api.InvalidRequest.Errorf("the form is malformed, or over %d bytes", limit)
	}
	return nil
}

// redirect sends the browser to a path of the console.
func (c *Console) redirect(v *visit, path string) error { return seeOther(v, c.base+v.view+path) }

func seeOther(v *visit, location string) error {
	v.w.Header().Set("Location", location)
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}
