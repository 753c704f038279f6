package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/agent/login"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
)

// loginAsOperator gets a key that answers for the person's own agents, and acts with any roles that they have.
func (a *app) loginAsOperator(ctx context.Context, f *loginFlags) error {
	if i := slices.IndexFunc(askingFlags, f.cmd.Flags().Changed); i >= 0 {
		return usagef("--%s is for an agent's sign-in", askingFlags[i]).withHint("an operator's roles come from their groups")
	}
	old, err := login.EarlierOfOperator(f.out)
	if err != nil {
		return err
	}
	issuer := old.Issuer
	if f.cmd.Flags().Changed("issuer") {
		if issuer, err = f.issuerURL(); err != nil {
			return err
		}
	} else if old.Operator == nil {
		return usagef("--issuer URL is missing")
	}
	authority, err := a.client(credential.Credential{Issuer: issuer, Key: did.NewKey()})
	if err == nil {
		err = login.CheckOfferedToOperators(ctx, authority)
	}
	if errors.Is(err, login.ErrNotOffered) {
		return failf("%v", err).withHint("use an operator's key file, or have a provider given a client_id in the authority's settings")
	} else if err != nil {
		return err
	}
	flow, err := login.BeginAsOperator(ctx, authority)
	if err != nil {
		return err
	}
	var own credential.Credential
	err = a.signIn(ctx, flow, f, func(got credential.Credential) (err error) {
		own = got
		old, err = login.Save(f.out, own)
		return err
	})
	if err != nil {
		return err
	}
	if old.Operator != nil {
		if err := callAs(ctx, a, old, api.OperatorLogout, api.None{}); err != nil && !api.AccessDenied.Is(err) {
			a.notef("warning: the earlier sign-in may last until its end time: %s\n", err)
		}
	}
	return a.report(own.Operator, func() {
		may := "to answer for your own agents"
		if len(own.Operator.Roles) > 0 {
			may = "with the roles " + listRoles(own.Operator.Roles)
		}
		a.printf("signed in as %s, %s, for %s\n", own.Operator.Subject, may, remaining(own.Operator.Expires))
		a.printf("wrote its credential to %s; give it with --as or MANDAT_CREDENTIAL, and keep it from agents\n", f.out)
	})
}

// operatorLoginAgain returns the line that renews the credential of --as, if that is an operator's sign-in which is over.
func (a *app) operatorLoginAgain(ctx context.Context) string {
	own, err := a.credential()
	if err != nil || own.Operator == nil || !a.operatorIsNamed() {
		return ""
	}
	// This takes no role, and for a person it changes nothing.
	if err := callAs(ctx, a, own, api.SignIn, api.SignInRequest{}); !api.AccessDenied.Is(err) {
		return ""
	}
	path, _ := a.credentialPath() // it was just read
	return a.loginLine("--operator", "--out", path)
}

// callAs makes a brief call whose reply does not matter.
func callAs[In, Out any](ctx context.Context, a *app, own credential.Credential, route api.Route[In, Out], in In) error {
	ctx, cancel := context.WithTimeout(ctx, endTimeout)
	defer cancel()
	c, err := a.client(own)
	if err == nil {
		_, err = client.Call(ctx, c, route, in)
	}
	return err
}
