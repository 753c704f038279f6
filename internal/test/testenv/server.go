package testenv

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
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

// Postgres starts a new Postgres cluster, which takes about a second; share it
// between subtests with [Server.NewDatabase]. It never syncs to disk, so its
// data outlives its process but not the machine.
func Postgres(t testing.TB) *Server {
	t.Helper()
	initdb, err := find("initdb", "/usr/lib/postgresql/*/bin")
	if err == nil {
		initdb, err = filepath.EvalSymlinks(initdb)
	}
	Need(t, "Postgres", err)
	// Postgres refuses to run as root, and another user cannot enter t.TempDir.
	dir, err := os.MkdirTemp("", "mandat-postgres-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })

	s := &Server{Addr: FreeAddr(t), t: t, readyLine: "ready to accept connections", postgresBin: filepath.Dir(initdb)}
	s.URL = s.databaseURL("postgres")
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(s.postgresBin, program), args...)
		cmd.Dir = dir
		if err := dropRoot(cmd); err != nil {
			t.Fatal(err)
		}
		return cmd
	}
	run(t, command("initdb", "-D", "data", "-U", "mandat", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"))
	host, port, _ := net.SplitHostPort(s.Addr)
	s.command = func() *exec.Cmd {
		return command("postgres", "-D", "data", "-h", host, "-p", port, "-k", "",
			"-c", "fsync=off", "-c", "shared_buffers=32MB", "-c", "max_connections=200")
	}
	s.Start()
	t.Cleanup(func() {
		s.process.stop(syscall.SIGQUIT) // at once, but unlike a kill it frees shared memory
		s.process.showIfFailed()
	})
	return s
}

// NewDatabase returns the URL of a new, empty database in a Postgres server.
func (s *Server) NewDatabase(t testing.TB) string {
	t.Helper()
	name := fmt.Sprintf("test%d", s.databases.Add(1))
	run(t, exec.Command(filepath.Join(s.postgresBin, "createdb"), "--maintenance-db", s.URL, name))
	return s.databaseURL(name)
}

func (s *Server) databaseURL(name string) string {
	return fmt.Sprintf("postgres://mandat@%s/%s?sslmode=disable", s.Addr, name)
}

func run(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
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
