package mcpservers

import (
	"bufio"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/test/testenv"
)

// A host is testdata/host.js, with a client for each server of a host's file.
type host struct {
	t       *testing.T
	process *testenv.Process
	input   *os.File
	// outcomes is by server, each of which is asked one thing at a time.
	outcomes map[string]chan jsontext.Value
	writing  sync.Mutex
}

func (s *site) startHost() *host {
	cmd := testenv.Node(s.t, filepath.Join(testdata, "host.js"), s.hostFile, filepath.Join(s.dir, "project"))
	stdin, input, inErr := os.Pipe()
	output, stdout, outErr := os.Pipe()
	must(s.t, errors.Join(inErr, outErr))
	cmd.Stdin, cmd.Stdout, cmd.Env = stdin, stdout, append(cmd.Env, "HOME="+s.home)
	h := &host{t: s.t, process: testenv.Start(s.t, cmd), input: input, outcomes: map[string]chan jsontext.Value{}}
	must(s.t, errors.Join(stdin.Close(), stdout.Close()))
	for name := range s.calls {
		h.outcomes[name] = make(chan jsontext.Value, 1)
	}
	go h.listen(output)
	return h
}

func (h *host) listen(output *os.File) {
	defer output.Close()
	lines := bufio.NewScanner(output)
	for lines.Buffer(nil, 32<<20); lines.Scan(); {
		var line struct {
			Server  string         `json:"server"`
			Outcome jsontext.Value `json:"outcome"`
		}
		if json.Unmarshal(lines.Bytes(), &line) == nil { // the client prints remarks there too
			_ = line.Outcome.Format(jsontext.ReorderRawObjects(true)) // it has parsed
			h.outcomes[line.Server] <- line.Outcome
		}
	}
	for _, waiting := range h.outcomes {
		close(waiting)
	}
}

// ask returns the result or the error, with the progress and the server's questions on the way.
func (h *host) ask(server string, c call) string {
	step := map[string]any{"server": server, "method": c.Method}
	if c.Tool != "" {
		step["method"], step["params"] = "callTool", map[string]any{"name": c.Tool, "arguments": c.arguments()}
	} else if c.With != nil {
		step["params"] = c.With
	}
	line, err := json.Marshal(step)
	h.writing.Lock()
	_, writeErr := h.input.Write(append(line, '\n'))
	h.writing.Unlock()
	outcome, ok := <-h.outcomes[server]
	if err := errors.Join(err, writeErr); err != nil || !ok {
		h.t.Errorf("%s: the host did not answer %s: %v", server, line, err)
	}
	return string(outcome)
}

func (h *host) want(server string, c call, part string) {
	h.t.Helper()
	if outcome := h.ask(server, c); !strings.Contains(outcome, part) {
		h.t.Errorf("%s/%s gives %.500s, want %s", server, c.Tool, outcome, part)
	}
}

// quit closes the clients, as a host does when its user leaves.
func (h *host) quit() {
	must(h.t, errors.Join(h.input.Close(), h.process.Wait()))
}
