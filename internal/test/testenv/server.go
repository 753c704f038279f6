package testenv

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// A Server is a Redis or Postgres process of the test's own. It keeps its
// address and its folder when it is started again.
type Server struct {
	URL  string
	Addr string // host:port

	t         testing.TB
	command   func() *exec.Cmd
	readyLine string
	process   *Process

	postgresBin string
	databases   atomic.Int64
}

// Redis starts a Redis with further redis-server arguments. Unless they say
// otherwise it saves nothing, and so restarts empty.
func Redis(t testing.TB, args ...string) *Server {
	t.Helper()
	return startRedis(t, "save \"\"\nrepl-diskless-sync-delay 0\n", "Ready to accept connections", args)
}

// Sentinel starts a Sentinel that alone decides when the primary called name
// has failed. config is more lines for its configuration file.
func Sentinel(t testing.TB, name string, primary *Server, config ...string) *Server {
	t.Helper()
	host, port, _ := net.SplitHostPort(primary.Addr)
	monitor := fmt.Sprintf("sentinel monitor %s %s %s 1\n", name, host, port)
	return startRedis(t, monitor+strings.Join(config, "\n")+"\n", "+monitor", []string{"--sentinel"})
}

func startRedis(t testing.TB, config, readyLine string, args []string) *Server {
	t.Helper()
	program, err := find("redis-server")
	Need(t, "Redis", err)
	addr, dir := FreeAddr(t), t.TempDir()
	host, port, _ := net.SplitHostPort(addr)
	file := filepath.Join(dir, "redis.conf")
	if err := os.WriteFile(file, fmt.Appendf(nil, "bind %s\nport %s\n%s", host, port, config), 0o600); err != nil {
		t.Fatal(err)
	}
	s := &Server{URL: "redis://" + addr, Addr: addr, t: t, readyLine: readyLine}
	s.command = func() *exec.Cmd {
		cmd := exec.Command(program, append([]string{file}, args...)...)
		cmd.Dir = dir
		return cmd
	}
	s.Start()
	t.Cleanup(func() {
		s.Kill()
		s.process.showIfFailed()
	})
	return s
}

// Start runs the server, unless it is running, and waits until it is ready.
func (s *Server) Start() {
	s.t.Helper()
	if s.process != nil && !s.process.Exited() {
		return
	}
	// The children of a killed Postgres hold its memory for a moment.
	for attempt := range 6 {
		time.Sleep(time.Duration(attempt) * 200 * time.Millisecond)
		p := launch(s.t, s.command())
		s.process = p
		if !poll(func() bool { return p.Exited() || strings.Contains(p.Output(), s.readyLine) }) {
			p.Kill()
			break
		}
		if !p.Exited() {
			return
		}
	}
	s.t.Fatalf("%s did not start:\n%s", s.process.cmd, s.process.Output())
}

// Stop shuts the server down cleanly, dropping its clients.
func (s *Server) Stop() { s.process.stop(os.Interrupt) }

// Kill ends the server as kill -9 does.
func (s *Server) Kill() { s.process.Kill() }

// Pid returns the id of the server's main process.
func (s *Server) Pid() int { return s.process.Pid() }
