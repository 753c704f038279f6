//go:build unix

package mcpinit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/setup/local"
	"github.com/mandat/mandat/internal/setup/mcpinit"
)

func TestNoSecretIsLost(t *testing.T) {
	d := newDesk(t)
	d.write(d.file, oneServer)
	d.init()

	// A guarded entry is copied for another account.
	command := regexp.MustCompile(`"command".*\]`).FindString(d.read(d.file))
	d.edit(d.file, `{"files"`, `{"work": {`+command+`, "env": {"TOKEN": "SECRET-work"}}, "files"`)
	d.has(d.init(), "work is a copy of files")
	d.has(d.open("files")(call("look")), "SECRET-1")
	d.has(d.open("work")(call("look")), "SECRET-work")

	// The project moves, and another takes its place.
	old, profile := d.file, d.report.Profile
	d.ok(os.Rename(d.dir, d.dir+"2"))
	d.write(old, oneServer)
	d.dir, d.file = d.dir+"2", filepath.Join(d.dir+"2", ".mcp.json")
	d.init()
	if d.has(d.mandat("init", "mcp", old, "--dry-run"), "not "+profile); d.report.Profile != profile {
		t.Errorf("the moved file has the profile %s", d.report.Profile)
	}

	// Secrets are replaced in the gateway's files, and then an entry is overwritten.
	rotated, _ := filepath.Glob(filepath.Join(profile, "servers", "work", "secrets", "token-*"))
	d.write(rotated[0], "SECRET-rotated")
	d.edit(d.report.Config, "serve]", "serve, SECRET-arg]")
	d.edit(d.report.Config, "servers:\n", "servers:\n  mine: {as: mine.json, command: [x, SECRET-mine]}\n")
	_, files, _ := strings.Cut(d.read(d.file), `"files"`)
	d.write(d.file, `{"mcpServers": {"work": {"command": "./server", "args": ["serve"]}, "files"`+files)
	d.edit(d.file, `"files": {`, `"files": {"cwd": ".", `)
	d.has(d.init("--undo"), "work has replaced a guarded entry", "servers that you added")
	d.has(d.read(d.file), `["serve", "SECRET-arg"]`, "SECRET-1", `"cwd": "."`)
	d.has(d.read(filepath.Join(profile, "gateway.yaml")), "SECRET-mine", "not SECRET-arg")
	replaced, _ := filepath.Glob(filepath.Join(profile, "replaced", "work-*"))
	d.has(d.read(replaced[0]), "SECRET-rotated")
}

// An undo that has read the file before another run guarded it would take the saved entries for spare copies.
func TestUndoNoticesAChangedFile(t *testing.T) {
	d := newDesk(t)
	d.write(d.file, oneServer)
	d.init()
	guarded := d.read(d.file)
	d.write(d.file, oneServer)
	s, err := mcpinit.Open(t.Context(), mcpinit.Options{File: d.file, Access: local.Access{Data: filepath.Join(d.home, "data")}, Undo: true})
	d.ok(err)
	d.write(d.file, guarded)
	d.has(fmt.Sprint(s.Undo(t.Context())), "run this again")
	d.has(d.secrets(), "saved.json")

	// Nor does an undo forget a gateway that it could not end.
	id := filepath.Join(d.report.Profile, "gateway.pid")
	defer d.write(id, d.read(id))
	d.ok(os.Remove(id))
	for range 2 {
		_, said := d.run(1, "", "init", "mcp", d.file, "--undo")
		d.has(said, "still runs, but its id is lost")
	}
}

func TestAWiderGrantForHooksAloneStopsNoDelegate(t *testing.T) {
	d := newDesk(t)
	stdout, _ := d.run(0, "", "init", "claude-code", "--json")
	d.ok(json.Unmarshal([]byte(stdout), &d.report))
	d.mandat("delegate", "--as", d.report.Credential, "--name", "helper", "--out", filepath.Join(d.home, "helper.json"))
	d.edit(d.report.Grant, "\ntools:\n", "\ntools:\n  host/Another: {}\n")
	d.has(d.mandat("init", "claude-code"), "Applied")
	d.has(strings.Join(strings.Fields(d.mandat("tree")), " "), "helper live")
}

func TestVariablesSignInsAndSkips(t *testing.T) {
	d := newDesk(t)
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/.well-known/oauth-protected-resource/later" {
			fmt.Fprint(w, `{"authorization_servers": ["https://login.example"]}`)
			return
		}
		r.Header.Set("Authorization", "anybody")
		d.remote(w, r)
	}))
	t.Cleanup(remote.Close)
	d.write(filepath.Join(d.dir, "acme-mcp"), `TOKEN=$1,$ACME_ID,$OTHER_TOKEN exec ./server serve`)
	d.write(d.file, strings.ReplaceAll(`{"mcpServers": {"shell": {"command": "sh", "args": ["-c", "sh $0 $NAMED", "acme-mcp"]},
		"public": {"transport": "streamable_http", "url": "URL/mcp"}, "later": {"url": "URL/later"},
		"line": {"command": "npx x --url https://h/SECRET"}, "set": {"command": "K=SECRET npx"},
		"short": {"command": "./server", "args": ["serve", "expired"], "env": {"TOKEN": "p@ss:w0"}}}}`, "URL", remote.URL))
	d.env = append(d.env, "NAMED=named", "ACME_ID=family", "OTHER_TOKEN=SECRET-other")
	d.has(d.init(), "OTHER_TOKEN", "offers a sign-in", "bad key", "not p@ss")
	d.has(d.read(d.file), `"public": {"transport": "stdio"`, `"later": {"url"`)
	d.has(d.open("shell")(call("look")), "'named,family,'")

	// A root that an operator stops is not replaced behind the model's back.
	public := d.open("public")
	d.has(public(call("look")), "anybody")
	roots := regexp.MustCompile(`public/look.*(dlg_\w+)`).FindStringSubmatch(d.read(d.report.Journal))
	d.mandat("revoke", roots[1])
	d.has(public(call("look")), "revoked")

	_, said := d.run(1, "", "init", "mcp", d.file, "--skip", "absent")
	d.has(said, "no server named")
	d.init("--skip", "shell")
	d.has(d.init(), "you gave --skip")
	d.has(d.read(d.file), `"shell": {"command": "sh"`)
	d.init("--skip", "")
	d.has(d.read(d.file), `not "command": "sh"`)
}
