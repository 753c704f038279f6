//go:build linux

package fault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/sdk"
)

const (
	opTimeout = 45 * time.Second
	hanging   = 3 * time.Second
	// Siblings make twice as many calls as their parent's small budget allows.
	smallBudget = 4
	largeBudget = 1_000_000
)

// workload delegates, calls and revokes, all at once, until it is finished.
type workload struct {
	*cluster
	history
	ctx     context.Context // ends when no more work is to begin
	finish  func()
	running sync.WaitGroup
	timeout time.Duration // of one operation

	stoppedMu sync.Mutex
	stopped   []agent
}

// agent is a delegation's holder that keeps to its first token, as one that
// ignores its stop would.
type agent struct {
	*sdk.Agent
	chain  []string
	reach  []int // the verifiers in its audience
	token  string
	client *client.Client
}

func newWorkload(c *cluster) *workload {
	ctx, cancel := context.WithCancel(c.t.Context())
	w := &workload{cluster: c, history: history{excused: map[int]bool{}}, ctx: ctx, timeout: opTimeout}
	w.finish = func() {
		cancel()
		w.running.Wait()
	}
	c.t.Cleanup(w.finish)
	return w
}

func (w *workload) start(seed uint64) *workload {
	plain, supervised := w.mustDelegate(0), w.mustDelegate(largeBudget)
	for v := range verifiers {
		w.every(100*time.Millisecond, seed, func(*rand.Rand) { w.callBySDK(calling<<v, plain, v) })
		w.every(100*time.Millisecond, seed, func(*rand.Rand) { w.callBySDK(charging<<v, supervised, v) })
	}
	w.every(100*time.Millisecond, seed, func(*rand.Rand) { w.askHost(asking, supervised) })
	w.every(200*time.Millisecond, seed, func(*rand.Rand) { w.renew(renewing, plain) })
	w.every(300*time.Millisecond, seed, func(random *rand.Rand) { w.stopTree(random, 0) })
	w.every(400*time.Millisecond, seed, func(random *rand.Rand) { w.stopTree(random, largeBudget) })
	w.every(400*time.Millisecond, seed, w.closeNarrow)
	w.every(500*time.Millisecond, seed, w.exhaustBudget)
	w.every(100*time.Millisecond, seed, w.retryStopped)
	return w
}

// every begins work at a pace, or slower if the machine is: the next piece waits
// for the last, unless that hangs.
func (w *workload) every(pace time.Duration, seed uint64, work func(*rand.Rand)) {
	w.running.Go(func() {
		for n := uint64(0); client.Sleep(w.ctx, pace); n++ {
			busy, finished := context.WithTimeout(w.ctx, hanging)
			w.running.Go(func() {
				defer finished()
				work(rand.New(rand.NewPCG(seed, n)))
			})
			<-busy.Done()
		}
	})
}

// stopTree revokes a→b while b is calling, and then has b try everything.
func (w *workload) stopTree(random *rand.Rand, limit int) {
	a, ok := w.delegate(delegating, agent{Agent: w.lead}, 0)
	if !ok {
		return
	}
	b, ok := w.delegate(delegating, a, limit)
	if !ok {
		return
	}
	w.probe(b)
	w.running.Go(func() { w.delegate(probing, b, 0) })
	for how := random.IntN(3); !w.stop(a, how); {
		if !client.Sleep(w.ctx, 100*time.Millisecond) {
			return
		}
	}
	w.probe(b)
	w.running.Go(func() { w.delegate(probing, b, 0) })
	w.running.Go(func() { w.renew(probing, b) })
	w.keepTrying(b)
}

// closeNarrow closes a chain that reaches one or two gateways, so that its stop skips the others.
func (w *workload) closeNarrow(random *rand.Rand) {
	reach := random.Perm(verifiers)[:1+random.IntN(2)]
	a, ok := w.delegate(delegating, agent{Agent: w.lead}, 0, reach...)
	if !ok {
		return
	}
	w.call(probing, a, reach[0])
	for !w.end(closing, a) {
		if !client.Sleep(w.ctx, 100*time.Millisecond) {
			return
		}
	}
	w.probe(a)
	w.keepTrying(a)
}

func (w *workload) keepTrying(stopped agent) {
	w.stoppedMu.Lock()
	defer w.stoppedMu.Unlock()
	w.stopped = append(w.stopped, stopped)
}

func (w *workload) probe(a agent) {
	for _, v := range a.reach {
		w.running.Go(func() { w.call(probing, a, v) })
	}
}

// retryStopped looks for a chain that a fault has brought back.
func (w *workload) retryStopped(random *rand.Rand) {
	w.stoppedMu.Lock()
	recent := w.stopped[max(0, len(w.stopped)-50):]
	w.stoppedMu.Unlock()
	if len(recent) > 0 {
		a := recent[random.IntN(len(recent))]
		w.call(probing, a, a.reach[random.IntN(len(a.reach))])
	}
}

// exhaustBudget has two siblings race for their parent's budget.
func (w *workload) exhaustBudget(random *rand.Rand) {
	parent, ok := w.delegate(delegating, agent{Agent: w.lead}, smallBudget)
	var siblings [2]agent
	for i := 0; ok && i < len(siblings); i++ {
		siblings[i], ok = w.delegate(delegating, parent, 0)
	}
	var calls sync.WaitGroup
	for i := 0; ok && i < 2*smallBudget; i++ {
		v := random.IntN(host + 1)
		calls.Go(func() { w.call(spending, siblings[i%2], v) })
	}
	calls.Wait()
}

