package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mandat/mandat/internal/cli"
)

// A measured server is this program started again, in a role. As "mandat" it
// runs the real command line; it differs only in answering questions about itself.
const roleVariable = "BENCH_ROLE"

func playRole(role string) int {
	switch role {
	case "mcp":
		ok(mcpServer().Run(context.Background(), &mcp.StdioTransport{}))
		return 0
	case "command":
		return cli.Main()
	}
	go answer(os.NewFile(3, "questions"))
	if role == "proxy" {
		return bareProxy(os.Args[1], os.Args[2])
	}
	return cli.Main()
}

// usage is what a process says of itself.
type usage struct {
	CPUNanos   int64
	Heap       int64 // only if asked for, since it takes a collection
	Goroutines int
}

func ownUsage(withHeap bool) usage {
	u := usage{CPUNanos: int64(processCPU()), Goroutines: runtime.NumGoroutine()}
	if withHeap {
		u.Heap = liveHeap()
	}
	return u
}

// question asks for a usage, and may start or end a CPU profile.
type question struct {
	Heap        bool
	Profile     string
	StopProfile bool
}

// answer serves the parent, and ends the process when the parent has gone.
func answer(parent io.ReadWriter) {
	for questions := jsontext.NewDecoder(parent); ; {
		var q question
		if json.UnmarshalDecode(questions, &q) != nil {
			os.Exit(1)
		}
		if q.Profile != "" {
			ok(pprof.StartCPUProfile(must(os.Create(q.Profile))))
		}
		if q.StopProfile {
			pprof.StopCPUProfile()
		}
		ok(json.MarshalWrite(parent, ownUsage(q.Heap)))
	}
}

// process is a server in a process of its own.
type process struct {
	cmd     *exec.Cmd
	line    *os.File
	answers *jsontext.Decoder
}

func (r *run) command(role string, env []string, args ...string) *exec.Cmd {
	cmd := exec.Command(must(os.Executable()), args...) //nolint:gosec // this program
	cmd.Env = append([]string{roleVariable + "=" + role, "HOME=" + r.dir}, env...)
	return cmd
}

func (r *run) start(role, address string, env []string, args ...string) *process {
	return r.launch(r.command(role, env, args...), address)
}

// launch returns once the server accepts connections at an address.
func (r *run) launch(cmd *exec.Cmd, address string) *process {
	syscall.ForkLock.RLock()
	pair := must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0))
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])
	syscall.ForkLock.RUnlock()
	ours, theirs := os.NewFile(uintptr(pair[0]), "answers"), os.NewFile(uintptr(pair[1]), "questions")
	cmd.Stderr, cmd.ExtraFiles = os.Stderr, []*os.File{theirs}
	ok(cmd.Start())
	ok(theirs.Close())
	r.cleanup(func() {
		_ = ours.Close()
		_ = cmd.Wait()
	})
	p := &process{cmd, ours, jsontext.NewDecoder(ours)}
	r.await("the server listens", func() bool {
		p.cpu() // fails if it has exited
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return p
}

// end lets a gateway give its leases back.
func (p *process) end() {
	ok(p.cmd.Process.Signal(syscall.SIGTERM))
	ok(p.cmd.Wait())
}

func (p *process) ask(q question) (u usage) {
	ok(json.MarshalWrite(p.line, q))
	if err := json.UnmarshalDecode(p.answers, &u); err != nil {
		ok(fmt.Errorf("a server has exited: %w", err))
	}
	return u
}

func (p *process) cpu() time.Duration { return time.Duration(p.ask(question{}).CPUNanos) }

// profile starts a CPU profile of a server, or of this process if p is nil.
func (r *run) profile(p *process, name string) (stop func()) {
	if r.profiles == "" {
		return func() {}
	}
	ok(os.MkdirAll(r.profiles, 0o750))
	if r.postgres != "" {
		name += "-postgres"
	}
	path := filepath.Join(r.profiles, name+".prof")
	if p == nil {
		ok(pprof.StartCPUProfile(must(os.Create(path))))
		return pprof.StopCPUProfile
	}
	p.ask(question{Profile: path})
	return func() { p.ask(question{StopProfile: true}) }
}

func freeAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}
