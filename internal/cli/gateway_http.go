package cli

import (
	"context"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/gateway/httpguard"
)

// httpMode is the gateway in front of a plain HTTP API.
type httpMode struct{ upstream string }

func (m *httpMode) addTo(cmd *cobra.Command, _ *gateway) string {
	cmd.Flags().StringVar(&m.upstream, "http", "", "forward to the HTTP API at `URL`")
	return "--http URL"
}

func (m *httpMode) chosen([]string) bool { return m.upstream != "" }

func (m *httpMode) open(_ context.Context, g *gateway, _ []string) (http.Handler, func(), error) {
	transport, err := g.transport()
	if err != nil {
		return nil, nil, err
	}
	handler, err := httpguard.New(httpguard.Config{
		Verifier: g.verifier, Upstream: m.upstream, Transport: transport,
		Secret: g.secret, Tools: g.tools, MaxBody: g.config.MaxBody, Log: g.log,
	})
	return handler, transport.CloseIdleConnections, err
}
