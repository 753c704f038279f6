package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
)

type composeService struct {
	Entrypoint, Command []string
	Environment         map[string]string
	Healthcheck         struct{ Test []string }
}

// TestComposeTopology runs docker-compose.yml's services as processes, with its
// commands and settings. Only addresses, folders and the web server differ.
func TestComposeTopology(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the file's commands need sh")
	}
	text, err := os.ReadFile(filepath.Join(testenv.Root(), "docker-compose.yml"))
	var file struct{ Services map[string]composeService }
	if err == nil {
		err = yaml.Unmarshal(text, &file)
	}
	if err != nil {
		t.Fatal(err)
	}
	password := strings.Repeat("5a", 32)
	variables := regexp.MustCompile(`\$\{\w+(:\?[^}]*)?\}`)
	site := filepath.Join(testenv.Root(), "examples", "site")
	upstream := httptest.NewServer(http.FileServer(http.Dir(site)))
	t.Cleanup(upstream.Close)
	var redisFlags []string
	for _, flag := range file.Services["redis"].Command[1:] {
		redisFlags = append(redisFlags, variables.ReplaceAllString(flag, password))
	}
	authority, files := testenv.FreeAddr(t), testenv.FreeAddr(t)
	local := strings.NewReplacer(
		"postgres:5432/mandat", testenv.Postgres(t).Addr+"/postgres", "redis:6379", testenv.Redis(t, redisFlags...).Addr,
		"0.0.0.0:8470", authority, "127.0.0.1:8470", authority, "authority:8470", authority, "0.0.0.0:8471", files, "files:8471", files,
		"127.0.0.1:9471", testenv.FreeAddr(t), "http://site:8000", upstream.URL,
		"/data", t.TempDir(), "/tool", t.TempDir(), "/agent", t.TempDir(), "/site", site,
	)
	localise := func(text string) string { return local.Replace(variables.ReplaceAllString(text, password)) }

	start := func(name string, args ...string) *testenv.Process {
		service, base := file.Services[name], e2etest.Command(t)
		if len(args) == 0 {
			args = service.Command
		}
		cmd := exec.Command(base.Path)
		if len(service.Entrypoint) > 0 {
			cmd = exec.Command(service.Entrypoint[0], service.Entrypoint[1:]...)
		}
		for _, arg := range args {
			cmd.Args = append(cmd.Args, localise(arg))
		}
		cmd.Env = append(cmd.Env, "HOME="+base.Dir, "PATH="+filepath.Dir(base.Path)+":"+os.Getenv("PATH"))
		for variable, value := range service.Environment {
			cmd.Env = append(cmd.Env, variable+"="+localise(value))
		}
		return testenv.Start(t, cmd)
	}
	up := func(name string) {
		start(name)
		url := regexp.MustCompile(`http://\S+`).FindString(localise(file.Services[name].Healthcheck.Test[1]))
		testenv.Eventually(t, name+" to be healthy", func() bool { return statusOf(url, "") == http.StatusOK })
	}
	want := func(output string, p *testenv.Process) {
		t.Helper()
		if err := p.Wait(); !strings.Contains(p.Output(), output) || (output == "" && err != nil) {
			t.Fatalf("got %v and %q, want %q", err, p.Output(), output)
		}
	}
	up("authority")
	want("enrolled the lead", start("enrol"))
	want("", start("enrol"))
	up("files")
	want("Quarterly report", start("agent", "call", "http://files:8471/report.txt"))
	want("(argument)", start("agent", "call", "http://files:8471/grant.yaml"))
	want("verifier files confirmed", start("authority", "revoke", "lead"))
	want("(revoked)", start("agent", "call", "http://files:8471/report.txt"))
}
