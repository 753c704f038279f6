package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
)

// proofFlags say what proves a lead: a key, a workload's token or a sign-in.
type proofFlags struct {
	key                 keyFlags
	provider, tokenFile string
	claims              []string
}

func (a *app) agentAddCommand() *cobra.Command {
	var proof proofFlags
	var grantFile string
	var attributes []string
	e := api.Enrolment{Kind: api.Lead}
	cmd := &cobra.Command{
		Use:   "add NAME --grant FILE (--out FILE | --did DID | --sign-in | --workload PROVIDER --claim NAME=VALUE...)",
		Short: "Enrol a lead, with a grant as its ceiling",
		Example: "  mandat agent add lead --grant lead.yaml --out lead.json\n" +
			"  mandat agent add assistants --grant assistants.yaml --sign-in\n" +
			"  mandat agent add builder --grant builder.yaml --workload k8s --claim sub=system:serviceaccount:ci:builder",
		Args: exactly("NAME"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if e.Attributes, err = parseAttributes(attributes, nil); err != nil {
				return err
			}
			if e.Grant, err = a.readCeiling(cmd.Context(), grantFile); err != nil {
				return err
			}
			if e.Name = args[0]; e.Keyless() {
				return a.enrolKeyless(cmd.Context(), e, proof)
			}
			return a.enrol(cmd.Context(), e, proof.key)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&grantFile, "grant", "", "the most that the lead may do, in a YAML or JSON `FILE`")
	flags.StringVar(&e.Owner, "owner", "", "who answers for the lead, as `TEXT`")
	flags.StringArrayVar(&attributes, "attribute", nil, attributeUsage)
	flags.BoolVar(&e.RuleOfTwo, "rule-of-two", false, "ask a person before a tree has untrusted input, sensitive data and an external effect")
	flags.BoolVar(&e.UsersOnly, "users-only", false, "let the lead's key take roots only for users")
	flags.BoolVar(&e.SignIn, "sign-in", false, "let a person's sign-in prove the lead, in place of a key")
	flags.StringVar(&proof.provider, "workload", "", "let the tokens of this `PROVIDER` prove the lead, in place of a key")
	flags.StringArrayVar(&proof.claims, "claim", nil, "with --workload, a claim that the token must have, as `NAME=VALUE`; may be repeated")
	flags.StringVar(&proof.tokenFile, "token-file", "", "with --workload and --out, write a credential that reads its token from `PATH` and holds no secret")
	proof.key.addTo(cmd)
	needKey := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		if e.Workload, err = proof.workload(); err != nil {
			return err
		}
		switch key := proof.key; {
		case !e.Keyless():
			return needKey(cmd, args)
		case e.SignIn && (e.Workload != nil || key.out != ""), key.did != "":
			return usagef("a lead is proved by one thing: give only one of --out or --did, --sign-in, and --workload")
		case credential.IsToken(strings.TrimSpace(proof.tokenFile)):
			return usagef("--token-file takes the path of a file, not the token")
		case (key.out == "") != (strings.TrimSpace(proof.tokenFile) == ""):
			return usagef("a workload has no key: give --out FILE with --token-file PATH for a credential that names its token, or neither")
		}
		return nil
	}
	require(cmd, "grant")
	return cmd
}

// workload is nil without --workload.
func (f proofFlags) workload() (*api.Workload, error) {
	if f.provider == "" {
		if len(f.claims) > 0 || f.tokenFile != "" {
			return nil, usagef("--claim and --token-file go with --workload PROVIDER")
		}
		return nil, nil
	}
	w := &api.Workload{Provider: strings.TrimSpace(f.provider), Claims: map[string]string{}}
	for _, claim := range f.claims {
		name, value, ok := strings.Cut(claim, "=")
		name = strings.TrimSpace(name)
		if _, repeated := w.Claims[name]; !ok || repeated {
			return nil, usagef("--claim %q: write each claim once, as NAME=VALUE", claim)
		}
		w.Claims[name] = strings.TrimSpace(value)
	}
	return w, nil
}

func (a *app) enrolKeyless(ctx context.Context, e api.Enrolment, proof proofFlags) error {
	c, err := a.operator()
	if err != nil {
		return err
	}
	var file *credential.File
	if proof.key.out != "" {
		if file, err = credential.Reserve(proof.key.out); err != nil {
			return err
		}
		defer file.Abandon()
	}
	party, err := client.Call(ctx, c, api.Enrol, e)
	if err == nil && file != nil {
		err = file.Write(credential.Credential{Issuer: c.Issuer, TokenFile: proof.tokenFile, Lead: party.Name}.Marshal())
	}
	if err != nil {
		return err
	}
	return a.report(party, func() {
		a.printf("enrolled the lead %s as %s, proved by %s\n", party.Name, party.DID, party.ProvedBy())
		if file != nil {
			a.printf("wrote its credential, which holds no secret, to %s\n", proof.key.out)
		}
	})
}
