package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"

	"github.com/mandat/mandat/internal/text/textfile"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/sdk"
)

const operatorFile = "operator.json"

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

// operatorCredential takes the first of --as, --data, MANDAT_CREDENTIAL and the
// local authority's own.
func (a *app) operatorCredential() (credential.Credential, error) {
	if a.as != "" || (a.data == "" && os.Getenv("MANDAT_CREDENTIAL") != "") {
		return a.credential()
	}
	dir, err := a.dataDir()
	if err != nil {
		return credential.Credential{}, err
	}
	own, err := credential.Load(filepath.Join(dir, operatorFile))
	if errors.Is(err, fs.ErrNotExist) {
		err = failf("there is no operator's credential in %s", dir).
			withHint("start \"mandat serve\" first, or give its --data DIR, or --as FILE")
	}
	return own, err
}

// operator returns a client for an operator's command.
func (a *app) operator() (*client.Client, error) {
	own, err := a.operatorCredential()
	if err != nil {
		return nil, err
	}
	return a.client(own)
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
	options := client.Options{Transport: transport, AllowHTTP: true}
	c, err := client.New(own.Issuer, own.Key, options)
	if err != nil || a.allowHTTP {
		return c, err
	}
	options.AllowHTTP = false
	if c, err = client.New(own.Issuer, own.Key, options); err != nil {
		return nil, failf("%v", err).withHint("on a network that you trust, give --allow-http")
	}
	return c, nil
}

// agent returns the agent of --as, and whether it is a lead.
func (a *app) agent() (agent *sdk.Agent, lead bool, err error) {
	own, err := a.credential()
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

// transport returns a new transport that honours --ca.
func (a *app) transport() (*http.Transport, error) {
	transport := client.Transport.(*http.Transport).Clone()
	if a.ca == "" {
		return transport, nil
	}
	pem, err := textfile.Read(a.ca, maxTextFile)
	if err != nil {
		return nil, fmt.Errorf("--ca: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("--ca: %s holds no PEM certificate", a.ca)
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	return transport, nil
}
