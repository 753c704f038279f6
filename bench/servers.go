package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// idleTime spans the renewal of every lease, twice.
const idleTime = 6 * time.Second

// idling is what a gateway takes while no call comes.
type idling struct {
	resident, heap int64
	// cpu and authority are the CPU time in each second.
	cpu, authority time.Duration
}

// servers compares "mandat gateway --config" with 51 servers and with one.
func (r *run) servers() {
	a := r.serve(0)
	pins := r.pin("--env", roleVariable+"=mcp", "--", must(os.Executable()))
	oneUnused, oneUsed, oneStop := a.idleGateway("one", 1, pins)
	unused, used, stop := a.idleGateway("many", 1+verifiers, pins)
	memory := func(work string, one, many idling) {
		r.report(figure{
			work: work, value: float64(many.resident-one.resident) / verifiers / 1e6, unit: "MB", target: 2,
			detail: fmt.Sprintf("%d MB against %d MB; %d kB of live heap each", many.resident/1e6, one.resident/1e6, (many.heap-one.heap)/verifiers/1e3),
		})
	}
	memory("idle server, never used: the gateway's memory", oneUnused, unused)
	memory("idle server, after a call: the gateway's memory", oneUsed, used)
	r.report(figure{work: "51 idle servers: the gateway's CPU", value: 100 * used.cpu.Seconds(), unit: "%", detail: "of a core"})
	r.report(figure{work: "51 idle servers: the authority's CPU", value: 100 * used.authority.Seconds(), unit: "%", detail: "of a core"})
	r.report(figure{work: "51 idle servers: a stop, median", value: stop.Seconds() * 1e3, unit: "ms", detail: millis(oneStop) + " with one"})
}

// idleGateway runs a gateway in front of stdio servers with pinned tools. After
// its call, each keeps its session and its process.
func (a *authority) idleGateway(prefix string, count int, pins string) (unused, used idling, stop time.Duration) {
	r, address := a.run, freeAddress()
	servers, tools := map[string]any{}, map[string]any{}
	for i := range count {
		name := fmt.Sprint(prefix, i)
		tools[name+"/*"] = struct{}{}
		servers[name] = map[string]any{
			"as": a.addVerifier(name, "http://"+address+"/"+name), "tools": pins,
			"command": []string{must(os.Executable())}, "env": map[string]string{roleVariable: "mcp"},
		}
	}
	config := filepath.Join(r.dir, prefix+".yaml")
	ok(os.WriteFile(config, must(json.Marshal(map[string]any{"version": 1, "servers": servers})), 0o600))
	lead := a.leadNamed(prefix, string(must(json.Marshal(map[string]any{"tier": "read", "tools": tools}))))
	gateway := r.start("mandat", address, nil, "gateway", "--config", config, "--listen", address)
	r.await("every server is ready", func() bool {
		resp, err := http.Get("http://" + address + "/readyz")
		ok(err)
		defer resp.Body.Close()
		return resp.StatusCode == http.StatusOK
	})
	unused = a.watchIdle(gateway)

	agent := lead.delegate("")
	for name := range servers {
		agent.openSession("http://" + address + "/" + name).callTool()
	}
	endProfile := r.profile(gateway, "idle-"+prefix)
	used = a.watchIdle(gateway)
	endProfile()

	stops := make([]time.Duration, perTurn)
	for i := range stops {
		stopped := lead.delegate("").delegation
		stops[i] = timed(func() { a.revokeAt(stopped, count) })
	}
	gateway.end()
	return unused, used, percentile(stops, 50)
}

func (a *authority) watchIdle(gateway *process) idling {
	time.Sleep(2 * shipped)
	own, authority := gateway.cpu(), a.cpu()
	time.Sleep(idleTime)
	const seconds = idleTime / time.Second
	i := idling{cpu: (gateway.cpu() - own) / seconds, authority: (a.cpu() - authority) / seconds, resident: gateway.resident()}
	i.heap = gateway.ask(question{Heap: true}).Heap
	return i
}

// resident returns the bytes of a process, without its children's.
func (p *process) resident() int64 {
	out := must(exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(p.cmd.Process.Pid)).Output()) //nolint:gosec // a number
	return must(strconv.ParseInt(strings.TrimSpace(string(out)), 10, 64)) << 10
}
