package cli

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/credential"
)

// operate runs a command against an authority that gives the nth answer.
func operate(t *testing.T, stdout io.Writer, answer func(n int32, w http.ResponseWriter, server *httptest.Server), args ...string) error {
	t.Helper()
	var requests atomic.Int32
	server := httptest.NewUnstartedServer(nil)
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { answer(requests.Add(1), w, server) })
	server.Start()
	defer server.Close()
	path := filepath.Join(t.TempDir(), "operator.json")
	if err := (credential.Credential{Issuer: server.URL, Key: did.NewKey()}).Save(path); err != nil {
		t.Fatal(err)
	}
	root := (&app{stdout: stdout, stderr: io.Discard}).rootCommand()
	root.SetArgs(append(args, "--as", path))
	return root.ExecuteContext(t.Context())
}

func TestANewKeyIsKeptIfItMayBeEnrolled(t *testing.T) {
	refuse := func(w http.ResponseWriter) {
		api.Write(w, http.StatusForbidden, api.AccessDenied.Errorf("not an operator"))
	}
	for name, test := range map[string]struct {
		answer func(int32, http.ResponseWriter, *httptest.Server)
		kept   bool
	}{
		"refused": {func(_ int32, w http.ResponseWriter, _ *httptest.Server) { refuse(w) }, false},
		"the authority dies before it answers": {func(_ int32, _ http.ResponseWriter, server *httptest.Server) {
			_ = server.Listener.Close()
			panic(http.ErrAbortHandler)
		}, true},
		"the reply is lost, and the repeat is signed with the banned key": {func(n int32, w http.ResponseWriter, _ *httptest.Server) {
			if n == 1 {
				panic(http.ErrAbortHandler)
			}
			refuse(w)
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			out := filepath.Join(t.TempDir(), "new.json")
			err := operate(t, io.Discard, func(n int32, w http.ResponseWriter, server *httptest.Server) {
				if _, err := credential.Load(out); err != nil {
					t.Errorf("a kill now would lose the key: %v", err)
				}
				test.answer(n, w, server)
			}, "operator", "rekey", "operator", "--out", out)
			if err == nil || stat.Exists(out) != test.kept {
				t.Errorf("after %v, the file exists: %v", err, stat.Exists(out))
			}
		})
	}
}

// watchedOutput is standard output, whose size another goroutine may read.
type watchedOutput struct {
	text bytes.Buffer
	size atomic.Int64
}

func (w *watchedOutput) Write(data []byte) (int, error) {
	w.size.Add(int64(len(data)))
	return w.text.Write(data)
}

func TestApprovalsArePrintedAPageAtATime(t *testing.T) {
	long := []byte(`"` + strings.Repeat("é", 100_000) + `"`)
	for _, format := range []string{"--json=false", "--json"} {
		var out watchedOutput
		err := operate(t, &out, func(n int32, w http.ResponseWriter, _ *httptest.Server) {
			page := api.ApprovalList{Approvals: []api.Approval{{ID: "first", Args: long}}, Standing: []api.Standing{{ID: "always"}}, Next: "first"}
			if n > 1 {
				page = api.ApprovalList{Approvals: []api.Approval{{ID: "second"}}}
				if out.size.Load() < int64(len(long)) {
					t.Errorf("%s: the first page is still held", format)
				}
			}
			api.Write(w, http.StatusOK, page)
		}, "approvals", "list", format)
		for _, want := range []string{"first", string(long), "second", "always"} {
			if err != nil || !strings.Contains(out.text.String(), want) {
				t.Errorf("%s: %.20q is missing: %v", format, want, err)
			}
		}
		if err := json.Unmarshal(out.text.Bytes(), new(api.ApprovalList)); format == "--json" && err != nil {
			t.Error(err)
		}
	}
}
