package e2e

import (
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
)

const conformanceSuite = "node_modules/@modelcontextprotocol/conformance/dist/index.js"

// stdioExceptions matches the checks that docs/mcp.md excepts for a stdio server:
// those of optional SSE features.
var stdioExceptions = regexp.MustCompile(`: server-sse-(streams-functional|retry-field) `)

// TestConformance runs the MCP conformance suite against the Go SDK's own test
// server: directly, and through connect and the gateway.
func TestConformance(t *testing.T) {
	t.Parallel()
	testenv.NeedNode22(t)
	testenv.Node(t, conformanceSuite) // skip before building
	server := filepath.Join(t.TempDir(), "server.exe")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", server, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server")
	build.Env = append(build.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for revision, mode := range map[string]string{"2025-11-25": "-stateless=false", "2026-07-28": "-stateless=true"} {
		t.Run(revision, func(t *testing.T) {
			addr := testenv.FreeAddr(t)
			listening(t, addr, exec.Command(server, "-http", addr, mode))
			direct := conformance(t, "http://"+addr, revision)
			if len(direct) < 50 {
				t.Fatalf("only %d checks pass directly", len(direct))
			}
			a := e2etest.Serve(t)
			for name, upstream := range map[string][]string{"http": {"--mcp", "http://" + addr}, "stdio": {"--", server}} {
				gateway, local := a.Gateway(name, upstream...), testenv.FreeAddr(t)
				lead := a.AddLead("lead-"+name, "tools: {"+name+"/*: {}}")
				listening(t, local, e2etest.Command(t, "connect", "--as", lead, "--listen", local, gateway.URL))
				guarded, passed := conformance(t, "http://"+local+"/mcp", revision), 0
				for _, check := range slices.Sorted(maps.Keys(direct)) {
					switch {
					case guarded[check]:
						passed++
					case name == "stdio" && stdioExceptions.MatchString(check):
						t.Logf("excepted: %s", check)
					default:
						t.Errorf("%s: fails only through the gateway: %s", name, check)
					}
				}
				t.Logf("%s: %d of the %d checks that pass directly", name, passed, len(direct))
			}
		})
	}
}

func listening(t *testing.T, addr string, cmd *exec.Cmd) {
	t.Helper()
	testenv.Start(t, cmd)
	testenv.Eventually(t, "a listener at "+addr, func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
}

var resultFolder = regexp.MustCompile(`^server-(.*)-\d{4}-\d\d-\d\dT`)

// conformance returns the checks that pass.
func conformance(t *testing.T, url, revision string) map[string]bool {
	t.Helper()
	dir := t.TempDir()
	// Its exit code also counts checks that the server itself fails.
	_ = testenv.Start(t, testenv.Node(t, conformanceSuite, "server", "--url", url, "--requirements", revision, "-o", dir)).Wait()
	passed := map[string]bool{}
	files, _ := filepath.Glob(filepath.Join(dir, "*", "checks.json"))
	for _, file := range files {
		var checks []struct {
			ID     string `json:"id"`
			Status string `json:"status"`
		}
		data, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(data, &checks)
		}
		scenario := resultFolder.FindStringSubmatch(filepath.Base(filepath.Dir(file)))
		if err != nil || scenario == nil {
			t.Fatalf("%s: %v", file, err)
		}
		seen := map[string]int{}
		for _, check := range checks {
			if seen[check.ID]++; check.Status == "SUCCESS" {
				passed[fmt.Sprintf("%s: %s #%d", scenario[1], check.ID, seen[check.ID])] = true
			}
		}
	}
	return passed
}
