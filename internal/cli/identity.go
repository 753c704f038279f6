package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"

	"github.com/mandat/mandat/internal/setup/local"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/sdk"
)

// dataDir returns the local authority's folder.
func (a *app) dataDir() (string, error) {
	if dir := cmp.Or(a.data, os.Getenv("MANDAT_DATA")); dir != "" {
		return dir, nil
	}
	base, err := userDataDir()
	if err != nil {
		return "", failf("there is no default data folder: %v", err).withHint("give --data DIR")
	}
	return filepath.Join(base, "mandat"), nil
}

func userDataDir() (string, error) {
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	switch runtime.GOOS {
	case "windows":
		return os.UserCacheDir() // %LocalAppData%, which does not roam
	case "darwin":
		return os.UserConfigDir()
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "share"), err
}

// site returns where init may have started a credential's authority.
func (a *app) site(own credential.Credential) local.Site {
	data, _ := a.dataDir() // without one, init has started nothing
	return local.Site{Data: data, Issuer: own.Issuer}
}

// dataAbove returns the data folder that has a profile, unless --data names one. It
// reads no variable, since a cloned project can set those of its host.
func (a *app) dataAbove(profile string) string {
	if a.data != "" || !filepath.IsAbs(profile) {
		return a.data
	}
	return filepath.Dir(filepath.Dir(filepath.Clean(profile)))
}

// credentialPath returns the file of --as or MANDAT_CREDENTIAL.
func (a *app) credentialPath() (string, error) {
	if path := cmp.Or(a.as, os.Getenv("MANDAT_CREDENTIAL")); path != "" {
		return path, nil
	}
	return "", usagef("no credential was given").withHint("give --as FILE, or set MANDAT_CREDENTIAL")
}

// credential loads the file of --as or MANDAT_CREDENTIAL.
func (a *app) credential() (credential.Credential, error) {
	path, err := a.credentialPath()
	if err != nil {
		return credential.Credential{}, err
	}
	return credential.Load(path)
}

// agentCredential is credential for an agent, which may also be a workload.
func (a *app) agentCredential() (credential.Credential, error) {
	path, err := a.credentialPath()
	if err != nil {
		return credential.Credential{}, err
	}
	return credential.LoadAgent(path)
}

// asWorkload reports whether the agent of --as has a key that ends with this command.
func (a *app) asWorkload() bool {
	own, _ := a.agentCredential() // whoever uses it meets any error again
	return own.IsWorkload()
}

// operatorCredential takes the first of --as, --data, MANDAT_CREDENTIAL and the
// local authority's own.
func (a *app) operatorCredential() (credential.Credential, error) {
	if a.operatorIsNamed() {
		return a.credential()
	}
	dir, err := a.dataDir()
	if err != nil {
		return credential.Credential{}, err
	}
	own, err := credential.Load(filepath.Join(dir, local.OperatorFile))
	if errors.Is(err, fs.ErrNotExist) {
		err = failf("there is no operator's credential in %s", dir).
			withHint("start \"mandat serve\" first, or give its --data DIR, or --as FILE")
	}
	return own, err
}

func (a *app) operatorIsNamed() bool {
	return a.as != "" || (a.data == "" && os.Getenv("MANDAT_CREDENTIAL") != "")
}

// operator returns the one client of an operator's command.
func (a *app) operator() (*client.Client, error) {
	if a.operatorClient != nil {
		return a.operatorClient, nil
	}
	own, err := a.operatorCredential()
	if err != nil {
		return nil, err
	}
	if a.operatorClient, err = a.client(own); err == nil {
		a.site(own).ReviveFor(a.operatorClient)
	}
	return a.operatorClient, err
}

// ask runs one of the authority's operations as the operator.
func ask[In, Out any](ctx context.Context, a *app, route api.Route[In, Out], in In) (out Out, err error) {
	c, err := a.operator()
	if err != nil {
		return out, err
	}
	return client.Call(ctx, c, route, in)
}

// client returns a client that honours --ca and --allow-http.
func (a *app) client(own credential.Credential) (*client.Client, error) {
	if own.Issuer == "" {
		return nil, failf("the credential names no authority").
			withHint("make it with \"mandat keygen --issuer URL\", or join it to a delegation with \"mandat accept\"")
	}
	transport, err := a.transport()
	if err != nil {
		return nil, err
	}
	transport.DialContext = a.site(own).Dial
	c, err := client.New(own.Issuer, own.Key, client.Options{Transport: transport, AllowHTTP: a.allowHTTP})
	if errors.Is(err, client.ErrPlainHTTP) {
		return nil, failf("%v", err).withHint("on a network that you trust, give --allow-http")
	}
	return c, err
}

// agent returns the agent of --as, and whether it is a lead.
func (a *app) agent() (agent *sdk.Agent, lead bool, err error) {
	own, err := a.agentCredential()
	if err != nil {
		return nil, false, err
	}
	agent, err = a.agentOf(own)
	return agent, own.RefreshToken == "", err
}

func (a *app) agentOf(own credential.Credential) (*sdk.Agent, error) {
	options, err := a.agentOptions(own)
	if err != nil {
		return nil, err
	}
	return sdk.Parse(own.Marshal(), options...)
}

func (a *app) agentOptions(own credential.Credential) ([]sdk.Option, error) {
	c, err := a.client(own) // applies --allow-http
	if err != nil {
		return nil, err
	}
	return []sdk.Option{sdk.WithTransport(c.Transport), sdk.AllowHTTP()}, nil
}

// trustFlags returns --allow-http and --ca, for another run that must reach the authority as this one does.
func (a *app) trustFlags() (flags []string) {
	if a.allowHTTP {
		flags = append(flags, "--allow-http")
	}
	if a.ca != "" {
		flags = append(flags, "--ca", absolute(a.ca))
	}
	return flags
}

func absolute(path string) string {
	path, _ = filepath.Abs(path) // fails only without a working folder
	return path
}

// transport returns a new transport that honours --ca.
func (a *app) transport() (*http.Transport, error) {
	transport, err := client.Trusting(a.ca)
	if err != nil {
		return nil, fmt.Errorf("--ca: %w", err)
	}
	return transport, nil
}

// tell asks the authority as the operator, and reports its answer.
func tell[In, Out any](ctx context.Context, a *app, route api.Route[In, Out], in In, text func(Out)) error {
	out, err := ask(ctx, a, route, in)
	if err != nil {
		return err
	}
	return a.report(out, func() { text(out) })
}
