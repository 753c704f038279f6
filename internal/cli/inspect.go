package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/internal/wire/wording"
	"github.com/mandat/mandat/sdk"
)

func (a *app) inspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect [NAME | DID | DELEGATION | DECISION | FILE]",
		Short: "Show a delegation's chain and grant, or who made a call",
		Long: "Show a delegation's chain and grant. A name, a DID or an id needs an operator,\n" +
			"or for your own agents \"mandat login --operator\".\n" +
			"For a decision's or a mandate's id, or stop_N, it shows the record's entries too.\n" +
			"FILE is a credential or a token, or - for standard input; the default is the\n" +
			"credential of --as. No secret is printed.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				return a.inspect(cmd.Context(), args[0])
			}
			path, err := a.credentialPath()
			if err != nil {
				return usagef("name what to inspect, or give --as FILE")
			}
			return a.inspectFile(cmd.Context(), path)
		},
	}
	cmd.Flags().BoolVar(&a.wholeGrant, "full", false, "show every tool of the grant, however many")
	return cmd
}

func (a *app) inspect(ctx context.Context, target string) error {
	info, err := os.Stat(target)
	isFile := err == nil && !info.IsDir()
	if !isFile {
		target = api.Bare(target)
	}
	switch {
	case credential.IsToken(target):
		return a.inspectToken(target)
	case api.DecisionID.Matches(target), api.MandateID.Matches(target), event.IsStopID(target):
		return a.inspectEntry(ctx, target)
	case target == "-", strings.ContainsAny(target, `/\`) && err == nil, strings.HasSuffix(target, ".json"), isFile && strings.Contains(target, "."):
		return a.inspectFile(ctx, target)
	}
	found, err := ask(ctx, a, api.Inspect, api.Target{Name: target})
	if err != nil && isFile {
		return a.inspectFile(ctx, target)
	} else if err != nil {
		return err
	}
	return a.report(found, func() { a.printInspection(found) })
}

func (a *app) printInspection(found api.Inspection) {
	lead, provedBy := found.Lead, ""
	if lead.Keyless() || lead.UsersOnly {
		provedBy = lead.ProvedBy()
	}
	if len(found.Chain) == 0 {
		a.printFacts("lead", lead.Name, "did", lead.DID.String(), "state", leadState(lead), "proved by", provedBy, "owner", lead.Owner,
			"attributes", lead.Attributes.String())
		if len(lead.Grant) > 0 { // it is not shown to a person
			a.printGrant("ceiling", lead.Grant)
		}
		return
	}
	d := found.Chain[len(found.Chain)-1]
	state := string(d.State)
	if d.Stop != 0 {
		state += fmt.Sprintf(", by stop %d", d.Stop)
	}
	a.printFacts("name", d.Name, "delegation", d.ID, "state", state, "did", d.Agent, "holds", holds(d.Bearer), "subject", d.Subject,
		"intent", d.Intent, "lead", lead.Name, "proved by", provedBy, "started by", found.StartedBy, "owner", lead.Owner,
		"attributes", lead.Attributes.String(), "ends", describeEnd(d.Ends))
	a.printf("\nchain, from the root:\n")
	var rows [][]string
	for _, hop := range found.Chain {
		rows = append(rows, []string{"  " + hop.Name, string(hop.State), hop.ID, hop.Agent})
	}
	a.table(rows)
	a.printGrant("grant", d.Grant)
}

func (a *app) inspectFile(ctx context.Context, path string) error {
	text, err := a.readText(ctx, path)
	if err != nil {
		return err
	}
	if strings.HasPrefix(text, "eyJ") {
		return a.inspectToken(text)
	}
	own, err := credential.ParseAgent([]byte(text))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if own.IsWorkload() {
		return a.inspectWorkload(own, filepath.Dir(path))
	}
	return a.inspectCredential(ctx, own)
}

// inspectWorkload shows what the token says of itself, and asks nobody.
func (a *app) inspectWorkload(own credential.Credential, dir string) error {
	if !filepath.IsAbs(own.TokenFile) {
		own.TokenFile = filepath.Join(dir, own.TokenFile)
	}
	text, err := credential.ReadToken(own.TokenFile)
	if err != nil {
		return fmt.Errorf("get the workload's token: %w", err)
	}
	t, err := credential.ParseToken(text)
	if err != nil {
		return fmt.Errorf("the workload's token in %s %w", own.TokenFile, err)
	}
	result := struct {
		Issuer    string    `json:"issuer"`
		Lead      string    `json:"lead,omitzero"`
		TokenFile string    `json:"token_file"`
		Sub       string    `json:"sub"`
		Expires   time.Time `json:"expires"`
	}{own.Issuer, own.Lead, own.TokenFile, t.Subject, t.Expires.UTC()}
	return a.report(result, func() {
		a.printFacts("issuer", own.Issuer, "lead", own.Lead, "token file", own.TokenFile, "sub", t.Subject, "expires", describeEnd(t.Expires))
	})
}

func (a *app) inspectToken(compact string) error {
	claims, err := token.PeekInsecure(compact)
	if err != nil {
		return fmt.Errorf("read the token: %w", err)
	}
	result := struct {
		Verified bool         `json:"verified"`
		Claims   token.Claims `json:"claims"`
	}{Claims: claims}
	return a.report(result, func() {
		a.printClaims(claims, nil, "token", "not verified: neither its signature nor the stop was checked",
			"expires", describeEnd(claims.Expires.Time()))
	})
}

// inspectCredential asks the authority, with the credential's own key, what a
// sub-agent holds now.
func (a *app) inspectCredential(ctx context.Context, own credential.Credential) error {
	result := struct {
		DID        string        `json:"did"`
		Issuer     string        `json:"issuer"`
		Delegation string        `json:"delegation,omitzero"`
		State      api.State     `json:"state,omitzero"`
		Claims     *token.Claims `json:"claims,omitzero"`
		// Grant is there if the claims have only its hash.
		Grant jsontext.Value `json:"grant,omitzero"`
		// Operator is what the file says of a sign-in.
		Operator *api.OperatorStay `json:"operator,omitzero"`
	}{DID: own.Key.DID().String(), Issuer: own.Issuer, Delegation: own.Delegation, Operator: own.Operator}
	if own.RefreshToken != "" {
		claims, fetched, err := a.currentClaims(ctx, own)
		refusal, refused := errors.AsType[*sdk.Error](err)
		switch {
		case err == nil:
			result.State, result.Claims, result.Grant = api.Live, &claims, fetched
		case refused && refusal.Reason == api.ReasonRevoked:
			result.State = api.Stopped
		case refused && refusal.Reason == api.ReasonExpired:
			result.State = api.Ended
		default:
			return err
		}
	}
	return a.report(result, func() {
		if result.Claims != nil {
			a.printClaims(*result.Claims, result.Grant, "state", string(result.State))
			return
		}
		facts := []string{"state", string(result.State), "delegation", result.Delegation, "did", result.DID, "issuer", result.Issuer}
		if o := own.Operator; o != nil {
			facts = append(facts, "signed in as", o.Subject, "roles then", listRoles(o.Roles), "ends", describeEnd(o.Expires))
		}
		a.printFacts(facts...)
	})
}

// currentClaims also fetches the grant, if the claims have only its hash.
func (a *app) currentClaims(ctx context.Context, own credential.Credential) (claims token.Claims, fetched []byte, err error) {
	agent, err := a.agentOf(own)
	if err != nil {
		return claims, nil, err
	}
	compact, err := agent.Token(ctx)
	if err != nil {
		return claims, nil, err
	}
	if claims, err = token.PeekInsecure(compact); err != nil || claims.Details[0].GrantHash() == "" {
		return claims, nil, err
	}
	held, err := agent.Delegation(ctx)
	if err == nil {
		fetched, err = held.Grant.MarshalJSON()
	}
	return claims, fetched, err
}

func (a *app) printClaims(claims token.Claims, fetched []byte, first ...string) {
	details, last := claims.Details[0], claims.Chain.Last()
	a.printFacts(append(first, "name", details.Name, "delegation", last.ID, "did", claims.ClientID, "holds", holds(last.Bearer), "subject", claims.Subject,
		"intent", details.Intent, "issuer", claims.Issuer, "audience", strings.Join(claims.Audience, " "), "ends", describeEnd(last.Ends.Time()))...)
	a.printf("\nchain, from the root:\n")
	for _, link := range claims.Chain {
		a.printf("  %s  %s\n", link.ID, link.Agent)
	}
	if fetched != nil {
		details.Grant = fetched
	} else if hash := details.GrantHash(); hash != "" {
		a.printf("\nthe token has only its grant's hash, %s; inspect the delegation or its credential\n", hash)
		return
	}
	a.printGrant("grant", details.Grant)
}

// holds is empty for the usual holder, who has a key.
func holds(bearer bool) string {
	if bearer {
		return "a bearer token, which works without a key"
	}
	return ""
}

func describeEnd(end time.Time) string {
	if time.Until(end) <= 0 {
		return end.UTC().Format(time.RFC3339) + ", past"
	}
	return end.UTC().Format(time.RFC3339) + ", in " + wording.Remaining(end)
}
