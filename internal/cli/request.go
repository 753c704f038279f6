package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/sdk"
)

// requestFlags say what a child asks for: a grant file, and fields that
// replace the file's.
type requestFlags struct {
	cmd                    *cobra.Command
	file, tier, ttl        string
	audience, scope, tools []string
	depth                  int
}

func (f *requestFlags) addTo(cmd *cobra.Command) {
	f.cmd = cmd
	flags := cmd.Flags()
	flags.StringVar(&f.file, "grant", "", "ask for the grant in `FILE`; what is left out is inherited")
	flags.StringArrayVar(&f.audience, "audience", nil, "keep only this `VERIFIER`, by name or URL (repeatable)")
	flags.StringArrayVar(&f.scope, "scope", nil, "keep only this `SCOPE` (repeatable)")
	flags.StringArrayVar(&f.tools, "tool", nil, "keep only this tool `ID`, such as files/read_* (repeatable)")
	flags.StringVar(&f.tier, "tier", "", "the riskiest `TIER` of tool: read, write or critical")
	flags.StringVar(&f.ttl, "ttl", "", "end after this `DURATION`, such as 90s, 15m or 8h")
	flags.IntVar(&f.depth, "depth", 0, "allow `N` further hops (default: one fewer than the parent)")
	_ = cmd.RegisterFlagCompletionFunc("tier", completeTier) // the flag exists
}

var completeTier = cobra.FixedCompletions([]string{"read", "write", "critical"}, cobra.ShellCompDirectiveNoFileComp)

// request reads the flags. One that is given but empty never means "inherit".
func (f *requestFlags) request(ctx context.Context, a *app) (r grant.Request, err error) {
	given := f.cmd.Flags().Changed
	if given("grant") {
		if r, err = a.readGrant(ctx, f.file); err != nil {
			return r, err
		}
	}
	if given("audience") {
		r = r.WithAudience(words(f.audience)...)
	}
	if given("scope") {
		r = r.WithScope(words(f.scope)...)
	}
	if given("tool") {
		r = r.WithTools(words(f.tools)...)
	}
	if given("depth") {
		r = r.WithDepth(f.depth)
	}
	if given("tier") {
		tier, err := parseTier(f.tier)
		if err != nil {
			return r, err
		}
		r = r.WithTier(tier)
	}
	if given("ttl") {
		ttl, err := parseTTL(f.ttl)
		if err != nil {
			return r, err
		}
		r = r.WithTTL(ttl)
	}
	if _, err := r.MarshalJSON(); err != nil {
		return r, usagef("%v", err).withHint("%s", explain(err).Hint)
	}
	return r, nil
}

// words splits repeated flags' values at commas and spaces.
func words(values []string) []string {
	return strings.FieldsFunc(strings.Join(values, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func parseTier(text string) (tier grant.Tier, err error) {
	if tier.UnmarshalText([]byte(text)) != nil || tier == 0 {
		return 0, usagef("--tier %q is not a tier", text).withHint("write read, write or critical")
	}
	return tier, nil
}

// parseTTL reads a duration as a grant file does.
func parseTTL(text string) (time.Duration, error) {
	value := strconv.Quote(text)
	if seconds, err := strconv.Atoi(text); err == nil {
		value = strconv.Itoa(seconds)
	}
	r, err := grant.Parse([]byte(`{"ttl":` + value + `}`))
	if err != nil {
		return 0, usagef("--ttl %q is not a lifetime", text).withHint("write whole seconds from 1s to 90d, such as 90s, 15m or 8h")
	}
	ttl, _ := r.TTL()
	return ttl, nil
}

// delegateFlags describe a new sub-agent.
type delegateFlags struct {
	requestFlags
	name, intent, userTokenFile string
	resume                      string // only delegate has this flag
}

func (f *delegateFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.name, "name", "", "the `NAME` that operators see and revoke by")
	cmd.Flags().StringVar(&f.intent, "intent", "", "what the work is for, as `TEXT`; a child can only add to it")
	cmd.Flags().StringVar(&f.userTokenFile, "user-token-file", "", "as a lead, act for the user whose OIDC token is in `FILE`")
	f.requestFlags.addTo(cmd)
}

// A parent is an agent that is about to delegate.
type parent struct {
	*sdk.Agent
	request sdk.Request
	ownRoot bool // the root was taken for this one child
}

// parent returns the agent of --as, ready to delegate what the flags ask for.
// A lead first takes a root, which carries the intent and the user.
func (f *delegateFlags) parent(ctx context.Context, a *app) (*parent, error) {
	wanted, err := f.request(ctx, a)
	if err != nil {
		return nil, err
	}
	agent, lead, err := a.agent()
	if err != nil {
		return nil, err
	}
	forUser := f.cmd.Flags().Changed("user-token-file")
	if !lead {
		if forUser {
			return nil, usagef("--user-token-file needs a lead's credential").withHint("a sub-agent acts for the same subject as its parent")
		}
		return &parent{Agent: agent, request: sdk.Request{Name: f.name, Intent: f.intent, Resume: f.resume, Grant: wanted}}, nil
	}
	root := sdk.Request{Intent: f.intent}
	// A durable child may have more time left than this run asks for.
	if ttl, stated := wanted.TTL(); stated && ttl < 24*time.Hour && f.resume == "" {
		root.TTL = ttl + time.Minute // so that it does not linger without its child
	}
	root.Audience, _ = wanted.Audience() // so that its close waits for no other verifier
	if forUser {
		var userToken string
		if userToken, err = a.readText(ctx, f.userTokenFile); err != nil {
			return nil, fmt.Errorf("--user-token-file: %w", err)
		}
		agent, err = agent.RootFor(ctx, userToken, root)
	} else {
		agent, err = agent.Root(ctx, root)
	}
	if err != nil {
		return nil, err
	}
	return &parent{Agent: agent, request: sdk.Request{Name: f.name, Resume: f.resume, Grant: wanted}, ownRoot: true}, nil
}

// release ends a root that was taken for the child, and with it the child.
func (p *parent) release(ctx context.Context) {
	if p.ownRoot {
		endBriefly(ctx, p.Agent)
	}
}
