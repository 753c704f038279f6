package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/agent/connect"
	"github.com/mandat/mandat/internal/agent/login"
	"github.com/mandat/mandat/internal/agent/session"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/sdk"
)

// connectName is the name of the sign-ins that connect starts.
const connectName = "connect"

// findSignIn returns the keeper of the user's own sign-in at the authority that a gateway names.
// Each authority has its own file, so what one has issued never goes to another.
func (a *app) findSignIn(ctx context.Context, url string) (*login.Keeper, error) {
	gateway, err := connect.Endpoint(url)
	if err != nil {
		return nil, err
	}
	transport, err := a.transport()
	if err != nil {
		return nil, err
	}
	issuer, err := login.FindIssuer(ctx, transport, gateway, a.allowHTTP)
	if err != nil {
		return nil, err
	}
	authority, err := a.signInAt(ctx, issuer, false)
	if err != nil {
		return nil, err
	}
	asked, askErr := signInFor(connectName, "", grant.Request{})
	dir, err := signInDir()
	if err = errors.Join(err, askErr); err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	sum := sha256.Sum256([]byte(authority.Issuer))
	path := filepath.Join(dir, fmt.Sprintf("%x.json", sum[:16]))
	return &login.Keeper{
		Path: path, Authority: authority, Asked: asked, Load: a.agentOf, Logger: a.logger(),
		Command: a.loginLine("--issuer", authority.Issuer, "--out", path, "--name", connectName),
	}, err
}

// signInDir returns the folder in which connect keeps its sign-ins.
func signInDir() (string, error) {
	sessions, err := session.Root()
	return filepath.Join(filepath.Dir(sessions), "sign-ins"), err
}

// keeperOf returns the keeper of the sign-in that --as names.
func (a *app) keeperOf(own credential.Credential) (*login.Keeper, error) {
	path, _ := a.credentialPath() // own was read from it
	authority, err := a.client(own)
	return &login.Keeper{
		Path: absolute(path), Authority: authority, Asked: *own.SignIn, Load: a.agentOf, Logger: a.logger(),
		Command: a.loginLine("--out", absolute(path)),
	}, err
}

// renewedSigners is [session.Store.Signers] for a sign-in, whose hooks start a new store with each delegation.
func (a *app) renewedSigners() func(context.Context, string) (*sdk.Agent, error) {
	var mu sync.Mutex
	var delegation string
	var pick func(context.Context, string) (*sdk.Agent, error)
	return func(ctx context.Context, callID string) (*sdk.Agent, error) {
		mu.Lock()
		defer mu.Unlock()
		if own, err := a.credential(); err == nil && own.Delegation != delegation {
			if sessions, err := a.sessions(own); err == nil {
				delegation, pick = own.Delegation, sessions.Signers()
			}
		}
		if pick == nil { // without a folder for sessions, no hook has run either
			return nil, nil
		}
		return pick(ctx, callID)
	}
}
