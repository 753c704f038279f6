package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	"github.com/mandat/mandat/internal/setup/local"
	"github.com/mandat/mandat/internal/setup/mcpinit"
	"github.com/mandat/mandat/internal/sys/daemon"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/wording"
)

func (e *examination) checkGateways(ctx context.Context) {
	before, seen := len(e.findings), map[string]bool{"host": true}
	for _, file := range mcpinit.Profiles(e.Data) {
		for _, server := range file.InUse() {
			seen[server] = true
		}
		if file.Address != "" {
			e.checkGateway(ctx, file)
		}
	}
	if e.leads == nil {
		return
	}
	for query := (event.HealthQuery{}); ; {
		page, err := client.Call(ctx, e.operator, event.Health, query)
		if err != nil {
			e.note("", "the enrolled verifiers are not checked: %v", err)
		}
		for _, v := range page.Verifiers {
			if !seen[v.Name] && !strings.HasPrefix(v.Audience, mcpinit.RetiredURL) {
				e.checkVerifier(v)
			}
		}
		if query.After = page.Next; query.After == "" {
			break
		}
	}
	if len(e.findings) == before {
		e.well("none is set up")
	}
}

// checkGateway looks at what "init mcp" runs for a host's file.
func (e *examination) checkGateway(ctx context.Context, file *mcpinit.Profile) {
	again, gateway := e.command(mcpinit.Command(file.File)), file.Gateway()
	if !stat.Exists(file.File) {
		e.note("if it has moved, run \"mandat init mcp\" on it; if not: "+again+" --undo", "%s is gone, so its gateway is not checked", file.File)
		return
	}
	e.checkHostFile(ctx, file, again)
	if e.issuer == "" { // a gateway that started now would take its keys from whatever has the authority's port
		return
	}
	started, err := file.Revive(ctx, 0)
	if errors.Is(err, daemon.ErrOff) {
		again = "rm " + terminal.Word(gateway.Off())
	} else if errors.Is(err, daemon.ErrFailed) {
		again = "mend the cause, then: " + again
	}
	if err != nil {
		e.fault(again, "the gateway for %s is down, since %v%s", file.File, err, gateway.LastError(err))
		return
	}
	running, _ := gateway.Process()
	if !file.Answers(ctx) && running != nil {
		e.fault(fmt.Sprintf("kill -9 %d", running.Pid), "the gateway for %s, process %d, does not answer at %s", file.File, running.Pid, file.Address)
		return
	}
	e.well("the gateway for %s is at %s%s", file.File, file.Address, describeProcess(running, started, true))
	// The servers take their leases together, so they share the wait.
	servers := file.InUse()
	states := make([]string, len(servers))
	var waits sync.WaitGroup
	for i, server := range servers {
		waits.Go(func() { states[i] = file.AwaitServer(ctx, server) })
	}
	waits.Wait()
	for i, server := range servers {
		if states[i] == mcpinit.Ready {
			e.well("%s admits calls", server)
		} else {
			e.fault(again, "%s is %s; %s says why", server, cmp.Or(states[i], "missing"), gateway.Log())
		}
	}
	if lead := file.Credential(); !e.seenLeads[lead] { // it may be that of the hooks
		e.checkLead(ctx, lead, file.Grant(), again)
	}
}

func (e *examination) checkHostFile(ctx context.Context, file *mcpinit.Profile, again string) {
	plan, err := mcpinit.Open(ctx, mcpinit.Options{File: file.File, Access: local.Access{Data: e.Data}})
	if err != nil {
		e.fault("mend it, then: "+again, "%v", err)
		return
	}
	for _, server := range plan.Servers {
		switch program := server.Program(); {
		case program == "" && server.Guarded:
			e.note(again, "%s in %s is not guarded", server.Name, file.File)
		case filepath.IsAbs(program) && !stat.Exists(program):
			e.fault(again, "%s in %s runs %s, which is gone", server.Name, file.File, program)
		}
	}
}

// checkVerifier looks at any other, as the authority sees it.
func (e *examination) checkVerifier(v event.VerifierHealth) {
	switch isSilent := v.LeaseAgeMillis > v.LeaseMillis/2; {
	case v.Instances == 0, v.Instances == 1 && isSilent:
		e.fault("start its gateway or its server; if it is gone for good: "+e.command("mandat verifier remove "+v.Name),
			"the authority does not hear from the verifier %s, at %s", v.Name, v.Audience)
	case isSilent || v.Behind > 0:
		e.note("if this lasts, restart it", "an instance of the verifier %s is silent, or has yet to take the last stop", v.Name)
	default:
		e.well("the verifier %s, at %s, has %s", v.Name, v.Audience, wording.Count(v.Instances, "instance"))
	}
}
