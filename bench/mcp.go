package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	mcpTurns = 10
	mcpBatch = 800
)

// A front is a process before an MCP server, with the sessions that call through it.
type front struct {
	*process
	name     string
	agents   []*agent
	sessions []*session
	each     time.Duration // its CPU time for a call
}

// mcp compares the CPU time of "mandat gateway --mcp", shipping included, with
// that of a bare proxy.
func (r *run) mcp() {
	a := r.serve(0)
	upstream := r.mcpUpstream()
	pins := r.pin("--mcp", upstream)
	address := freeAddress()
	proxy := r.start("proxy", address, nil, address, strings.TrimSuffix(upstream, "/mcp"))
	plain := a.gatewayFront("mcp-unpinned", gatewayClients, "--mcp", upstream)
	pinned := a.gatewayFront("mcp-pinned", gatewayClients, "--tools", pins, "--mcp", upstream)
	// With one call in each turn, no session is quick enough to share a list.
	listing := a.gatewayFront("mcp-listing", mcpBatch, "--tools", pins, "--mcp", upstream)
	bare := newFront("mcp-bare", proxy, address, plain.agents)

	v := r.takeTurns(bare, plain, pinned, listing)
	above := func(work string, f *front, target float64) {
		r.report(figure{
			work: work, value: v.in(f.each - bare.each), unit: "V", target: target,
			detail: fmt.Sprintf("%s against %s, V = %s", micros(f.each), micros(bare.each), micros(v.each())),
		})
	}
	above("MCP gateway: CPU above a bare proxy", plain, 3)
	above("MCP gateway: the same for a pinned tool", pinned, 3)
	above("MCP gateway: the same for a call that lists the tools first", listing, 0)
}

// stdio compares the gateway with mcp-proxy, which fronts only a command.
func (r *run) stdio() {
	a := r.serve(0)
	const role = roleVariable + "=mcp"
	self, address := must(os.Executable()), freeAddress()
	host, port, err := net.SplitHostPort(address)
	ok(err)
	node := exec.Command("node", "--import", "./answer.mjs", "node_modules/.bin/mcp-proxy", "--host", host, "--port", port, "--", self) //nolint:gosec // a pinned package
	node.Dir, node.Env = r.npm, append(os.Environ(), role)
	gateway := a.gatewayFront("stdio", gatewayClients, "--tools", r.pin("--env", role, "--", self), "--env", role, "--", self)
	stock := newFront("stock", r.launch(node, address), address, gateway.agents)

	v := r.takeTurns(stock, gateway)
	r.report(figure{work: "stdio server: CPU of the MCP gateway, pinned", value: v.in(gateway.each), unit: "V", detail: micros(gateway.each)})
	r.report(figure{work: "stdio server: CPU of mcp-proxy", value: v.in(stock.each), unit: "V", detail: micros(stock.each)})
}

// pin returns the path of a tools file that pins all of a server's tools.
func (r *run) pin(server ...string) string {
	cmd := r.command("command", nil, append([]string{"gateway", "tools"}, server...)...)
	path := filepath.Join(r.dir, "tools.yaml")
	ok(os.WriteFile(path, must(cmd.Output()), 0o600))
	return path
}

// gatewayFront gives each session a depth-8 agent of its own.
func (a *authority) gatewayFront(name string, sessions int, args ...string) *front {
	address := freeAddress()
	args = append([]string{"gateway", "--as", a.addVerifier(name, "http://"+address), "--listen", address}, args...)
	agents := a.leadNamed(name+"-lead", grantAt(name)).below(7).children(sessions)
	return newFront(name, a.run.start("mandat", address, nil, args...), address, agents)
}

func newFront(name string, p *process, address string, agents []*agent) *front {
	f := &front{process: p, name: name, agents: agents}
	for _, agent := range agents {
		f.sessions = append(f.sessions, agent.openSession("http://"+address+"/mcp"))
	}
	return f
}

// grantAt is filesGrant for a verifier of another name.
func grantAt(name string) string { return strings.ReplaceAll(filesGrant, "files/", name+"/") }

// takeTurns measures the fronts, after one turn each to warm up.
func (r *run) takeTurns(fronts ...*front) (v yardstick) {
	round := func() {
		for _, f := range fronts {
			parallel(gatewayClients, mcpBatch, func(i int) { f.sessions[i%len(f.sessions)].callTool() })
		}
	}
	round()
	time.Sleep(shipped)
	began := make([]time.Duration, len(fronts))
	for i, f := range fronts {
		defer r.profile(f.process, f.name)()
		began[i] = f.cpu()
	}
	v.during(func() {
		for range mcpTurns {
			round()
		}
	})
	time.Sleep(shipped)
	for i, f := range fronts {
		f.each = (f.cpu() - began[i]) / (mcpTurns * mcpBatch)
	}
	return v
}
