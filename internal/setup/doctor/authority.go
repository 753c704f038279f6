package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/agent/login"
	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/setup/local"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/wording"
	"github.com/mandat/mandat/sdk"
)

const (
	// probeTime is as long as a hook waits.
	probeTime = 5 * time.Second
	// A proof needs some of its window for the way, and a date counts whole seconds.
	faultySkew, notableSkew = dpop.Window - 10*time.Second, 5 * time.Second
)

func (e *examination) checkAuthority(ctx context.Context, projects []*project.Project) {
	e.part = "authority"
	own, err := e.Operator()
	hasOperator := err == nil
	if !e.OperatorIsNamed && !stat.Exists(filepath.Join(e.Data, local.OperatorFile)) {
		if e.SignIns != nil { // a person's machine may have nothing else
			own, err = e.SignIns[0].Credential, nil
		}
		for _, p := range projects { // it may have been set up with --as
			if lead, missing := credential.Load(p.Credential()); missing == nil {
				own, err = lead, nil
			}
		}
		if err != nil {
			e.fault("in a project: "+e.command("mandat init claude-code")+"; or give --data DIR, or --as FILE", "no authority has been set up in %s", e.Data)
			return
		}
	}
	var c *client.Client
	if err == nil {
		c, err = e.Client(own)
	}
	if err != nil {
		e.fault(cmp.Or(e.Hint(err), "give an operator's credential with --as FILE"), "%v", err)
		return
	}
	skew, ready := e.checkReadiness(ctx, c)
	if !ready {
		return
	}
	if skew <= faultySkew {
		e.checkOperator(ctx, c, hasOperator)
		e.checkOTLP(ctx)
	}
	e.checkClock(skew)
}

// checkOTLP says nothing if there is no export, or no operator to ask as.
func (e *examination) checkOTLP(ctx context.Context) {
	if e.leads == nil {
		return
	}
	switch page, _ := client.Call(ctx, e.operator, event.Health, event.HealthQuery{}); { // checkGateways tells of a failure
	case page.OTLP == nil:
	case page.OTLP.Trouble != "":
		e.fault("check the collector, and the authority's OTEL_ variables", "%s", page.OTLP.Line())
	case page.OTLP.Missed > 0:
		e.note("\"mandat audit show INDEX\" shows an entry that is still kept", "%s", page.OTLP.Line())
	default:
		e.well("%s", page.OTLP.Line())
	}
}

// checkReadiness returns how far the authority's clock is from this one.
func (e *examination) checkReadiness(ctx context.Context, c *client.Client) (skew time.Duration, ready bool) {
	b, isInits := local.Site{Data: e.Data, Issuer: c.Issuer}.Authority()
	var started int
	var notStarted error
	if isInits {
		started, notStarted = b.Revive(ctx, 0)
	}
	asked := time.Now()
	reply, body, err := getReadiness(ctx, c)
	var refusal api.Error
	switch running, _ := b.Process(); {
	case err == nil && string(body) == "ready\n":
		e.well("%s is ready%s", c.Issuer, describeProcess(running, started, isInits))
		if l, _ := b.Last(); isInits && running != nil && stat.Exists(b.Off()) {
			e.note("", "it will not come back by itself while %s exists", b.Off())
		} else if isInits && running != nil && len(l.Needs) > 0 {
			e.note("", "it will not come back by itself, since %s is not kept", strings.Join(l.Needs, " or "))
		}
		// A proxy that drops the date leaves nothing to compare.
		if date, undated := http.ParseTime(reply.Get("Date")); undated == nil {
			skew = max(0, asked.Truncate(time.Second).Sub(date), time.Until(date))
		}
		return skew, true
	case err == nil && json.Unmarshal(body, &refusal) == nil && refusal.Code != "":
		e.fault(cmp.Or(refusal.Hint, "its log says why"), "%s is not ready: %v", c.Issuer, &refusal)
	case isInits && running != nil:
		e.fault(fmt.Sprintf("kill -9 %d", running.Pid), "process %d does not answer at %s", running.Pid, c.Issuer)
	case notStarted != nil:
		e.fault(b.Mend(notStarted), "it is down, since %v%s", notStarted, b.LastError(notStarted))
	case err == nil:
		e.fault("check what listens there, and any proxy", "what answers at %s is not an authority", c.Issuer)
	default:
		e.fault("start its \"mandat serve\" as before; for a private certificate, give --ca FILE", "nothing answers at %s, and init did not start it: %v", c.Issuer, err)
	}
	return 0, false
}

func getReadiness(ctx context.Context, c *client.Client) (http.Header, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Issuer+"/readyz", nil)
	if err != nil {
		return nil, nil, err
	}
	resp, err := c.Transport.RoundTrip(req)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	return resp.Header, client.Peek(resp), nil
}

func describeProcess(running *os.Process, started int, isInits bool) string {
	switch {
	case started != 0:
		return fmt.Sprintf("; it had ended, and is now process %d", started)
	case isInits && running != nil:
		return fmt.Sprintf(", as process %d", running.Pid)
	}
	return ""
}

func (e *examination) checkOperator(ctx context.Context, c *client.Client, hasOperator bool) {
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	var leads []api.Party
	var err error
	if hasOperator {
		leads, err = c.Parties(ctx, api.Lead)
	}
	switch _, refused := errors.AsType[*api.Error](err); {
	case hasOperator && err == nil:
		e.issuer, e.operator, e.leads = c.Issuer, c, map[string]api.Party{}
		for _, lead := range leads {
			e.leads[lead.DID.String()] = lead
		}
	case !hasOperator || refused && e.OperatorIsNamed:
		e.issuer = c.Issuer
		e.note("give an operator's credential with --as FILE", "without an operator, the leads and the verifiers are not checked")
	case refused:
		e.fault("if it is another data folder's, "+local.EndListener(c.Issuer), "it refuses the operator of %s: %v", e.Data, err)
	default:
		e.fault("its log says why", "%v", err)
	}
}

func (e *examination) checkClock(skew time.Duration) {
	e.part = "clock"
	mend := "on the machine that is wrong: " + cmp.Or(map[string]string{
		"darwin": "sudo systemsetup -setusingnetworktime on", "windows": "w32tm /resync",
	}[runtime.GOOS], "sudo timedatectl set-ntp true")
	const differs = "it is %.0f s from the authority's, and proofs are refused from %.0f s"
	switch {
	case skew > faultySkew:
		e.fault(mend, differs, skew.Seconds(), dpop.Window.Seconds())
	case skew > notableSkew:
		e.note(mend, differs, skew.Seconds(), dpop.Window.Seconds())
	default:
		e.well("it agrees with the authority's")
	}
}

// A SignIn is a credential that login or connect wrote, and the line that renews it.
type SignIn struct {
	credential.Credential
	Again string
}

func (e *examination) checkSignIn(ctx context.Context, own SignIn) {
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	var d sdk.Delegation
	agent, err := e.Agent(own.Credential)
	if err == nil {
		d, err = agent.Delegation(ctx)
	}
	switch {
	case err == nil:
		e.well("%s at %s, for %s", d.Subject, own.Issuer, wording.Remaining(d.Ends))
	case login.IsOver(err):
		e.note(own.Again, "the one at %s is over: %v", own.Issuer, err)
	default:
		e.note(e.Hint(err), "the one at %s cannot be checked: %v", own.Issuer, err)
	}
}
