package demo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

var quiet = slog.New(slog.DiscardHandler)

// world is an authority and tool servers on loopback, in a temporary folder.
type world struct {
	dir      string
	operator *client.Client
	tools    map[string]string // verifiers' URLs by name
	closers  []func() error
	// withPeople adds a provider, and has the verifiers accept bearers.
	withPeople bool
}

func (w *world) addLead(ctx context.Context, name, ceiling string) (*sdk.Agent, error) {
	request, err := grant.Parse([]byte(ceiling))
	if err != nil {
		return nil, err
	}
	encoded, err := request.MarshalJSON()
	if err != nil {
		return nil, err
	}
	path, err := w.enrol(ctx, api.Enrolment{Kind: api.Lead, Name: name, Grant: encoded})
	if err != nil {
		return nil, err
	}
	return sdk.Load(path)
}

func (w *world) close() (err error) {
	for _, closer := range slices.Backward(w.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

// serve runs the handler that build makes for a new loopback URL.
func (w *world) serve(build func(url string) (http.Handler, error)) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	handler, err := build("http://" + listener.Addr().String())
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // a failure shows in the next call
	w.closers = append(w.closers, server.Close)
	return nil
}

// start runs the authority, and a tool server for each name.
func (w *world) start(ctx context.Context, servers map[string]tools) (err error) {
	if w.dir, err = os.MkdirTemp("", "mandat-demo-"); err != nil {
		return err
	}
	w.closers = append(w.closers, func() error { return os.RemoveAll(w.dir) })
	err = w.serve(func(url string) (http.Handler, error) {
		config := issuer.Config{URL: url, DataDir: w.dir, Logger: quiet}
		if w.withPeople {
			config.URL = strings.Replace(url, "127.0.0.1", "localhost", 1) // a passkey needs a name
			if config.File, err = w.startProvider(config.URL); err != nil {
				return nil, err
			}
		}
		s, err := issuer.Open(ctx, config)
		if err == nil {
			w.closers = append(w.closers, s.Close)
		}
		return s, err
	})
	if err != nil {
		return err
	}
	own, err := credential.Load(filepath.Join(w.dir, "operator.json"))
	if err != nil {
		return err
	}
	if w.operator, err = client.New(own.Issuer, own.Key, client.Options{}); err != nil {
		return err
	}
	w.tools = map[string]string{}
	for name, offered := range servers {
		err = cmp.Or(err, w.startTools(ctx, name, offered))
	}
	return err
}

func (w *world) enrol(ctx context.Context, e api.Enrolment) (path string, err error) {
	own := credential.Credential{Issuer: w.operator.Issuer, Key: did.NewKey()}
	e.DID, path = own.Key.DID(), filepath.Join(w.dir, e.Name+".json")
	if _, err := client.Call(ctx, w.operator, api.Enrol, e); err != nil {
		return "", err
	}
	return path, own.Save(path)
}

// tools says by name what each of a server's tools needs.
type tools map[string]verify.Call

// startTools starts a server that makes the real check, and then only says who called.
func (w *world) startTools(ctx context.Context, name string, offered tools) error {
	return w.startVerifier(ctx, name, func(v *verify.Verifier) (http.Handler, error) {
		return v.Guard(offered.describe)(http.HandlerFunc(sayWho)), nil
	})
}

func (w *world) startVerifier(ctx context.Context, name string, build func(*verify.Verifier) (http.Handler, error)) error {
	return w.serve(func(url string) (http.Handler, error) {
		path, err := w.enrol(ctx, api.Enrolment{Kind: api.Verifier, Name: name, Audience: url, AcceptBearer: w.withPeople})
		if err != nil {
			return nil, err
		}
		v, err := verify.New(ctx, verify.Config{Credential: path, Logger: quiet})
		if err != nil {
			return nil, err
		}
		w.tools[name], w.closers = url, append(w.closers, v.Close)
		return build(v)
	})
}

func (t tools) describe(r *http.Request) (verify.Call, error) {
	name := strings.TrimPrefix(r.URL.Path, "/")
	args, err := io.ReadAll(io.LimitReader(r.Body, 1<<10))
	return verify.Call{Tool: name, Scope: t[name].Scope, Tier: t[name].Tier, Args: args}, err
}

func sayWho(w http.ResponseWriter, r *http.Request) {
	caller, _ := verify.FromContext(r.Context())
	w.Header().Set("Content-Type", "text/plain")
	purpose := fmt.Sprintf("working to %q", caller.Intent)
	if !strings.HasPrefix(caller.Subject, "did:") {
		purpose = "acting for " + caller.Subject
	}
	fmt.Fprintf(w, "the tool sees %s, at hop %d, %s", caller.Name, len(caller.Chain())-1, purpose) //nolint:gosec // plain text
}

// call returns no error for a tool's refusal.
func (w *world) call(ctx context.Context, agent *sdk.Agent, c sdk.PlannedCall) (status int, body []byte, err error) {
	verifier, name, _ := strings.Cut(c.Tool, "/")
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.tools[verifier]+"/"+name, bytes.NewReader(c.Args))
	if err != nil {
		return 0, nil, err
	}
	resp, err := agent.Client().Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	return resp.StatusCode, body, err
}
