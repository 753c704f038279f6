package demo

import (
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

// world is an authority and a tool server on loopback, in a temporary folder.
type world struct {
	dir      string
	operator *client.Client
	tool     string // the tool server's URL
	closers  []func() error
}

// open starts everything, and returns a lead with the ceiling.
func (w *world) open(ctx context.Context, ceiling string) (lead *sdk.Agent, err error) {
	if err := w.startAuthority(ctx); err != nil {
		return nil, err
	}
	w.tool, err = w.startTool(ctx, "files", func(v *verify.Verifier) http.Handler {
		mux := http.NewServeMux()
		mux.Handle("POST /read", tool(v, "read", grant.Read))
		mux.Handle("POST /write", tool(v, "write", grant.Write))
		return mux
	})
	if err != nil {
		return nil, err
	}
	return w.addLead(ctx, "lead", ceiling)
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

func (w *world) startAuthority(ctx context.Context) (err error) {
	if w.dir, err = os.MkdirTemp("", "mandat-demo-"); err != nil {
		return err
	}
	w.closers = append(w.closers, func() error { return os.RemoveAll(w.dir) })
	err = w.serve(func(url string) (http.Handler, error) {
		s, err := issuer.Open(ctx, issuer.Config{URL: url, DataDir: w.dir, Logger: quiet})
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
	w.operator, err = client.New(own.Issuer, own.Key, client.Options{})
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

func (w *world) startTool(ctx context.Context, name string, build func(*verify.Verifier) http.Handler) (at string, err error) {
	err = w.serve(func(url string) (http.Handler, error) {
		path, err := w.enrol(ctx, api.Enrolment{Kind: api.Verifier, Name: name, Audience: url})
		if err != nil {
			return nil, err
		}
		v, err := verify.New(ctx, verify.Config{Credential: path, Logger: quiet})
		if err != nil {
			return nil, err
		}
		at, w.closers = url, append(w.closers, v.Close)
		return build(v), nil
	})
	return at, err
}

// tool makes the real check, and then touches no file.
func tool(v *verify.Verifier, name string, tier grant.Tier) http.Handler {
	guard := v.Guard(func(r *http.Request) (verify.Call, error) {
		args, err := io.ReadAll(io.LimitReader(r.Body, 1<<10))
		return verify.Call{Scope: []string{"files:" + name}, Tool: name, Tier: tier, Args: args}, err
	})
	return guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, _ := verify.FromContext(r.Context())
		w.Header().Set("Content-Type", "text/plain")
		fmt.Fprintf(w, "the tool sees %s, at hop %d, working to %q", caller.Name, len(caller.Chain())-1, caller.Intent) //nolint:gosec // plain text
	}))
}
