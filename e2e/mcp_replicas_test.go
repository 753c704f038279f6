package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/mcpwire"
)

func TestTheManualsNginxKeepsASessionOnOneReplica(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "mcp.md"))
	if err != nil {
		t.Fatal(err)
	}
	sticky := string(regexp.MustCompile("(?s)```nginx\n(.*?)```").FindSubmatch(page)[1])
	inTurn := regexp.MustCompile(`(?m)^\s*hash .*`).ReplaceAllString(sticky, "")
	command, _ := filesystemServer(t)
	a := e2etest.Serve(t)
	for name, config := range map[string]string{"sticky": sticky, "in-turn": inTurn} {
		front, one, two := testenv.FreeAddr(t), testenv.FreeAddr(t), testenv.FreeAddr(t)
		url := testenv.NginxAt(t, front, strings.NewReplacer("listen 8471", "listen "+front, "10.0.0.1:8471", one, "10.0.0.2:8471", two).Replace(config))
		own := a.AddVerifier(name, url)
		var replicas []*testenv.Process
		for _, addr := range []string{one, two} {
			replicas = append(replicas, a.Commands.Start(t, addr, append([]string{"gateway", "--as", own, "--listen", addr}, command...)...))
		}
		gateway := mcpwire.Endpoint{URL: url + "/mcp", Transport: a.Lead("lead-"+name, "tools: ["+name+"/*]").Client().Transport}
		send := func(session, method string, params mcpwire.Object) *mcpwire.Reply {
			req := mcpwire.Request{Header: http.Header{mcpwire.HeaderSession: {session}}}
			reply, err := mcpwire.Ask(t.Context(), gateway, req.WithMessage(mcpwire.NewRequest(method, params)))
			if err != nil {
				t.Fatal(err)
			}
			return reply
		}
		var session string
		testenv.Eventually(t, "a session", func() bool {
			session = send("", mcpwire.Initialize, mcpwire.Hello()).Header.Get(mcpwire.HeaderSession)
			return session != ""
		})
		lost := false
		for range 4 {
			lost = send(session, mcpwire.Ping, nil).Status != http.StatusOK || lost
		}
		if lost != (config == inTurn) {
			t.Fatalf("%s: lost is %v", name, lost)
		}
		if lost {
			testenv.Eventually(t, "a warning", func() bool {
				return strings.Contains(replicas[0].Output()+replicas[1].Output(), "another gateway replica")
			})
		}
	}
}
