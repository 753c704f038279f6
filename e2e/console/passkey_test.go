package console

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/webauthn"
	"github.com/chromedp/chromedp"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

// plugIn gives the browser Chromium's virtual authenticator.
func (b browser) plugIn() webauthn.AuthenticatorID {
	must(chromedp.Call(b.ctx, webauthn.Enable, webauthn.EnableParams{}))
	return must(chromedp.Call(b.ctx, webauthn.AddVirtualAuthenticator, webauthn.AddVirtualAuthenticatorParams{Options: &webauthn.VirtualAuthenticatorOptions{
		Protocol: webauthn.AuthenticatorProtocolCtap2, Transport: webauthn.AuthenticatorTransportInternal,
		HasResidentKey: true, HasUserVerification: true, IsUserVerified: true, AutomaticPresenceSimulation: true,
	}})).AuthenticatorID
}

func (b browser) letVerify(id webauthn.AuthenticatorID, verified bool) {
	must(chromedp.Call(b.ctx, webauthn.SetUserVerified, webauthn.SetUserVerifiedParams{AuthenticatorID: id, IsUserVerified: verified}))
}

// script works on the element that a selector finds, as e.
func (b browser) script(selector, statement string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`(e => { if (!e) return false; %s; return true })(document.querySelector(%q))`, statement, selector))
}

// A browser cannot tell the databases apart. The tests with a passkey in software run on both.
func TestAPasskeyApprovesAndTheRecordProvesIt(t *testing.T) {
	t.Parallel()
	c := companyAt(t, func(c *issuer.Config) { c.URL = named(c.URL) }, nil)
	const five, six = `{"amount":5}`, `{"amount":6}`
	b, agent, base := newBrowser(t), c.agentFor("ann", "payer"), c.URL+api.ConsolePath
	b.signInAs(c, "fay")
	phone := b.plugIn()
	b.press(`#menu a[href$="/passkeys"]`)
	b.shot("passkeys-none")
	b.script(`[name="name"]`, fmt.Sprintf("e.value = %q", "phone"+markup))
	b.press("#add button")
	b.shows("Added the passkey", "phone"+markup)
	b.shot("passkeys")

	t.Log("a refused prompt sends nothing, and loses nothing")
	once := c.call(agent, "send", five).Approval
	b.open(base + "/approvals/" + once)
	b.script(`[name="note"]`, `e.value = "für März \u2713"`)
	b.letVerify(phone, false)
	b.script("#approve", "e.click()")
	b.shows("Nothing was sent", "cancelled")
	b.shot("passkey-cancelled")
	c.expect(agent, "send", five, verify.ReasonApproval)
	b.letVerify(phone, true)
	b.press("#approve")
	c.expect(agent, "send", five, "")
	b.shows("corp:fay (signed)")
	b.shot("passkey-approved")

	t.Log("one signature answers a plan's calls each in its way")
	plan := must(agent.RequestPlan(t.Context(), []sdk.PlannedCall{{Tool: "pay/send", Args: []byte(six)}, {Tool: "pay/send", Args: []byte(`{"amount":7}`)}}))
	b.open(base + "/approvals/" + plan)
	b.script(`section:last-of-type [value="deny"]`, "e.click()")
	b.press("#approve")
	c.expect(agent, "send", six, "")
	c.expect(agent, "send", `{"amount":7}`, verify.ReasonPolicy)

	t.Log("a sub-agent may use up a planned call that needs no approval")
	must(agent.RequestPlan(t.Context(), []sdk.PlannedCall{{Tool: "pay/list", Args: []byte(`{}`)}}))
	c.expect(c.delegate(agent, "helper"), "list", `{}`, "")

	t.Log("a denial can do without")
	b.open(base + "/approvals/" + c.call(agent, "send", `{"amount":8}`).Approval)
	b.letVerify(phone, false)
	b.script("#deny", "e.click()")
	b.press("#unsigned button")
	b.letVerify(phone, true)
	c.expect(agent, "send", `{"amount":8}`, verify.ReasonPolicy)

	t.Log("the command line answers with its key, and an always is signed with its limit")
	must(client.Call(t.Context(), c.admin, api.Answer, api.ApprovalAnswer{ID: c.call(agent, "send", `{"amount":9}`).Approval, Approve: true}))
	c.expect(agent, "send", `{"amount":9}`, "")
	b.open(base + "/approvals/" + c.call(agent, "send", `{"amount":10,"memo":"é <&\u2028/"}`).Approval)
	b.script(`[name="limits"]`, `e.closest("details").open = true; e.value = "amount: {max: 20}\n" + 'memo: {one_of: ["é <&\\u2028/"]}\n'`)
	b.press("#always")
	c.expect(agent, "send", `{"amount":20,"memo":"é <&\u2028/"}`, "")
	b.open(base + "/approvals")
	b.shot("passkey-standing")

	t.Log("she adds a second passkey with the first, and removes the first")
	b.open(base + "/passkeys")
	b.script(`[name="name"]`, `e.value = "again"`)
	b.script("#add button", "e.click()")
	b.shows("this device has one of your passkeys already")
	first := c.passkeysOf("corp:fay")[0]
	b.addBeside(phone)
	b.shows("Added the passkey “again”")
	b.press("#passkeys li:first-child button")
	b.shows("Removed the passkey")

	finn := c.person("finn")
	finns := finn.firstPasskey(c)
	export := c.saved(c.mandat("audit", "export"))
	said := c.mandat("audit", "verify", export, "--approval", once) + c.mandat("audit", "verify", c.saved(c.mandat("audit", "receipt", once)))
	for want, times := range map[string]int{
		"corp:fay approved 4 and denied 2: 5 signed by passkey (" + first + "), 1 unsigned": 1,
		"operator approved 1 and denied 0: 0 signed by passkey, 1 sent with their key":      1,
		"4 by approvals, 3 of those by signed ones alone":                                   1,
		once + " pay/send: approved by corp:fay, signed by the passkey " + first:            2,
	} {
		if strings.Count(said, want) != times {
			t.Errorf("audit verify does not say %q: %s", want, said)
		}
	}
	refuseForgeries(t, c, export, once, finns)
}

// addBeside adds a second passkey while the first is out of reach, and tries again once that is back.
func (b browser) addBeside(old webauthn.AuthenticatorID) {
	held := must(chromedp.Call(b.ctx, webauthn.GetCredentials, webauthn.GetCredentialsParams{AuthenticatorID: old})).Credentials[0]
	must(chromedp.Call(b.ctx, webauthn.ClearCredentials, webauthn.ClearCredentialsParams{AuthenticatorID: old}))
	b.script("#add button", "e.click()")
	b.shows("Nothing was sent", "none of your passkeys")
	// cdproto's own parameters have a member that this authenticator refuses.
	must(chromedp.Call(b.ctx, cdp.Command[map[string]any, cdp.Empty]{Method: webauthn.CommandAddCredential}, map[string]any{"authenticatorId": old, "credential": map[string]any{
		"credentialId": held.CredentialID, "rpId": held.RpID, "privateKey": held.PrivateKey, "isResidentCredential": false, "signCount": 0,
	}}))
	b.press("#add button")
}
