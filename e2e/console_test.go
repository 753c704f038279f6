package e2e

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/wire/api"
)

func TestConsoleCommandPrintsAWorkingLink(t *testing.T) {
	var link api.SignInLink
	if err := json.Unmarshal([]byte(e2etest.Serve(t).Run("console", "--json")), &link); err != nil {
		t.Fatal(err)
	}
	resp, err := http.Get(link.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if page, err := io.ReadAll(resp.Body); err != nil || !strings.Contains(string(page), "Sign in as operator") {
		t.Fatalf("the link leads to %s: %s, %v", resp.Status, page, err)
	}
}
