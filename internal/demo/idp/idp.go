// Package idp is a pretend OpenID provider, for the demo and for tests. It speaks the real protocol, and asks for
// no password: whoever reaches its page is whom they choose to be. Serve it on loopback only.
//
// It imports nothing of Mandat, so the tests of any package can use it.
package idp

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/go-jose/go-jose/v4"
)

// Config describes the provider, its one client and its people.
type Config struct {
	// Issuer is the URL at which the provider is served. It has no path.
	Issuer string
	// ClientID, ClientSecret and RedirectURI are the client's registration. Without a secret the client is public.
	ClientID, ClientSecret, RedirectURI string
	People                              []Person
	// Key signs its tokens. Without one it makes its own, which is slow.
	Key *rsa.PrivateKey
}

// A Person can sign in. Name and Groups go into the claims "name" and "groups".
type Person struct {
	Sub, Name string
	Groups    []string
}

// A Provider is an http.Handler with discovery, /jwks, /authorize and /token.
type Provider struct {
	http.Handler
	config Config
	key    jose.JSONWebKey

	mu       sync.Mutex
	people   []Person
	signedIn string            // who skips the page
	sessions map[string]string // the last sid of each sub
	codes    map[string]signIn
}

// NewKey makes an RSA key, since RS256 is the one algorithm that every OpenID client takes.
func NewKey() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) }

// New returns a provider.
func New(config Config) *Provider {
	if config.Key == nil {
		config.Key = NewKey()
	}
	mux := http.NewServeMux()
	p := &Provider{
		Handler:  mux,
		config:   config,
		key:      jose.JSONWebKey{Key: config.Key, KeyID: rand.Text(), Algorithm: string(jose.RS256), Use: "sig"},
		people:   slices.Clone(config.People),
		sessions: map[string]string{},
		codes:    map[string]signIn{},
	}
	mux.HandleFunc("GET /.well-known/openid-configuration", p.discovery)
	mux.HandleFunc("GET /jwks", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{p.key.Public()}})
	})
	mux.HandleFunc("GET /authorize", p.authorize)
	mux.HandleFunc("POST /token", p.token)
	return p
}

// SignInAs makes later sign-ins skip the page, as if sub had a session here. An empty sub brings the page back.
func (p *Provider) SignInAs(sub string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.signedIn = sub
}

// Put adds a person, or replaces the one with the same Sub.
func (p *Provider) Put(person Person) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.people = append(slices.DeleteFunc(p.people, func(old Person) bool { return old.Sub == person.Sub }), person)
}

// Session returns the sid of the last sign-in of sub, which a logout token would name.
func (p *Provider) Session(sub string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sessions[sub]
}

// Sign returns a JWT of the given type ("JWT" if empty) with exactly these claims.
func (p *Provider) Sign(typ string, claims map[string]any) string {
	options := new(jose.SignerOptions).WithType(jose.ContentType(cmp.Or(typ, "JWT")))
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: p.key}, options))
	return must(must(signer.Sign(must(json.Marshal(claims)))).CompactSerialize())
}

func (p *Provider) discovery(w http.ResponseWriter, _ *http.Request) {
	base := strings.TrimSuffix(p.config.Issuer, "/")
	reply(w, http.StatusOK, map[string]any{
		"issuer":                                         p.config.Issuer,
		"authorization_endpoint":                         base + "/authorize",
		"token_endpoint":                                 base + "/token",
		"jwks_uri":                                       base + "/jwks",
		"response_types_supported":                       []string{"code"},
		"subject_types_supported":                        []string{"public"},
		"id_token_signing_alg_values_supported":          []string{p.key.Algorithm},
		"code_challenge_methods_supported":               []string{"S256"},
		"token_endpoint_auth_methods_supported":          []string{"client_secret_basic", "client_secret_post", "none"},
		"authorization_response_iss_parameter_supported": true,
	})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

// must is for errors that only a fault in the program can cause.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
