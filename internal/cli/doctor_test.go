//go:build unix

package cli_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

// doctor expects one fault with these words, or with none no fault, and returns its mend.
func (d *desk) doctor(want string, flags ...string) (mend string) {
	d.t.Helper()
	code, output := d.exec("", testenv.Binary(d.t), append([]string{"doctor", "--json"}, flags...)...)
	var report struct {
		OK     bool                `json:"ok"`
		Checks []map[string]string `json:"checks"`
	}
	d.ok(json.Unmarshal([]byte(output), &report))
	var faults []string
	for _, check := range report.Checks {
		if check["state"] == "fault" {
			faults, mend = append(faults, check["part"]+": "+check["message"]), check["mend"]
		}
	}
	if n := min(len(want), 1); code != n || len(faults) != n || report.OK != (n == 0) || n == 1 && (!strings.Contains(faults[0], want) || mend == "") {
		d.t.Fatalf("want the fault %q, got exit code %d: %s", want, code, output)
	}
	return mend
}

// follow types the advice for a fault. The next run of doctor shows that it is gone.
func (d *desk) follow(fault string) {
	d.t.Helper()
	mend := d.doctor(fault)
	if _, command, found := strings.Cut(mend, ": "); found {
		mend = command
	}
	if code, output := d.exec("", "sh", "-c", `mandat() { "$0" "$@"; }; `+mend, testenv.Binary(d.t)); code != 0 {
		d.t.Fatalf("%s: exit code %d: %s", mend, code, output)
	}
}

func TestDoctorsAdviceMendsTheHooks(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.doctor("no authority has been set up")
	d.init("claude-code")
	d.dir = filepath.Join(d.dir, "src")
	d.ok(os.Mkdir(d.dir, 0o700))

	d.replace(d.set.Settings, `"block"`, `"allow"`)
	d.follow("if the hook for PreToolUse failed")
	d.replace(d.set.Settings, `"*"`, `"Bash"`)
	d.follow("lacks the hook for PreToolUse")
	d.ok(os.Remove(d.set.Settings))
	d.follow("has no hooks")
	other := filepath.Join(t.TempDir(), "mandat")
	d.replace(d.set.Settings, testenv.Binary(t), other)
	d.doctor("which is gone")
	d.write(other, "#!/bin/sh\nrm \"$0\"\n")
	d.doctor("not this version")
	d.follow("not this version") // so it was not run

	user := filepath.Join(d.home, ".claude", "settings.json")
	d.write(user, "\uFEFF{\"disableAllHooks\": true}\r\n")
	d.doctor(user + " sets disableAllHooks")
	d.write(filepath.Join(filepath.Dir(d.set.Settings), "settings.json"), `{"disableAllHooks": false}`)
	d.mandat("revoke", d.set.Lead)
	d.follow("is stopped")

	d.replace(d.set.Grant, "\ntools:\n", "\ntools:\n  host/Extra: {}\n")
	d.follow("is not the grant that the lead")
	d.ok(os.Remove(filepath.Join(filepath.Dir(d.set.Grant), "lead.json")))
	d.follow("the lead's key")
	d.ok(os.RemoveAll(filepath.Join(filepath.Dir(d.set.Grant), "subagents")))
	d.write(d.set.Grant, "tools: [host/Glob]")
	d.dir = filepath.Dir(d.dir)
	d.mandat("init", "claude-code")
	d.doctor("an ordinary read fails")
}

func TestDoctorOnTheAuthority(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.init("cursor")
	d.reboot()
	leave := d.squat(d.address())
	d.doctor("another program listens")
	leave()
	d.ok(os.Rename(d.inData("secret"), d.inData("moved")))
	d.doctor("secret is missing")
	d.ok(os.Rename(d.inData("moved"), d.inData("secret")))
	d.write(d.authority().Off(), "")
	d.follow("switched off")
	d.doctor("")
}

func TestDoctorOnAnotherMachinesAuthority(t *testing.T) {
	t.Parallel()
	d, authority := newDesk(t), mandattest.New(t)
	authority.Tool("running", func(*verify.Verifier) http.Handler { return http.NotFoundHandler() })
	d.doctor("", "--as", authority.Operator)
	d.doctor("", "--as", authority.AddLead("lead", "tools: [host/Read]"))
	d.mandat("verifier", "add", "absent", "--audience", "https://absent.example", "--out", "absent.json", "--as", authority.Operator)
	d.doctor("does not hear from the verifier absent", "--as", authority.Operator)

	target, err := url.Parse(authority.URL)
	d.ok(err)
	for _, skew := range []time.Duration{-time.Minute, time.Minute} {
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.ModifyResponse = func(r *http.Response) error {
			r.Header.Set("Date", time.Now().Add(skew).UTC().Format(http.TimeFormat))
			return nil
		}
		front := httptest.NewServer(proxy)
		own, err := credential.Load(authority.Operator)
		d.ok(err)
		own.Issuer = front.URL
		file := filepath.Join(t.TempDir(), "operator.json")
		d.ok(own.Save(file))
		d.doctor("clock: ", "--as", file)
		front.Close()
		d.doctor("nothing answers", "--as", file)
	}
}
