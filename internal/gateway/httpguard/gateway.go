// Package httpguard checks calls in front of a plain HTTP API.
//
// Its law: forward what was sent, and refuse only what a limit could misjudge.
// The path, the query and the body go on byte for byte. Servers read some of
// them differently, so each part has a list of readings (path.go, fields.go,
// body.go), and the grant must allow every combination (readings.go). What has
// no reading that can be trusted is an unread null, which passes only where no
// limit looks. A dot segment and a method override (override.go) never pass.
package httpguard

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"github.com/mandat/mandat/internal/gateway/account"
	"github.com/mandat/mandat/internal/gateway/relay"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/audience"
	"github.com/mandat/mandat/internal/wire/intake"
	"github.com/mandat/mandat/internal/wire/urlpath"
	"github.com/mandat/mandat/verify"
)

const (
	// flushEvery paces a response of known length. Any other is not held at all.
	flushEvery = 100 * time.Millisecond
	bufferSize = 32 << 10
)

// Config sets up a gateway. Secret, Accounts, Tools, Relay and the rooms are optional.
type Config struct {
	Verifier *verify.Verifier
	// Upstream is the API's base URL.
	Upstream string
	// Transport becomes the gateway's own.
	Transport *http.Transport
	Secret    Secret
	// Accounts is needed by a Secret with an account.
	Accounts *account.Source
	Tools    toolsfile.File
	Relay    *relay.Relay
	MaxBody  int64
	Log      *slog.Logger
	// Room holds agents' long bodies until the upstream has answered, and
	// PublicRoom those of strangers. Several gateways may share them.
	Room, PublicRoom *intake.Pool
}

type gateway struct {
	Config
	public   audience.URL
	base     audience.URL // Upstream in normal form
	upstream *url.URL
	habits   []habit
	buffers  buffers
	open     *publicRoutes // nil if there are none
	errorLog *log.Logger
}

// New returns the gateway's handler.
func New(config Config) (http.Handler, error) {
	base, err := audience.Parse(config.Upstream)
	if err != nil {
		return nil, fmt.Errorf("the upstream: %w", err)
	}
	g := &gateway{Config: config, base: base, habits: habitsOf(config.Tools.Reads), errorLog: slog.NewLogLogger(config.Log.Handler(), slog.LevelDebug)}
	g.Room = cmp.Or(g.Room, intake.NewRoom(config.MaxBody))
	if g.upstream, err = url.Parse(base.String()); err != nil {
		return nil, fmt.Errorf("the upstream: %w", err)
	}
	if g.public, err = audience.Parse(config.Verifier.Audience()); err != nil {
		return nil, err
	}
	for name, tool := range config.Tools.Tools {
		if tool.Definition != "" || (tool.Route == "" && !isMethod(name)) {
			return nil, fmt.Errorf("the tools file: in front of an HTTP API, %q needs a route and takes no definition", name)
		}
	}
	g.open = newPublicRoutes(config.Tools, config.PublicRoom)
	g.Transport.DisableCompression = true // responses pass as they are
	return g, nil
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if path, ok := g.publicPath(r); ok {
		g.servePublic(w, r, path)
		return
	}
	body := intake.Hold(w, r, g.Room, g.MaxBody)
	defer body.Release()
	checked := request{path: g.sentPath(r)}
	caller, err := g.check(r, body, &checked)
	if err != nil {
		verify.WriteError(w, err)
		return
	}
	w.Header().Set(api.DecisionHeader, caller.Decision)
	caller.Args = nil // of a body that is not JSON, they are a second copy
	body.Keep(int64(len(checked.body)))
	onward, err := g.Relay.Open(caller)
	if err != nil {
		verify.WriteError(w, err)
		return
	}
	g.forward(w, r.WithContext(checked.account.In(caller.Context())), &checked, body, g.Secret, func(header http.Header) {
		if Identify(header, caller); onward != "" {
			header[relay.Header] = []string{onward}
		}
	})
}

// forward has vouch replace what the sender's headers claim about the sender.
func (g *gateway) forward(w http.ResponseWriter, r *http.Request, checked *request, body *intake.Body, secret Secret, vouch func(http.Header)) {
	defer api.CutWhenDone(r.Context(), w)()
	defer checked.unsent.whenClosed(nil) // the caller releases the body
	proxy := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) { g.rewrite(p, checked, vouch) },
		ModifyResponse: func(resp *http.Response) error {
			// An answer may stream for long after the upstream has taken the body.
			checked.unsent.whenClosed(func() {
				checked.body = nil
				body.Drop()
			})
			return g.cleanResponse(resp)
		},
		ErrorHandler:  g.fail,
		Transport:     withSecret{secret, g.Transport},
		FlushInterval: flushEvery,
		BufferPool:    &g.buffers,
		ErrorLog:      g.errorLog,
	}
	proxy.ServeHTTP(w, r)
}

type withSecret struct {
	secret    Secret
	transport http.RoundTripper
}

func (t withSecret) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.secret.Send(t.transport, req) // the proxy's own copy
}

func (g *gateway) rewrite(p *httputil.ProxyRequest, checked *request, vouch func(http.Header)) {
	out := p.Out
	out.Host = ""
	out.URL = &url.URL{Scheme: g.upstream.Scheme, Host: g.upstream.Host, RawQuery: sentQuery(p.In), ForceQuery: p.In.URL.ForceQuery}
	urlpath.Set(out.URL, g.base.Path()+checked.path)
	out.Body, out.ContentLength, out.TransferEncoding, out.Trailer = nil, int64(len(checked.body)), nil, nil
	if len(checked.body) > 0 {
		out.GetBody = func() (io.ReadCloser, error) { return checked.send(), nil }
		out.Body, _ = out.GetBody()
	}
	// An upgraded connection would carry calls that nobody checks.
	for _, name := range []string{"Upgrade", "Connection", "Expect"} {
		delete(out.Header, name)
	}
	// The sender's Connection must not take away what the body was read by.
	for _, name := range []string{"Content-Type", "Content-Encoding"} {
		if values := p.In.Header[name]; values != nil {
			out.Header[name] = values
		}
	}
	if checked.destination != "" {
		out.Header["Destination"] = []string{checked.destination}
	}
	vouch(out.Header)
	p.SetXForwarded()
	delete(out.Header, "X-Forwarded-Host") // the agent chose it
}

func (g *gateway) cleanResponse(resp *http.Response) error {
	// A session would let the agent reach the upstream without the gateway.
	delete(resp.Header, "Set-Cookie")
	delete(resp.Header, api.DecisionHeader)
	delete(resp.Header, relay.Header)
	hideAccount(resp)
	g.base.Relink(resp, g.public.String())
	return nil
}

func (g *gateway) fail(w http.ResponseWriter, r *http.Request, err error) {
	if stopped := verify.Stopped(r.Context()); stopped != nil {
		verify.WriteError(w, stopped)
		return
	}
	if refusal, ok := errors.AsType[*verify.Error](err); ok { // with no Retry-After, since the call was made
		api.Write(w, min(refusal.Status(), http.StatusBadGateway), refusal)
		return
	}
	if r.Context().Err() == nil {
		g.Log.Warn("the upstream did not answer", "error", err)
	}
	api.Write(w, http.StatusBadGateway, verify.Error{
		Reason: verify.ReasonUnavailable, Message: "the call was allowed, but the upstream did not answer",
		Hint: "it may have taken effect; the gateway's log has the cause",
	})
}

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
