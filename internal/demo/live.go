package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

const (
	// Within a task's life, the smaller budgets run out.
	taskLife     = 15 * time.Minute
	restartPause = 15 * time.Second
	// headStart rounds of calls give the first look some history.
	headStart = 12
	callPause = 3 * time.Second
)

// Console is how to reach a live demo.
type Console struct {
	api.SignInLink
	// Data is the authority's folder, for other commands.
	Data string `json:"data"`
}

type office struct {
	*world
	tools map[string]string // verifiers' URLs by name
}

// Live keeps an authority busy with agents until ctx ends. It calls ready once
// there is something to see.
func Live(ctx context.Context, ready func(Console) error) (err error) {
	o := &office{&world{}, map[string]string{}}
	defer func() { err = errors.Join(err, o.close()) }()
	if err := o.startAuthority(ctx); err != nil {
		return err
	}
	for name, tiers := range liveTools {
		if o.tools[name], err = o.startTool(ctx, name, func(v *verify.Verifier) http.Handler { return pretend(v, tiers) }); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	var working sync.WaitGroup
	defer func() {
		cancel()
		working.Wait()
	}()
	for _, t := range teams {
		lead, err := o.addLead(ctx, t.lead, t.ceiling)
		if err != nil {
			return err
		}
		agents, err := o.begin(ctx, lead, t)
		if err != nil {
			return fmt.Errorf("%s: %w", t.lead, err)
		}
		working.Go(func() { o.keepWorking(ctx, lead, t, agents) })
	}
	link, err := client.Call(ctx, o.operator, api.SignIn, api.SignInRequest{})
	if err == nil {
		err = ready(Console{link, o.dir})
	}
	if err == nil {
		<-ctx.Done()
	}
	return err
}

// pretend makes the real check, and then does nothing.
func pretend(v *verify.Verifier, tiers map[string]grant.Tier) http.Handler {
	return v.Guard(func(r *http.Request) (verify.Call, error) {
		name := strings.TrimPrefix(r.URL.Path, "/")
		args, err := io.ReadAll(io.LimitReader(r.Body, 1<<10))
		return verify.Call{Tool: name, Tier: tiers[name], Args: args}, err
	})(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
}

// begin delegates to a team's members, in order, and gives each a head start.
func (o *office) begin(ctx context.Context, lead *sdk.Agent, t team) ([]*sdk.Agent, error) {
	agents := make([]*sdk.Agent, len(t.members))
	for i, m := range t.members {
		asked, err := grant.Parse([]byte(m.grant))
		if err != nil {
			return nil, err
		}
		if request := (sdk.Request{Name: m.name, Intent: m.intent, Grant: asked}); i == 0 {
			request.TTL = taskLife
			agents[i], err = lead.Root(ctx, request)
		} else {
			agents[i], err = agents[m.parent].Delegate(ctx, request)
		}
		if err == nil && m.plan != nil {
			_, err = agents[i].RequestPlan(ctx, m.plan)
		}
		for j := 0; j < headStart*len(m.calls) && err == nil; j++ {
			err = o.call(ctx, agents[i], m.calls[j%len(m.calls)])
		}
		if err != nil {
			return nil, err
		}
	}
	return agents, nil
}

// keepWorking starts a team's task again whenever it has ended or been stopped.
// Refusals are part of the show, so only the end of ctx ends it.
func (o *office) keepWorking(ctx context.Context, lead *sdk.Agent, t team, agents []*sdk.Agent) {
	for {
		if agents != nil {
			o.work(ctx, t, agents)
		}
		if !client.Sleep(ctx, restartPause) {
			return
		}
		agents, _ = o.begin(ctx, lead, t) // refused while the lead is stopped
	}
}

// work has the members make calls until their root is over.
func (o *office) work(ctx context.Context, t team, agents []*sdk.Agent) {
	working, ctx := errgroup.WithContext(ctx)
	working.Go(func() error { return agents[0].Wait(ctx) })
	for i, m := range t.members {
		working.Go(func() error {
			for n := 0; len(m.calls) > 0 && client.Sleep(ctx, callPause/2+rand.N(callPause)); n++ { //nolint:gosec // only a pace
				_ = o.call(ctx, agents[i], m.calls[n%len(m.calls)])
			}
			return nil
		})
	}
	_ = working.Wait() // it says only why the root is over
}

// call returns no error for a tool's refusal.
func (o *office) call(ctx context.Context, agent *sdk.Agent, c sdk.PlannedCall) error {
	verifier, name, _ := strings.Cut(c.Tool, "/")
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, o.tools[verifier]+"/"+name, strings.NewReader(string(c.Args)))
	if err != nil {
		return err
	}
	resp, err := agent.Client().Do(req)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return errors.Join(err, resp.Body.Close())
}
