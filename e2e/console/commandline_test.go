package console

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/verify"
)

// commandLine is a key that asks for a person's roles.
type commandLine struct {
	*client.Client
	link, verifier string
}

func (c *company) newCommandLine() commandLine {
	l := commandLine{Client: c.admin.As(did.NewKey()), verifier: oauth2.GenerateVerifier()}
	l.link = with(c.URL+api.AuthorizePath, "response_type", "code", "client_id", l.Key.DID().String(), "redirect_uri", "http://127.0.0.1:1/callback",
		"code_challenge", oauth2.S256ChallengeFromVerifier(l.verifier), "code_challenge_method", "S256", "authorization_details", api.OperatorDetails)
	return l
}

// answerPage signs a browser in at a link, presses a button, and returns where that leads.
func (c *company) answerPage(v *visitor, sub, link, button string) string {
	c.t.Helper()
	c.corp.SignInAs(sub)
	page := v.open(link).is(http.StatusOK).says("Let a command line act as you", "corp:"+sub)
	v.token = page.find(`name="token" value="(\w+)"`)
	v.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	defer func() { v.CheckRedirect = nil }()
	return v.post("/consent?"+page.Request.URL.RawQuery, "answer", button).is(http.StatusSeeOther).Header.Get("Location")
}

func (l commandLine) redeem(t testing.TB, code string) error {
	_, err := client.Call(t.Context(), l.Client, api.OperatorLogin, api.OperatorCode{Code: code, Verifier: l.verifier})
	return err
}

func (l commandLine) isOperator(t testing.TB) bool {
	_, err := client.Call(t.Context(), l.Client, api.Parties, api.PartyQuery{Kind: api.Lead})
	if err != nil && !api.AccessDenied.Is(err) {
		t.Fatal(err)
	}
	return err == nil
}

func (c *company) commandLineOf(sub string) commandLine {
	l := c.newCommandLine()
	must(0, l.redeem(c.t, codeOf(c.answerPage(c.stranger(), sub, l.link, "allow"))))
	return l
}

func TestOnlyTheKeyThatBringsTheCodeGetsRoles(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	l, v := c.newCommandLine(), c.stranger()
	refused := func(what string, l commandLine, code string) {
		t.Helper()
		if err := l.redeem(t, code); !api.InvalidGrant.Is(err) || l.isOperator(t) {
			t.Errorf("%s: %v", what, err)
		}
	}
	if denied := c.answerPage(v, "sam", l.link, "deny"); !strings.Contains(denied, "error=access_denied") || codeOf(denied) != "" {
		t.Errorf("Deny leads to %s", denied)
	}
	code := codeOf(c.answerPage(v, "sam", l.link, "allow"))
	refused("a yes without its code", l, "")
	refused("another verifier", commandLine{l.Client, "", oauth2.GenerateVerifier()}, code)
	refused("another key", commandLine{c.newCommandLine().Client, "", l.verifier}, code)
	v.post("/sign-out")
	refused("a code from before a sign-out", l, code)

	code = codeOf(c.answerPage(v, "sam", l.link, "allow"))
	if err := l.redeem(t, code); err != nil || !l.isOperator(t) {
		t.Fatalf("the right code: %v", err)
	}
	must(client.Call(t.Context(), l.Client, api.OperatorLogout, api.None{}))
	refused("a used code", l, code)

	t.Log("the code goes only to loopback")
	v.open(with(l.link, "redirect_uri", "https://elsewhere.example/callback")).is(http.StatusBadRequest).says("loopback").lacks("Return to the app")
	v.open(with(l.link, "code_challenge_method", "plain")).is(http.StatusBadRequest)
	v.open(l.link).says("It will act with your roles", "on-call")
	if c.commandLineOf("ann").isOperator(t) {
		t.Error("the key of someone without a role is an operator")
	}

	t.Log("a code lasts five minutes, and a key eight hours")
	l, kept := c.newCommandLine(), c.commandLineOf("sam")
	code = codeOf(c.answerPage(v, "sam", l.link, "allow"))
	for _, key := range []*commandLine{&l, &kept} {
		key.Client = must(client.New(c.URL, key.Key, client.Options{Now: c.config.Now}))
	}
	c.ahead.Store(int64(6 * time.Minute))
	refused("a late code", l, code)
	for age, want := range map[time.Duration]bool{8*time.Hour - time.Minute: true, 8*time.Hour + time.Minute: false} {
		if c.ahead.Store(int64(age)); kept.isOperator(t) != want {
			t.Errorf("after %v the key is an operator: %v", age, !want)
		}
	}
}

