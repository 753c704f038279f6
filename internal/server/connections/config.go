package connections

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/oauth2"

	"github.com/mandat/mandat/internal/text/textfile"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
)

const maxSecretBytes = 4 << 10

// Config is one entry of "connections" in the authority's configuration.
type Config struct {
	AuthorizeURL     string   `yaml:"authorize_url"`
	TokenURL         string   `yaml:"token_url"`
	ClientID         string   `yaml:"client_id"`
	ClientSecretFile string   `yaml:"client_secret_file"`
	Scopes           []string `yaml:"scopes"`
	Verifiers        []string `yaml:"verifiers"`
	// AuthMethod is stated, not probed: a probe would send a refresh token twice.
	AuthMethod string `yaml:"token_endpoint_auth_method"`
}

// A connection is an upstream's authorization server, and who may have its tokens.
type connection struct {
	name      string
	oauth     oauth2.Config
	verifiers []string
	http      *http.Client
}

// client stands for whom tokens were issued by and to. They are sent to no other.
func (c *connection) client() string { return c.oauth.Endpoint.TokenURL + " " + c.oauth.ClientID }

// Set holds the connections by name.
type Set map[string]*connection

// NewSet checks the settings and reads the secrets, whose paths start at dir. The fetcher must follow no redirect.
func NewSet(configs map[string]Config, issuer, dir string, fetcher *http.Client) (Set, error) {
	patient := *fetcher
	patient.Timeout = providerTime
	set := Set{}
	for name, config := range configs {
		if err := api.CheckConnectionName(name); err != nil {
			return nil, err
		}
		oauth, err := config.settle(dir)
		if err != nil {
			return nil, fmt.Errorf("connection %s: %w", name, err)
		}
		// Each has its own, so that one provider cannot pass off its answer as another's (RFC 9700, 4.4.2).
		oauth.RedirectURL = issuer + api.ConnectionsPath + "/" + name + "/callback"
		set[name] = &connection{name, oauth, config.Verifiers, &patient}
	}
	return set, nil
}

func (c Config) settle(dir string) (oauth2.Config, error) {
	styles := map[string]oauth2.AuthStyle{"": oauth2.AuthStyleInHeader, "client_secret_basic": oauth2.AuthStyleInHeader, "client_secret_post": oauth2.AuthStyleInParams}
	oauth := oauth2.Config{
		ClientID: strings.TrimSpace(c.ClientID), Scopes: strings.Fields(strings.Join(c.Scopes, " ")),
		Endpoint: oauth2.Endpoint{AuthURL: strings.TrimSpace(c.AuthorizeURL), TokenURL: strings.TrimSpace(c.TokenURL), AuthStyle: styles[c.AuthMethod]},
	}
	if err := checkURL(oauth.Endpoint.AuthURL); err != nil {
		return oauth, fmt.Errorf("authorize_url %w", err)
	}
	if err := checkURL(oauth.Endpoint.TokenURL); err != nil {
		return oauth, fmt.Errorf("token_url %w", err)
	}
	switch {
	case oauth.ClientID == "":
		return oauth, errors.New("client_id is missing")
	case len(c.Verifiers) == 0 || slices.Contains(c.Verifiers, ""):
		return oauth, errors.New("verifiers must name the gateways that may have people's tokens")
	case oauth.Endpoint.AuthStyle == oauth2.AuthStyleAutoDetect:
		return oauth, errors.New("token_endpoint_auth_method must be client_secret_basic or client_secret_post")
	case c.ClientSecretFile == "": // a public client
		oauth.Endpoint.AuthStyle = oauth2.AuthStyleInParams
		return oauth, nil
	case !filepath.IsAbs(c.ClientSecretFile):
		c.ClientSecretFile = filepath.Join(dir, c.ClientSecretFile)
	}
	secret, err := textfile.Read(c.ClientSecretFile, maxSecretBytes)
	if oauth.ClientSecret = strings.TrimSpace(string(secret)); err == nil && oauth.ClientSecret == "" {
		err = fmt.Errorf("%s is empty", c.ClientSecretFile)
	}
	return oauth, err
}

// ownParameters would be sent twice if a URL had them too.
var ownParameters = []string{"response_type", "client_id", "client_secret", "redirect_uri", "scope", "state", "code_challenge", "code_challenge_method"}

func checkURL(text string) error {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Host == "" || u.User != nil || strings.Contains(text, "#"):
		return errors.New("must be a URL with a host, and no user or fragment")
	case !client.IsProtected(text):
		return errors.New("must start with https://, or with http:// on loopback")
	}
	if i := slices.IndexFunc(ownParameters, u.Query().Has); i >= 0 {
		return fmt.Errorf("must not have the parameter %s, which the authority adds", ownParameters[i])
	}
	return nil
}
