package cli

import (
	"bufio"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/agent/login"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/audience"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/internal/wire/wording"
)

// askingFlags say what a sign-in asks for.
var askingFlags = []string{"name", "intent", "grant", "audience", "scope", "tool", "tier", "ttl", "depth"}

type loginFlags struct {
	requestFlags
	issuer, out, name, intent string
	noBrowser, operator       bool
	wait                      time.Duration
}

func (a *app) loginCommand() *cobra.Command {
	f := loginFlags{wait: login.Timeout}
	cmd := &cobra.Command{
		Use:   "login --issuer URL --out FILE",
		Short: "Sign in, and get a credential that acts for you",
		Long: "Sign in through your company's provider, and write a credential that acts for you, within\n" +
			"your permissions. The flags ask for less. With --out alone, sign in again as before.\n" +
			"A new sign-in ends the one that the file held. No other kind of file is overwritten.\n" +
			"With --operator the credential is for you, not for an agent: to see, stop and approve for\n" +
			"your own agents, and to act with any roles that your groups have.",
		Example: "  mandat login --issuer https://mandat.example --out me.json\n" +
			"  mandat login --issuer https://mandat.example --out reader.json --tier read --ttl 1h\n" +
			"  mandat login --issuer https://mandat.example --operator --out operator.json",
		Args: exactly(),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.login(cmd.Context(), &f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.issuer, "issuer", "", "the authority's `URL`")
	flags.StringVar(&f.out, "out", "", "write the credential to `FILE`")
	flags.BoolVar(&f.noBrowser, "no-browser", false, "only print the link, which works on any machine")
	flags.BoolVar(&f.operator, "operator", false, "sign in to manage your agents, or as an operator, for up to 8 hours")
	flags.Var((*span)(&f.wait), "wait", "give up after `DURATION`")
	flags.StringVar(&f.name, "name", "login", "the `NAME` that operators see and revoke by")
	flags.StringVar(&f.intent, "intent", "", "what the work is for, as `TEXT`; a child can only add to it")
	f.addTo(cmd)
	require(cmd, "out")
	return cmd
}

func (a *app) login(ctx context.Context, f *loginFlags) error {
	if i := slices.IndexFunc(askingFlags, f.cmd.Flags().Changed); i >= 0 && f.operator {
		return usagef("--%s is for an agent's sign-in", askingFlags[i]).withHint("an operator's roles come from their groups")
	}
	flow, err := a.beginSignIn(ctx, f)
	if err != nil {
		return err
	}
	var own, old credential.Credential
	err = a.signIn(ctx, flow, f, func(got credential.Credential) (err error) {
		own = got
		old, err = login.Save(f.out, own)
		return err
	})
	if err != nil {
		return err
	}
	if a.endEarlier(ctx, old); f.operator {
		return a.report(own.Operator, func() { a.printOperatorSignIn(own.Operator, f.out) })
	}
	agent, err := a.agentOf(own)
	if err != nil {
		return err
	}
	return a.reportHeld(ctx, agent, f.out, func(d held) {
		a.printf("signed in as %s, for %s: delegation %s\n", d.Subject, wording.Remaining(d.Ends), d.Delegation)
	})
}

func (a *app) printOperatorSignIn(stay *api.OperatorStay, out string) {
	may := "to answer for your own agents"
	if len(stay.Roles) > 0 {
		may = "with the roles " + listRoles(stay.Roles)
	}
	a.printf("signed in as %s, %s, for %s\n", stay.Subject, may, wording.Remaining(stay.Expires))
	a.printf("wrote its credential to %s; give it with --as or MANDAT_CREDENTIAL, and keep it from agents\n", out)
}

func (a *app) beginSignIn(ctx context.Context, f *loginFlags) (*login.Flow, error) {
	issuer, asked, err := f.ask(ctx, a)
	if err != nil {
		return nil, err
	}
	authority, err := a.signInAt(ctx, issuer, f.operator)
	if err != nil {
		return nil, err
	}
	if f.operator {
		return login.BeginAsOperator(ctx, authority)
	}
	return login.Begin(ctx, authority, asked)
}

// ask returns where to sign in, and for what. Without --issuer it is as last time, so that a hint's line never widens.
func (f *loginFlags) ask(ctx context.Context, a *app) (issuer string, asked credential.SignIn, err error) {
	old, err := login.Earlier(f.out, f.operator)
	switch given := f.cmd.Flags().Changed; {
	case err != nil:
		return "", asked, err
	case given("issuer"):
	case old.Operator != nil:
		return old.Issuer, asked, nil
	case old.SignIn != nil && !slices.ContainsFunc(askingFlags, given):
		return old.Issuer, *old.SignIn, nil
	default:
		return "", asked, usagef("--issuer URL is missing").withHint("only a sign-in that repeats the one in the file can do without")
	}
	at, err := audience.Parse(strings.TrimSpace(f.issuer))
	if err != nil {
		return "", asked, usagef("--issuer: %v", err)
	}
	wanted, err := f.request(ctx, a)
	if err == nil {
		asked, err = signInFor(f.name, f.intent, wanted)
	}
	return at.String(), asked, err
}

func signInFor(name, intent string, wanted grant.Request) (asked credential.SignIn, err error) {
	details := token.Details{Type: token.DetailsType, Name: name, Intent: intent}
	if details.Grant, err = wanted.MarshalJSON(); err != nil {
		return asked, err
	}
	request, err := json.Marshal(details)
	return credential.SignIn{Request: string(request)}, err
}

// signInAt returns a client of an authority at which people can sign in.
func (a *app) signInAt(ctx context.Context, issuer string, operator bool) (*client.Client, error) {
	authority, err := a.client(credential.Credential{Issuer: issuer, Key: did.NewKey()})
	if err == nil {
		err = login.CheckOffered(ctx, authority, operator)
	}
	switch {
	case !errors.Is(err, login.ErrNotOffered):
		return authority, err
	case operator:
		return nil, failf("%v", err).withHint("use an operator's key file, or have a provider given a client_id in the authority's settings")
	}
	return nil, failf("%v", err).withHint("ask its operator for a credential, or to set up sign_in in its settings, which may take an upgrade")
}

// signIn leads a person at a terminal through one sign-in.
func (a *app) signIn(ctx context.Context, flow *login.Flow, f *loginFlags, keep func(credential.Credential) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, f.wait)
	defer cancel()
	if opened := !f.noBrowser && login.OpenBrowser(flow.Link); opened && !login.IsRemote() {
		a.notef("Sign in in your browser. If none has opened, open this link on this machine:\n\n%s\n\n", flow.Link)
	} else {
		a.notef("1. Open this link in a browser, on any machine. Sign in, and press Allow.\n\n%s\n\n"+
			"2. On another machine, the browser then says that it cannot reach 127.0.0.1. That is as it\n"+
			"   should be. Copy the whole address from its address bar, paste it here, and press Enter.\n\n", flow.Link)
		go a.takePasted(flow) // apart, since a read cannot be interrupted
	}
	switch err = flow.Finish(ctx, keep); {
	case errors.Is(err, login.ErrDenied):
		return refusef("%v", err).withHint("nothing was written")
	case errors.Is(err, login.ErrTimeout):
		return failf("%v", err).withHint("nothing was written; run it again, with --no-browser if the browser is on another machine")
	case errors.Is(err, login.ErrCancelled):
		return failf("%v", err).withHint("nothing was written")
	}
	return err
}