// do records an operation that is done if it returns nil.
func (w *workload) do(o op, run func(context.Context, *op) error) op {
	return w.record(o, func(o *op) string {
		ctx, cancel := context.WithTimeout(w.t.Context(), w.timeout)
		defer cancel()
		if err := run(ctx, o); err != nil {
			return err.Error()
		}
		return done
	})
}

// delegate gives the child a budget of its own, unless limit is zero. If reach
// names gateways, they are its whole audience.
func (w *workload) delegate(l lane, parent agent, limit int, reach ...int) (child agent, ok bool) {
	o := w.do(op{lane: l, chain: parent.chain, verifier: -1, limit: limit}, func(ctx context.Context, o *op) (err error) {
		var request sdk.Request
		for _, v := range reach {
			request.Audience = append(request.Audience, verifierNames[v])
		}
		if limit > 0 {
			if request.Grant, err = grant.Parse(fmt.Appendf(nil, "budget: {calls: %d}", limit)); err != nil {
				return err
			}
		}
		if child.Agent, err = parent.Delegate(ctx, request); err != nil {
			return err
		}
		own, err := credential.Parse(child.Credential())
		if err != nil {
			return err
		}
		o.made, child.client = own.Delegation, w.operator.As(own.Key)
		child.chain = append(slices.Clip(parent.chain), own.Delegation)
		child.token, err = child.Token(ctx)
		return err
	})
	if child.reach = reach; reach == nil {
		child.reach = append(slices.Clip(gateways), host)
	}
	return child, o.outcome == done
}

// renew gets a new token, as a process does that starts with the agent's file.
func (w *workload) renew(l lane, a agent) {
	w.do(op{lane: l, chain: a.chain, verifier: -1}, func(ctx context.Context, _ *op) error {
		restarted, err := sdk.Parse(a.Credential())
		if err == nil {
			_, err = restarted.Token(ctx)
		}
		return err
	})
}

// The ways to stop an agent.
const (
	byDelegation = iota
	byKey
	byHolder
)

func (w *workload) stop(a agent, how int) bool {
	switch how {
	case byHolder:
		return w.end(stopping, a)
	case byKey:
		return w.revoke(a, api.Target{Name: a.DID().String()})
	}
	return w.revoke(a, api.Target{Name: a.chain[len(a.chain)-1]})
}

// revoke has the operator stop a target that covers the agent.
func (w *workload) revoke(a agent, target api.Target) bool {
	return w.do(op{lane: stopping, chain: a.chain, verifier: -1}, func(ctx context.Context, _ *op) error {
		_, err := client.Call(ctx, w.operator, api.Revoke, api.StopRequest{Target: target})
		return err
	}).outcome == done
}

func (w *workload) end(l lane, a agent) bool {
	return w.do(op{lane: l, chain: a.chain, verifier: -1}, func(ctx context.Context, _ *op) error { return a.End(ctx) }).outcome == done
}

func (w *workload) callBySDK(l lane, a agent, verifier int) {
	w.do(op{lane: l, chain: a.chain, verifier: verifier}, func(ctx context.Context, o *op) error {
		return refusal(a.Client().Do(w.request(ctx, o)))
	})
}

// askHost stands for a guard, whose tool runs on a yes.
func (w *workload) askHost(l lane, a agent) string {
	return w.do(op{lane: l, chain: a.chain, verifier: host}, func(ctx context.Context, o *op) (err error) {
		if l == asking { // its agent outlives a token
			if a.token, err = a.Token(ctx); err != nil {
				return err
			}
		}
		verdict, err := a.client.Evaluate(ctx, a.token, api.NewEvaluation(a.DID().String(), "tool", api.CallProperties{}, api.ToolProperties{}))
		if !verdict.Allowed {
			return cmp.Or(err, errors.New(verdict.Context.Reason))
		}
		w.ran.Store(strconv.Itoa(o.id), verdict.Context.Decision)
		return nil
	}).outcome
}

func (w *workload) call(l lane, a agent, verifier int) string {
	if verifier == host {
		return w.askHost(l, a)
	}
	return w.do(op{lane: l, chain: a.chain, verifier: verifier}, func(ctx context.Context, o *op) error {
		req := w.request(ctx, o)
		if err := a.sign(req); err != nil {
			return err
		}
		return refusal(client.Transport.RoundTrip(req))
	}).outcome
}

// request is a POST, which net/http does not repeat by itself.
func (w *workload) request(ctx context.Context, o *op) *http.Request {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprintf("http://%s/%d", w.gateways[o.verifier].addr, o.id), http.NoBody)
	return req
}

func (a agent) sign(req *http.Request) error {
	proof, err := a.client.Prover.Prove(dpop.Request{Method: req.Method, URL: req.URL.String(), TokenHash: dpop.Hash([]byte(a.token))}, time.Now())
	req.Header = http.Header{"Authorization": {"DPoP " + a.token}, "Dpop": {proof}}
	return err
}

// refusal returns nil for an admitted call, and otherwise the reason.
func refusal(resp *http.Response, err error) error {
	if err != nil {
		return errors.New("no answer")
	}
	defer resp.Body.Close()
	var refused api.Error
	switch {
	case resp.StatusCode == http.StatusOK:
		return nil
	case json.UnmarshalRead(resp.Body, &refused) == nil && refused.Reason != "":
		return errors.New(refused.Reason)
	}
	return errors.New(resp.Status)
}