func TestAPersonsKeysAreThatPerson(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	worker := c.delegate(c.Lead("careful", "tools: {pay/send: {approvals: 2}}"), "worker")
	request, first := c.call(worker, "send", `{}`).Approval, c.commandLineOf("ruth")
	for _, l := range []commandLine{first, c.commandLineOf("ruth")} {
		must(client.Call(t.Context(), l.Client, api.Answer, api.ApprovalAnswer{ID: request, Approve: true}))
	}
	c.person("ruth").post("/approvals/"+request, "answer", "approve")
	c.expect(worker, "send", `{}`, verify.ReasonApproval)

	t.Log("a signed-in admin makes nothing that would keep them an operator")
	ctx, own, theirs := t.Context(), api.PartyName{Kind: api.Operator, Name: "operator"}, did.NewKey().DID()
	spare := api.Enrolment{Kind: api.Operator, Name: "spare", DID: theirs, Roles: []api.Role{api.Admin}}
	_, enrolErr := client.Call(ctx, first.Client, api.Enrol, spare)
	_, applyErr := client.Call(ctx, first.Client, api.Apply, api.Roster{Parties: []api.Enrolment{spare}})
	_, rekeyErr := client.Call(ctx, first.Client, api.Rekey, api.NewKey{PartyName: own, DID: theirs})
	_, removeErr := client.Call(ctx, first.Client, api.Remove, own)
	for i, err := range []error{enrolErr, applyErr, rekeyErr, removeErr} {
		if !api.AccessDenied.Is(err) {
			t.Errorf("change %d of an operator's key: %v", i, err)
		}
	}
	if link := c.link(first.Client, request); codeOf(link) != "" || !strings.Contains(link, request) {
		t.Errorf("their link to the console is %s", link)
	}
	must(client.Call(ctx, first.Client, api.Enrol, api.Enrolment{Kind: api.Verifier, Name: "files", DID: theirs, Audience: "https://files.example"}))

	t.Log("a logout at the provider ends the key")
	logout := c.corp.Sign("logout+jwt", map[string]any{
		"iss": c.corp.url, "aud": "mandat", "sub": "ruth", "jti": "1", "iat": time.Now().Unix(), "exp": time.Now().Unix() + 60,
		"events": map[string]any{"http://schemas.openid.net/event/backchannel-logout": struct{}{}},
	})
	resp := must(http.PostForm(c.URL+"/v1/signals", url.Values{"logout_token": {logout}}))
	if resp.Body.Close(); resp.StatusCode != http.StatusOK || first.isOperator(t) {
		t.Errorf("the logout got %s", resp.Status)
	}
}

func TestLoginAsOperator(t *testing.T) {
	t.Parallel()
	c, dir := newCompany(t), t.TempDir()
	me, record := filepath.Join(dir, "me.json"), filepath.Join(dir, "record.jsonl")
	start := func(args ...string) *testenv.Process { return testenv.Start(t, e2etest.Command(t, args...)) }
	ends := func(p *testenv.Process, ok bool, says string) string {
		t.Helper()
		if err := p.Wait(); (err == nil) != ok || !strings.Contains(p.Output(), says) {
			t.Fatalf("want %q, got %v: %s", says, err, p.Output())
		}
		return p.Stdout()
	}
	login := func(args ...string) {
		t.Helper()
		p, link := start(append(args, "login", "--operator", "--no-browser", "--out", me)...), regexp.MustCompile(`(http\S+/authorize\S+)\s`)
		testenv.Eventually(t, "a link", func() bool { return link.MatchString(p.Output()) })
		v := c.stranger()
		v.open(c.answerPage(v, "sam", link.FindStringSubmatch(p.Output())[1], "allow")).says("You are signed in")
		ends(p, true, "signed in as corp:sam, with the roles on-call")
	}
	c.delegate(c.lead, "worker")
	login("--issuer=" + c.URL)
	ends(start("revoke", "worker", "--as", me), true, "worker")
	ends(start("audit", "list", "--kind", "stop", "--as", me), true, "by corp:sam")
	ends(start("inspect", me), true, "corp:sam")
	ends(start("operator", "people", "--as", me), true, "on-call")
	ends(start("approvals", "list", "--as", me), true, "no request is waiting")
	ends(start("key", "rotate", "--as", me), false, "takes one of the roles")
	must(0, os.WriteFile(record, []byte(ends(start("audit", "export", "--as", me), true, `"person-key"`)), 0o600))
	ends(start("audit", "verify", record), true, "")

	t.Log("the next sign-in ends the file's last, and no other kind replaces it")
	earlier := filepath.Join(dir, "earlier.json")
	must(0, os.WriteFile(earlier, must(os.ReadFile(me)), 0o600))
	login()
	ends(start("tree", "--as", earlier), false, "run: mandat login --operator --out")
	ends(start("login", "--issuer", c.URL, "--no-browser", "--out", me), false, "--operator")
	ends(start("login", "--issuer", c.URL, "--no-browser", "--operator", "--out", c.Operator), false, "exists")
}

func TestAReleasedReplicaTakesNoPersonForAnOperator(t *testing.T) {
	t.Parallel()
	database, secret := testenv.Database(t), filepath.Join(t.TempDir(), "secret")
	must(0, os.WriteFile(secret, []byte(strings.Repeat("0123456789abcdef", 2)), 0o600))
	old := e2etest.Released(t).Serve(t, "--postgres", database, "--secret-file", secret)
	c := newCompany(t, func(c *issuer.Config) { c.Postgres, c.Secret, c.DataDir = database, must(os.ReadFile(secret)), old.Dir })
	ruth, key := c.person("ruth"), c.commandLineOf("ruth")
	if (commandLine{Client: old.Client.As(key.Key)}).isOperator(t) || !key.isOperator(t) {
		t.Error("the person's key must work at the new replica alone")
	}

	v, base := c.stranger(), must(url.Parse(old.URL+api.ConsolePath))
	v.base = base.String()
	v.post("/sign-in", "code", codeOf(c.link(old.Client, ""))).is(http.StatusOK)
	v.Jar.SetCookies(base, []*http.Cookie{{Name: v.Jar.Cookies(base)[0].Name, Path: base.Path, Value: ruth.Jar.Cookies(base)[0].Value}})
	v.get("").is(http.StatusUnauthorized)

	t.Log("its stop of the subject holds, though it knows no such sign-ins")
	must(client.Call(t.Context(), old.Client, api.Revoke, api.StopRequest{Target: api.Target{Subject: "corp:ruth"}}))
	if ruth.get("").is(http.StatusUnauthorized); key.isOperator(t) {
		t.Error("the person's key outlived the stop")
	}
	c.awaitRoles(time.Minute, "map[]")
	must(client.Call(t.Context(), old.Client, api.Resume, api.ResumeRequest{Target: api.Target{Subject: "corp:ruth"}}))
	ruth.get("").is(http.StatusUnauthorized)
}
