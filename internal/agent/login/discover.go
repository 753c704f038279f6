package login

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/audience"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/token"
)

const (
	resourceMetadataPath = "/.well-known/oauth-protected-resource"
	lookTime             = 10 * time.Second
)

// ErrNotOffered says that an authority has no sign-in.
var ErrNotOffered = errors.New("offers no sign-in")

// CheckOffered asks an authority whether people can sign in there: for an agent, or as operators.
func CheckOffered(ctx context.Context, authority *client.Client, operator bool) error {
	var metadata struct {
		Issuer  string   `json:"issuer"`
		Grants  []string `json:"grant_types_supported"`
		Details []string `json:"authorization_details_types_supported"`
	}
	switch found, err := look(ctx, authority.Transport, authority.Issuer+api.MetadataPath, &metadata); {
	case err != nil:
		return fmt.Errorf("%w at %s: %w", client.ErrUnreachable, authority.Issuer, err)
	case !found || !slices.Contains(metadata.Details, token.DetailsType):
		return fmt.Errorf("what answers at %s is not a Mandat authority", authority.Issuer)
	case metadata.Issuer != authority.Issuer:
		return fmt.Errorf("the authority at %s must be called by its own URL, %.200q", authority.Issuer, metadata.Issuer)
	case operator && !slices.Contains(metadata.Details, api.OperatorDetailsType):
		return fmt.Errorf("the authority at %s %w for operators", authority.Issuer, ErrNotOffered)
	case !operator && !slices.Contains(metadata.Grants, api.GrantAuthorizationCode):
		return fmt.Errorf("the authority at %s %w", authority.Issuer, ErrNotOffered)
	}
	return nil
}

// resourceMetadata is what a server says of its sign-in (RFC 9728).
type resourceMetadata struct {
	Resource string   `json:"resource"`
	Issuers  []string `json:"authorization_servers"`
}

// IsOfferedBy reports whether any MCP server has a sign-in. Some list their tools to anybody.
func IsOfferedBy(ctx context.Context, transport http.RoundTripper, server string) bool {
	u, err := url.Parse(server)
	if err != nil || u.RawQuery != "" { // which may hold its key
		return false
	}
	return slices.ContainsFunc([]string{u.EscapedPath(), ""}, func(path string) bool {
		var metadata resourceMetadata
		found, _ := look(ctx, transport, u.Scheme+"://"+u.Host+resourceMetadataPath+path, &metadata) // no answer is no offer
		return found && len(metadata.Issuers) > 0
	})
}

// FindIssuer returns the authority that a gateway names (RFC 9728). The gateway may be
// hostile, and its answer goes into a browser, a shell's line and a request from this machine.
func FindIssuer(ctx context.Context, transport http.RoundTripper, gateway *url.URL, allowHTTP bool) (string, error) {
	if gateway.Scheme == "http" && !allowHTTP && !client.IsLoopback(gateway.Hostname()) {
		return "", errors.New("the gateway is plain HTTP off loopback, where anyone could name its authority: use https, or give --allow-http")
	}
	var metadata resourceMetadata
	origin := gateway.Scheme + "://" + gateway.Host
	path := strings.TrimSuffix(gateway.EscapedPath(), "/")
	// A Go server may publish it only for its audience, which leaves out the /mcp.
	for _, at := range slices.Compact([]string{path, strings.TrimSuffix(path, "/mcp"), ""}) {
		found, err := look(ctx, transport, origin+resourceMetadataPath+at, &metadata)
		if err != nil {
			return "", fmt.Errorf("cannot reach the gateway: %w", err)
		} else if !found || len(metadata.Issuers) == 0 {
			continue
		}
		called, _ := dpop.Normalize(origin + path) // else nothing covers it
		if resource, err := audience.Parse(metadata.Resource); err != nil || !resource.Covers(called) {
			return "", fmt.Errorf("the gateway's metadata is that of another URL, %.200q", metadata.Resource)
		}
		return metadata.Issuers[0], checkNamed(metadata.Issuers[0], gateway, allowHTTP)
	}
	return "", errors.New("the gateway does not name its authority")
}

func checkNamed(issuer string, gateway *url.URL, allowHTTP bool) error {
	_, err := audience.Parse(issuer)
	if err != nil || strings.ContainsFunc(issuer, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune("\"'`$\\;&|<>^(){}", r) }) {
		return fmt.Errorf("the gateway names %.200q as its authority, which is not a plain http or https URL", issuer)
	}
	if u, _ := url.Parse(issuer); u.Scheme == "http" && !allowHTTP && !client.IsLoopback(gateway.Hostname()) {
		return fmt.Errorf("the gateway is on another machine, and names an authority without TLS, %s", issuer)
	}
	return nil
}

// look reads a document of up to 64 KiB, and follows no redirect. An error means that no answer was had.
func look(ctx context.Context, transport http.RoundTripper, address string, into any) (found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookTime)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, http.NoBody)
	if err != nil {
		return false, err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusInternalServerError {
		return false, fmt.Errorf("the reply was HTTP %d", resp.StatusCode)
	}
	return resp.StatusCode == http.StatusOK && json.Unmarshal(client.Peek(resp), into) == nil, nil
}
