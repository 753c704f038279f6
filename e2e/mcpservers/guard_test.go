package mcpservers

import (
	"bytes"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/setup/mcpinit"
	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/event"
)

func TestRealServersAreGuardedInOneCommand(t *testing.T) {
	s := newSite(t)
	original := s.read(s.hostFile)
	s.reset()
	h := s.startHost()
	direct := s.converse(h)
	h.quit()
	s.checkDirect(direct)

	s.reset()
	setup := s.initMCP()
	defer s.end(setup)
	for _, server := range setup.Servers {
		if !server.Guarded {
			t.Fatalf("%s is not guarded: %s", server.Name, server.Reason)
		}
	}
	h = s.startHost()
	s.compare(direct, s.converse(h))

	s.checkRecord()
	s.checkSecrets(h)
	s.checkCrash(h)
	s.checkNarrowing(h, setup)
	s.checkStop(h, setup)
	h.quit()

	if s.initMCP("--undo"); s.read(s.hostFile) != original {
		t.Errorf("after --undo the host's file is\n%s", s.read(s.hostFile))
	}
}

// mandat runs a command as the site's user.
func (s *site) mandat(args ...string) string {
	s.t.Helper()
	var notes bytes.Buffer
	cmd := e2etest.Command(s.t, args...)
	cmd.Env, cmd.Stderr = append(cmd.Env, "HOME="+s.home, "MANDAT_LISTEN="+s.authority), &notes
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("mandat %v: %v\n%s", args, err, &notes)
	}
	s.wantNoSecret("the output of mandat "+args[0], string(out)+notes.String())
	return string(out)
}

func (s *site) initMCP(flags ...string) (r mcpinit.Report) {
	s.t.Helper()
	must(s.t, json.Unmarshal([]byte(s.mandat(append([]string{"init", "mcp", s.hostFile, "--json"}, flags...)...)), &r))
	return r
}

// end stops the gateway and the authority, which init leaves in the background.
func (s *site) end(setup mcpinit.Report) {
	defer func() {
		s.kill(setup.PID)
		testenv.Eventually(s.t, "the authority to end", func() bool { return !listens(setup.Authority) })
	}()
	if s.t.Failed() {
		s.t.Logf("the gateway's log:\n%.20000s", s.read(filepath.Join(setup.Profile, "gateway.log")))
	}
	s.initMCP("--undo") // a second one does nothing
}

func listens(url string) bool {
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	return err == nil && conn.Close() == nil
}

func (s *site) kill(pid int) {
	process, err := os.FindProcess(pid)
	must(s.t, err)
	must(s.t, process.Kill())
}

func (s *site) wantNoSecret(where, text string) {
	if strings.Contains(text, envSecret) || strings.Contains(text, headerSecret) {
		s.t.Errorf("%s has a secret", where)
	}
}

// checkRecord wants one allowed decision for each call of a tool.
func (s *site) checkRecord() {
	missing := map[string]int{}
	defer func() {
		if len(missing) > 0 {
			s.t.Logf("the record is short by %v", missing)
		}
	}()
	testenv.Eventually(s.t, "each call to be in the record", func() bool {
		clear(missing)
		for server, calls := range s.calls {
			for _, c := range calls {
				if c.Tool != "" {
					missing[server+"/"+c.Tool]++
				}
			}
		}
		var page event.Page
		must(s.t, json.Unmarshal([]byte(s.mandat("audit", "list", "--json", "--limit", "500")), &page))
		for _, entry := range page.Entries {
			if d := entry.Event.Decision; d != nil && d.Verdict == event.Allowed {
				if _, wasCalled := missing[d.Tool]; wasCalled {
					missing[d.Tool]--
				}
			}
		}
		maps.DeleteFunc(missing, func(_ string, n int) bool { return n == 0 })
		return len(missing) == 0
	})
}

// The front of the HTTP server has checked its own secret on every request.
func (s *site) checkSecrets(h *host) {
	s.wantNoSecret("the host's file", s.read(s.hostFile))
	if env := h.ask("everything", call{Tool: "get-env"}); !strings.Contains(env, envSecret) || strings.Contains(env, "MEMORY_FILE_PATH") {
		s.t.Error("the server should get its own variables, and not another server's")
	}
}

func (s *site) checkCrash(h *host) {
	var running []string
	testenv.Eventually(s.t, "the gateway's own look at the pins to end", func() bool {
		running = slices.DeleteFunc(strings.Fields(s.read(s.pidFile)), func(pid string) bool { return exec.Command("sh", "-c", `kill -0 "$0"`, pid).Run() != nil })
		return len(running) == 1
	})
	first := s.read(s.pidFile)
	pid, err := strconv.Atoi(running[0])
	must(s.t, err)
	s.kill(pid)
	// Only the process that heard the first two thoughts can count a third.
	h.want("thinking", s.calls["thinking"][0], `"thoughtHistoryLength":3`)
	for server := range s.calls {
		if outcome := h.ask(server, call{Method: "listTools"}); server != "memory" && failed(outcome) {
			s.t.Errorf("after another's crash %s answers %.300s", server, outcome)
		}
	}
	testenv.Eventually(s.t, "a new memory server", func() bool { return strings.Contains(h.ask("memory", call{Tool: "read_graph"}), "Ada") })
	if s.read(s.pidFile) == first {
		s.t.Error("the process that was killed was not the host's server")
	}
}

// checkNarrowing leaves the host one folder to read, and all of the other servers.
func (s *site) checkNarrowing(h *host, setup mcpinit.Report) {
	project := filepath.Join(s.dir, "project")
	narrow := fmt.Sprintf("tools:\n  files/read_text_file: {args: {path: {path_under: [%q]}}}\n", filepath.Join(project, "docs"))
	for server := range s.calls {
		if server != "files" {
			narrow += "  " + server + "/*: {}\n"
		}
	}
	must(s.t, os.WriteFile(setup.Grant, []byte(narrow), 0o600))
	s.initMCP()
	note, outside := filepath.Join(project, "docs", "note.txt"), filepath.Join(project, "large.png")
	h.want("files", call{Tool: "write_file", With: map[string]string{"path": note, "content": "overwritten"}}, `"reason":"tool"`)
	h.want("files", call{Tool: "read_text_file", With: map[string]string{"path": outside}}, `"reason":"argument"`)
	h.want("files", call{Tool: "read_text_file", With: map[string]string{"path": note}}, "2nd")
}

func (s *site) checkStop(h *host, setup mcpinit.Report) {
	s.mandat("revoke", setup.Lead)
	for server, calls := range s.calls {
		h.want(server, calls[slices.IndexFunc(calls, func(c call) bool { return c.Tool != "" })], `"reason":"revoked"`)
	}
}