// takePasted leaves the wait to the loopback port when the input ends.
func (a *app) takePasted(flow *login.Flow) {
	for lines := bufio.NewScanner(a.stdin); lines.Scan(); {
		if strings.TrimSpace(lines.Text()) == "" {
			continue
		}
		err := flow.Paste(lines.Text())
		if err == nil {
			return
		}
		a.notef("Paste it again: %s\n", err)
	}
}

// endEarlier ends the sign-in that a file held, if any.
func (a *app) endEarlier(ctx context.Context, old credential.Credential) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endTimeout)
	defer cancel()
	if old.Operator != nil {
		if err := callAs(ctx, a, old, api.OperatorLogout, api.None{}); err != nil && !api.AccessDenied.Is(err) {
			a.notef("warning: the earlier sign-in may last until its end time: %s\n", err)
		}
	} else if old.SignIn != nil {
		agent, err := a.agentOf(old)
		if err == nil {
			err = agent.End(ctx)
		}
		if err != nil {
			a.notef("warning: the earlier sign-in, %s, may last until its end time: %s\n", old.Delegation, err)
		}
	}
}

// loginAgain returns the line that renews the credential of --as, if a refusal comes of that being a sign-in which is over.
func (a *app) loginAgain(ctx context.Context, refusal *problem) string {
	path, _ := a.credentialPath()
	if !stat.IsFile(path) { // a pipe has been read already
		return ""
	}
	own, _ := credential.Load(path) // what is damaged is no sign-in
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	switch {
	case own.Operator != nil && refusal.Code == "access_denied" && a.operatorIsNamed():
		// This takes no role, and for a person it changes nothing.
		if api.AccessDenied.Is(callAs(ctx, a, own, api.SignIn, api.SignInRequest{})) {
			return a.loginLine("--operator", "--out", path)
		}
	case own.SignIn != nil && (refusal.Reason == api.ReasonRevoked || refusal.Reason == api.ReasonExpired || refusal.Code == "invalid_grant"):
		agent, err := a.agentOf(own)
		if err == nil {
			_, err = agent.Token(ctx)
		}
		if login.IsOver(err) {
			return a.loginLine("--out", path)
		}
	}
	return ""
}

// callAs makes a call whose reply does not matter.
func callAs[In, Out any](ctx context.Context, a *app, own credential.Credential, route api.Route[In, Out], in In) error {
	c, err := a.client(own)
	if err == nil {
		_, err = client.Call(ctx, c, route, in)
	}
	return err
}

// loginLine returns a "mandat login" for a shell that reaches the authority as this run does.
func (a *app) loginLine(args ...string) string {
	line := "mandat login"
	for _, arg := range append(args, a.trustFlags()...) {
		line += " " + terminal.Word(arg)
	}
	return line
}
