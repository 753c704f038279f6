package relay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/audience"
	"github.com/mandat/mandat/internal/wire/intake"
	"github.com/mandat/mandat/internal/wire/urlpath"
	"github.com/mandat/mandat/verify"
)

// A trip is one request on its way to the next verifier.
type trip struct {
	*hop
	verifier string
	audience audience.URL
	path     string // escaped, and empty or with its leading slash
	target   *url.URL
	body     []byte
}

func (r *Relay) serve(w http.ResponseWriter, req *http.Request) {
	t, refusal := r.route(req.URL)
	if refusal != nil {
		refuse(w, refusal)
		return
	}
	ctx, cancel := context.WithCancel(req.Context())
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	defer api.CutWhenDone(ctx, w)()
	req = req.WithContext(ctx)

	// The body is read whole, so that the proof covers it even if it came in chunks.
	held := intake.Hold(w, req, r.room, maxBody)
	held.Owner, held.Copies = t.lead, 2 // the signer keeps one
	defer held.Release()
	body, err := held.Bytes()
	if err != nil {
		refuse(w, unreadBody(err))
		return
	}
	if t.body = body; HasSecret(body) {
		t.body = Hide(body)
	}
	proxy := httputil.ReverseProxy{
		Rewrite:   t.rewrite,
		Transport: t.Client().Transport, // which follows no redirect
		ModifyResponse: func(resp *http.Response) error {
			held.Drop() // the answer may stream for long
			t.relocate(resp)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { t.fail(ctx, w, err, r.log) },
		ErrorLog:     slog.NewLogLogger(r.log.Handler(), slog.LevelDebug),
	}
	proxy.ServeHTTP(w, req)
}

// route reads /SECRET/VERIFIER/PATH.
func (r *Relay) route(asked *url.URL) (*trip, *verify.Error) {
	secret, rest := firstSegment(strings.ReplaceAll(urlpath.Written(asked), "#", "%23"))
	h, refusal := r.find(secret)
	if refusal != nil {
		return nil, refusal
	}
	t := &trip{hop: h}
	t.verifier, t.path = firstSegment(rest)
	enrolled, known := h.URL(t.verifier)
	var err error
	if t.audience, err = audience.Parse(enrolled); !known || err != nil {
		return nil, unknownVerifier(t.verifier)
	}
	if t.target, err = url.Parse(t.audience.String() + hide(t.path)); err != nil || urlpath.DotSegment(t.path) == ".." {
		return nil, errClimbs
	}
	t.target.RawQuery, t.target.ForceQuery = hide(asked.RawQuery), asked.ForceQuery
	return t, nil
}

func firstSegment(path string) (segment, rest string) {
	path = strings.TrimPrefix(path, "/")
	end := strings.IndexByte(path+"/", '/')
	return path[:end], path[end:]
}

func (t *trip) rewrite(p *httputil.ProxyRequest) {
	out := p.Out
	out.URL, out.Host = t.target, ""
	out.Body, out.ContentLength, out.TransferEncoding, out.Trailer = nil, int64(len(t.body)), nil, nil
	if len(t.body) > 0 {
		out.Body, t.body = io.NopCloser(bytes.NewReader(t.body)), nil
	}
	for name, values := range out.Header {
		// A server may pass on all that it was given, and an upgraded connection would outlive the hop.
		if slices.Contains([]string{"Upgrade", "Connection", "Expect"}, name) || HasSecret([]byte(strings.Join(values, ""))) {
			delete(out.Header, name)
		}
	}
}

// relocate leads a redirect or a link within the verifier back through the relay.
// It stays relative, and so holds no secret that the server could hand to its caller.
func (t *trip) relocate(resp *http.Response) {
	if location, err := resp.Location(); err == nil { // one that leads elsewhere is not relative to the relay
		resp.Header.Set("Location", location.String())
	}
	t.audience.Relink(resp, "./"+strings.Repeat("../", strings.Count(t.path, "/"))+t.verifier)
}

func (t *trip) fail(ctx context.Context, w http.ResponseWriter, err error, log *slog.Logger) {
	if cut := t.ended(); cut != nil {
		cut.Message = "the request was cancelled, and may have had part of its effect: " + cut.Message
		refuse(w, cut)
		return
	}
	if unsent, ok := errors.AsType[*verify.Error](err); ok {
		refuse(w, unsent)
		return
	}
	if ctx.Err() == nil {
		log.Warn("an onward call got no answer", "decision", t.decision, "verifier", t.verifier, "error", err)
	}
	api.Write(w, http.StatusBadGateway, verify.Error{
		Reason: verify.ReasonUnavailable, Message: fmt.Sprintf("the verifier %s did not answer", t.verifier),
		Hint: "the request may have taken effect; the gateway's log has the cause",
	})
}
