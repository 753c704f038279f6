package apps

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/text/strictjson"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/api"
)

const (
	// idPrefix carries the format's version.
	idPrefix = "mci1_"
	// maxNameRunes is where a name is cut. It then fits a delegation's name, if it is ASCII.
	maxNameRunes = 64

	hintRegister = "remove this server from the app and add it again, so that the app registers anew"
)

// SecretMethods are the ways in which an app that asked for a secret sends it.
var SecretMethods = []string{"client_secret_basic", "client_secret_post"}

// metadata is what is read of RFC 7591's, from a registration or a document.
type metadata struct {
	ID           string   `json:"client_id"`
	Name         string   `json:"client_name,omitzero"`
	RedirectURIs []string `json:"redirect_uris"`
	AuthMethod   string   `json:"token_endpoint_auth_method"`
}

func parseMetadata(text []byte) (m metadata, err error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff")) // a document is a file that someone saved
	if err = strictjson.CheckDepth(text); err == nil {
		err = json.Unmarshal(text, &m)
	}
	m.Name = terminal.Shorten(strings.TrimSpace(m.Name), maxNameRunes)
	return m, err
}

// registration is what a client_id carries. It has no seal and no end: whoever
// holds one could as well register another.
type registration struct {
	Name       string   `json:"n,omitzero"`
	Redirects  []string `json:"r"`
	SecretHash []byte   `json:"s,omitzero"`
	// Unique keeps two installs of one app apart.
	Unique string `json:"u"`
}

// Registered is RFC 7591's answer. It says what was registered, which may be less than was asked.
type Registered struct {
	metadata      `json:",inline"`
	IssuedAt      int64    `json:"client_id_issued_at"`
	Secret        string   `json:"client_secret,omitzero"`
	SecretExpires *int64   `json:"client_secret_expires_at,omitzero"` // 0, for never
	GrantTypes    []string `json:"grant_types"`
	ResponseTypes []string `json:"response_types"`
}

// Register answers a request to register. It leaves out the redirects that are
// not allowed, since a host lists all that it might ever use.
func (r *Registry) Register(request []byte) (Registered, error) {
	m, err := parseMetadata(request)
	if err != nil {
		return Registered{}, api.InvalidMetadata.Errorf("the request's JSON: %s", api.DescribeJSONError(err))
	}
	if m.RedirectURIs, err = r.keepAllowed(m.RedirectURIs); err != nil {
		return Registered{}, err
	}
	carried := registration{Name: m.Name, Redirects: m.RedirectURIs, Unique: rand.Text()[:12]}
	reply := Registered{
		metadata: m, IssuedAt: r.now().Unix(), GrantTypes: []string{api.GrantAuthorizationCode, api.GrantRefreshToken}, ResponseTypes: []string{"code"},
	}
	if slices.Contains(SecretMethods, m.AuthMethod) {
		reply.Secret, reply.SecretExpires = rand.Text(), new(int64)
		carried.SecretHash = hash(reply.Secret)
	} else {
		reply.AuthMethod = "none"
	}
	text, err := json.Marshal(carried)
	if reply.ID = idPrefix + base64.RawURLEncoding.EncodeToString(text); len(reply.ID) > maxIDBytes {
		return Registered{}, api.InvalidMetadata.Errorf("the name and the redirect_uris do not fit a client_id of %d bytes", maxIDBytes).
			WithHint("register fewer addresses; one on loopback stands for every port")
	}
	return reply, err
}

// keepAllowed fails only if nothing is left.
func (r *Registry) keepAllowed(uris []string) (kept []string, err error) {
	refusal, seen := api.InvalidRedirect.Errorf("redirect_uris is missing"), map[string]bool{}
	for _, uri := range uris {
		if _, err := r.allowed(uri); err != nil {
			refusal = api.InvalidRedirect.Errorf("the app's address %.512q %v", uri, err).WithHint(hintRedirect)
		} else if form := withoutPort(uri); !seen[form] {
			kept, seen[form] = append(kept, uri), true
		}
	}
	if kept == nil {
		return nil, refusal
	}
	return kept, nil
}

func (r *Registry) registered(id string) (App, error) {
	var carried registration
	encoded, isOurs := strings.CutPrefix(id, idPrefix)
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	// The decoder skips line breaks, which must not reach the record.
	if !isOurs || err != nil || strings.ContainsAny(id, "\r\n") || json.Unmarshal(text, &carried) != nil || len(carried.Redirects) == 0 {
		return App{}, api.InvalidClient.Errorf("the app is not registered with this authority").WithHint(hintRegister)
	}
	return App{ID: id, Name: terminal.Shorten(strings.TrimSpace(carried.Name), maxNameRunes), redirects: carried.Redirects, secretHash: carried.SecretHash}, nil
}
