package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/audience"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/sdk"
)

// A child that keeps its key to itself runs keygen and consent, its parent runs
// "delegate --consent", and the child then runs accept.

func (a *app) keygenCommand() *cobra.Command {
	var out, issuer, from string
	cmd := &cobra.Command{
		Use:   "keygen --out FILE",
		Short: "Make a key, and print its DID",
		Long: "Make a key, and print its DID. With --issuer the file is a working credential as\n" +
			"soon as an operator enrols that DID with --did.",
		Args: exactly(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			own := credential.Credential{Key: did.NewKey()}
			if own.Issuer, err = parseIssuer(issuer); err != nil {
				return err
			}
			if cmd.Flags().Changed("from") {
				text, err := a.readText(cmd.Context(), from)
				if err != nil {
					return err
				}
				if own.Key, err = did.ParseKey([]byte(text)); err != nil {
					return fmt.Errorf("%s: %w", from, err)
				}
			}
			if err := own.Save(out); err != nil {
				return err
			}
			return a.report(map[string]did.DID{"did": own.Key.DID()}, func() { a.printf("%s\n", own.Key.DID()) })
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "write the key to the new `FILE`")
	cmd.Flags().StringVar(&issuer, "issuer", "", "the authority's `URL`")
	cmd.Flags().StringVar(&from, "from", "", "use the Ed25519 key in `FILE` (JWK, PKCS #8 or OpenSSH)")
	require(cmd, "out")
	return cmd
}

func parseIssuer(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	u, err := audience.Parse(text)
	if err != nil {
		return "", usagef("--issuer: %v", err)
	}
	return u.String(), nil
}

func (a *app) consentCommand() *cobra.Command {
	var parentDID, issuer string
	cmd := &cobra.Command{
		Use:   "consent --as KEY --parent DID",
		Short: "Agree to act under a parent, without giving it the key",
		Long: "Print a consent for the parent's \"mandat delegate --consent\". It is good once, for\n" +
			"five minutes, and only for that parent.",
		Example: "  mandat consent --as key.json --parent did:key:z6Mk… > consent.jwt",
		Args:    exactly(),
		RunE: func(*cobra.Command, []string) error {
			above, err := did.Parse(api.Bare(parentDID))
			if err != nil {
				return usagef("--parent: %v", err).withHint("\"mandat inspect FILE\" shows a credential's DID")
			}
			own, err := a.credential()
			if err != nil {
				return err
			}
			at, err := parseIssuer(cmp.Or(issuer, own.Issuer))
			if err != nil {
				return err
			} else if at == "" {
				return usagef("the key names no authority").withHint("give --issuer URL")
			}
			consent, err := sdk.Consent(own.Key, at, above)
			if err != nil {
				return err
			}
			return a.report(map[string]string{"consent": consent}, func() { a.printf("%s\n", consent) })
		},
	}
	cmd.Flags().StringVar(&parentDID, "parent", "", "the parent's `DID`")
	cmd.Flags().StringVar(&issuer, "issuer", "", "the authority's `URL` (default: the key file's)")
	require(cmd, "parent")
	return cmd
}

// handOver delegates to the child that signed a consent, and writes what that
// child needs beside its key.
func (a *app) handOver(ctx context.Context, f *delegateFlags, consentFile, out string) error {
	consent, err := a.readText(ctx, consentFile)
	if err != nil {
		return fmt.Errorf("--consent: %w", err)
	}
	file, err := credential.Reserve(out)
	if err != nil {
		return err
	}
	defer file.Abandon()
	p, err := f.parent(ctx, a)
	if err != nil {
		return err
	}
	handover, err := p.DelegateTo(ctx, consent, p.request)
	if err == nil {
		text, _ := json.Marshal(handover, jsontext.WithIndent("  ")) // it was decoded from JSON
		err = file.Write(text)
	}
	if err != nil {
		p.release(ctx)
		return err
	}
	return a.report(map[string]string{"delegation": handover.Delegation, "name": f.name, "did": handover.Agent.String()}, func() {
		a.printf("delegated %s to %s, who is %s\n", handover.Delegation, f.name, handover.Agent)
		a.printf("wrote the handover to %s; the child joins it to its key with \"mandat accept\"\n", out)
	})
}

func (a *app) acceptCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:     "accept HANDOVER --as KEY --out FILE",
		Short:   "Join a parent's handover and one's own key into a credential",
		Example: "  mandat accept handover.json --as key.json --out child.json",
		Args:    exactly("HANDOVER"),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.accept(cmd.Context(), args[0], out) },
	}
	cmd.Flags().StringVar(&out, "out", "", "write the credential to the new `FILE`")
	require(cmd, "out")
	return cmd
}

func (a *app) accept(ctx context.Context, path, out string) error {
	own, err := a.credential()
	if err != nil {
		return err
	}
	text, err := a.readText(ctx, path)
	if err != nil {
		return err
	}
	var handover sdk.Handover
	if json.Unmarshal([]byte(text), &handover) != nil { // the error could quote the token
		return failf("%s is not a handover", path).withHint("the parent writes one with \"mandat delegate --consent FILE --out FILE\"")
	}
	if own.Issuer != "" && own.Issuer != handover.Issuer {
		return failf("the handover is from %s, and the key is for %s", handover.Issuer, own.Issuer)
	}
	own.Issuer = handover.Issuer
	options, err := a.agentOptions(own)
	if err != nil {
		return err
	}
	agent, err := sdk.Accept(own.Key, handover, options...)
	if err != nil {
		return err
	}
	if err := agent.Save(out); err != nil {
		return err
	}
	return a.reportDelegation(ctx, agent, out)
}
