package compat

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
)

func TestAReleasedGatewayRefusesAFileWithAPublicRoute(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "tools.yaml")
	if err := os.WriteFile(file, []byte("version: 1\ntools: {card: {route: GET /card, public: true}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := e2etest.Released(t).Command(t, "gateway", "--listen", "127.0.0.1:0", "--http", "http://127.0.0.1:1", "--tools", file).CombinedOutput()
	if err == nil {
		t.Error("the gateway started")
	}
	wantText(t, string(out), `unknown key "public"`)
}
