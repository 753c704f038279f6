package login

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// documents answers for any host, in the test's process.
type documents map[string]string

func (d documents) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if text, ok := d[r.URL.String()]; ok {
		_, _ = io.WriteString(w, text)
	} else {
		w.WriteHeader(http.StatusNotFound)
	}
	return w.Result(), nil
}

func TestAGatewayNamesOnlyAPlainAuthority(t *testing.T) {
	const gateway, good = "https://gateway.example/files/mcp", "https://mandat.example"
	for _, c := range []struct{ gateway, at, resource, issuer, refusal string }{
		{gateway, "/files/mcp", gateway, good, ""},
		{gateway + "/", "/files", "https://gateway.example/files", good + "/under/a-path", ""},
		{"https://Gateway.example:443/mcp", "", "https://gateway.example", good, ""},
		{"http://127.0.0.1:8471/mcp", "/mcp", "http://127.0.0.1:8471/mcp", "http://[::1]:8470", ""},
		{gateway, "/elsewhere", gateway, good, "does not name"},
		{gateway, "/files/mcp", "https://bank.example/files/mcp", good, "another URL"},
		{gateway, "", "https://gateway.example/file", good, "another URL"},
		{"http://gateway.example/mcp", "/mcp", "http://gateway.example/mcp", good, "plain HTTP"},
		{gateway, "", gateway, "http://127.0.0.1:8470", "without TLS"},
		{gateway, "", gateway, "file:///etc/passwd", "not a plain"},
		{gateway, "", gateway, "vscode://mandat.example", "not a plain"},
		{gateway, "", gateway, "--flag", "not a plain"},
		{gateway, "", gateway, good + "/delete?x=", "not a plain"},
		{gateway, "", gateway, good + "/delete#", "not a plain"},
		{gateway, "", gateway, good + "@evil.example", "not a plain"},
		{gateway, "", gateway, good + "/$(id)", "not a plain"},
		{gateway, "", gateway, good + "/a b", "not a plain"},
	} {
		u := must(url.Parse(c.gateway))
		served := documents{u.Scheme + "://" + u.Host + resourceMetadataPath + c.at: fmt.Sprintf(`{"resource":%q,"authorization_servers":[%q]}`, c.resource, c.issuer)}
		issuer, err := FindIssuer(t.Context(), served, u, false)
		if c.refusal == "" && (err != nil || issuer != c.issuer) || c.refusal != "" && !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%+v: got %q, %v", c, issuer, err)
		}
	}
}

func TestOnlyTheAuthorityThatWasNamedIsOpened(t *testing.T) {
	const issuer = "https://mandat.example"
	for metadata, refusal := range map[string]string{
		`<html>`: "not a Mandat authority",
		`{"issuer":"https://mandat.example","grant_types_supported":["authorization_code"]}`:                                                   "not a Mandat authority",
		`{"issuer":"https://other.example","grant_types_supported":["authorization_code"],"authorization_details_types_supported":["mandat"]}`: "its own URL",
	} {
		authority := must(client.New(issuer, did.NewKey(), client.Options{Transport: documents{issuer + "/.well-known/oauth-authorization-server": metadata}}))
		if err := CheckOffered(t.Context(), authority, false); !strings.Contains(fmt.Sprint(err), refusal) {
			t.Errorf("%s: %v", metadata, err)
		}
	}
}

func TestAnotherAuthoritysCodeIsSentNowhere(t *testing.T) {
	var asked atomic.Int32
	hostile := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { asked.Add(1) }))
	defer hostile.Close()
	for _, iss := range []string{"", "&iss=https://mandat.example", "&iss=" + hostile.URL + "/"} {
		flow := must(Begin(t.Context(), must(client.New(hostile.URL, did.NewKey(), client.Options{})), credential.SignIn{}))
		if err := flow.Paste(flow.redirect + "?code=c&state=" + flow.state + iss); err != nil {
			t.Fatal(err)
		}
		if err := flow.Finish(t.Context(), nil); !strings.Contains(fmt.Sprint(err), "as its authority") || asked.Load() > 0 {
			t.Errorf("with %q: %v, after %d requests", iss, err, asked.Load())
		}
	}
}

func TestAnAddressIsTakenAsPeoplePasteIt(t *testing.T) {
	flow := &Flow{state: "S", redirect: "http://127.0.0.1:1/callback"}
	for address, taken := range map[string]bool{
		"http://127.0.0.1:1/callback?code=c&state=S":             true,
		"  'http://127.0.0.1:1/callback?code=c&state=S' \r":      true,
		"127.0.0.1:1/callback?state=S&code=c#":                   true,
		"<http://127.0.0.1:1/callback?code=c&state=S>":           true,
		"http://127.0.0.1:1/callback?code=c":                     false,
		"http://127.0.0.1:1/callback?code=c&state=T":             false,
		"https://mandat.example/authorize?client_id=did&state=S": false,
		"c": false,
	} {
		flow.answers = make(chan url.Values, 1)
		if err := flow.Paste(address); (err == nil) != taken || taken && (<-flow.answers).Get("code") != "c" || len(flow.answers) > 0 {
			t.Errorf("%q: %v", address, err)
		}
	}
}

func TestSaveReplacesOnlyASignIn(t *testing.T) {
	own := credential.Credential{Issuer: "https://mandat.example", Key: did.NewKey(), Delegation: "first", RefreshToken: "r"}
	path := filepath.Join(t.TempDir(), "me.json")
	others := []string{"", "notes", string(own.Marshal())}
	own.SignIn = &credential.SignIn{}
	for _, text := range others {
		must(0, os.WriteFile(path, []byte(text), 0o600))
		if _, err := Save(path, own); !errors.Is(err, fs.ErrExist) || string(must(os.ReadFile(path))) != text {
			t.Errorf("over %.10q: %v", text, err)
		}
	}
	must(0, os.Remove(path))
	must(Save(path, own))
	own.Delegation = "second"
	if old := must(Save(path, own)); old.Delegation != "first" || must(credential.Load(path)).Delegation != "second" {
		t.Errorf("it replaced %q", old.Delegation)
	}
	if files := must(os.ReadDir(filepath.Dir(path))); len(files) != 1 {
		t.Errorf("it left %v", files)
	}
}

func TestTheBrowserGetsTheLinkAsOneWord(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the browser is a shell script")
	}
	const link = "https://mandat.example/authorize?a=1&b=$HOME;%s"
	dir := t.TempDir()
	for _, name := range []string{"browser", "my browser"} {
		must(0, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\nprintf '[%s]' \"$@\" > \"$SEEN\"\n"), 0o700))
	}
	for setting, want := range map[string]string{
		dir + "/my browser":                      "[" + link + "]",
		dir + "/browser --new-tab":               "[--new-tab][" + link + "]",
		dir + "/gone::" + dir + "/browser %s -x": "[" + link + "][-x]",
	} {
		seen := filepath.Join(t.TempDir(), "seen")
		t.Setenv("SEEN", seen)
		if t.Setenv("BROWSER", setting); !OpenBrowser(link) {
			t.Fatalf("%s did not start", setting)
		}
		testenv.Eventually(t, setting+" to get "+want, func() bool {
			got, _ := os.ReadFile(seen)
			return string(got) == want
		})
	}
}
