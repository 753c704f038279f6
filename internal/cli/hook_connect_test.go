//go:build unix

package cli_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

func TestConnectSignsAsTheRecordedSubagent(t *testing.T) {
	t.Parallel()
	d, authority := newDesk(t), mandattest.New(t)
	recorded := func(name string) (values []jsontext.Value) {
		data, err := os.ReadFile(testenv.Vectors(t, "claude-code/"+name))
		d.ok(err)
		d.ok(json.Unmarshal(data, &values))
		return values
	}
	events, calls := recorded("hook-inputs.json"), recorded("tools-call.json")
	url := authority.Tool("s", func(v *verify.Verifier) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			caller, err := v.Check(r, verify.Call{Tool: "ping"})
			var call struct {
				ID jsontext.Value `json:"id"`
			}
			if err != nil || json.UnmarshalRead(r.Body, &call) != nil {
				http.Error(w, "refused", http.StatusForbidden)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":%q}]}}`, call.ID, caller.Name)
		})
	})
	d.env = append(d.env, "MANDAT_CREDENTIAL="+authority.AddLead("lead", "tools: [host/*, s/*]"))
	hook := func(events ...jsontext.Value) {
		for _, event := range events {
			if code, output := d.exec(string(event), testenv.Binary(t), "hook", "claude-code"); code != 0 || output != "" {
				t.Fatalf("exit code %d: %s", code, output)
			}
		}
	}
	connect := exec.Command(testenv.Binary(t), "connect", url+"/mcp")
	connect.Env = d.env
	requests, err := connect.StdinPipe()
	d.ok(err)
	replies, err := connect.StdoutPipe()
	d.ok(err)
	testenv.Start(t, connect)
	lines := bufio.NewScanner(replies)
	call := func(message jsontext.Value, want string) {
		t.Helper()
		message = message.Clone()
		d.ok(message.Compact())
		_, err := io.WriteString(requests, string(message)+"\n")
		d.ok(err)
		if !lines.Scan() || !strings.Contains(lines.Text(), want) {
			t.Errorf("got %s, want %s", lines.Text(), want)
		}
	}

	byMain, bySubagent := calls[3], calls[5]
	hook(events[:len(events)-1]...)
	call(byMain, "claude-code-00000001")
	call(bySubagent, "general-purpose-74e7ff5d")
	hook(events[len(events)-1])
	call(bySubagent, "has finished")
}
