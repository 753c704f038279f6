package testenv

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

var initdb = []string{"initdb", "-U", "mandat", "-A", "trust", "-E", "UTF8", "--locale=C"}

// Postgres starts a new Postgres cluster, which takes about a second: most tests need
// only a [Database]. It never syncs to disk, so its data outlives its process but not the machine.
func Postgres(t testing.TB) *Server {
	t.Helper()
	return startPostgres(t, postgresBin(t), initdb...)
}

func postgresBin(t testing.TB) string {
	t.Helper()
	program, err := find("initdb", "/usr/lib/postgresql/*/bin")
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	Need(t, "Postgres", err)
	return filepath.Dir(program)
}

func startPostgres(t testing.TB, bin string, fill ...string) *Server {
	t.Helper()
	s, dir := newPostgres(t, bin, fill...)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s.Start()
	t.Cleanup(func() {
		s.process.stop(syscall.SIGQUIT) // at once, but unlike a kill it frees shared memory
		s.process.showIfFailed()
	})
	return s
}

// newPostgres returns a server that is not started, and the folder in which the command fill has made its data.
func newPostgres(t testing.TB, bin string, fill ...string) (*Server, string) {
	t.Helper()
	// Postgres refuses to run as root, and another user cannot enter t.TempDir.
	dir, err := os.MkdirTemp("", "mandat-postgres-")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Addr: FreeAddr(t), t: t, readyLine: "database system is ready to accept", postgresBin: bin}
	s.URL = databaseURL(s.Addr, "postgres")
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, program), args...)
		cmd.Dir = dir
		if err := dropRoot(cmd); err != nil {
			t.Fatal(err)
		}
		return cmd
	}
	run(t, command(fill[0], slices.Concat(fill[1:], []string{"-D", "data", "--no-sync"})...))
	host, port, _ := net.SplitHostPort(s.Addr)
	s.command = func() *exec.Cmd {
		return command("postgres", "-D", "data", "-h", host, "-p", port, "-k", "",
			"-c", "fsync=off", "-c", "shared_buffers=32MB", "-c", "max_connections=400")
	}
	return s, dir
}

// NewDatabase returns the URL of a new, empty database in a Postgres server.
func (s *Server) NewDatabase(t testing.TB) string {
	t.Helper()
	name := fmt.Sprintf("test%d", s.databases.Add(1))
	run(t, exec.Command(filepath.Join(s.postgresBin, "createdb"), "--maintenance-db", s.URL, name))
	return databaseURL(s.Addr, name)
}

func databaseURL(addr, name string) string {
	return fmt.Sprintf("postgres://mandat@%s/%s?sslmode=disable", addr, name)
}

// Query runs SQL in the database of a Postgres server's URL, and returns what psql prints.
func (s *Server) Query(sql string) string {
	s.t.Helper()
	return run(s.t, exec.Command(filepath.Join(s.postgresBin, "psql"), "-XAtc", sql, s.URL))
}

// Set changes a setting of a Postgres server for good, and has it reloaded.
func (s *Server) Set(name, value string) {
	s.t.Helper()
	s.Query(fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value))
	s.Query("SELECT pg_reload_conf()")
	Eventually(s.t, name+" to change", func() bool { return s.Query("SHOW "+name) == value })
}

// A Standby is a Postgres server that follows another by streaming replication.
type Standby struct {
	*Server
	// Link carries the primary's log.
	Link    *Link
	primary *Server
}

// Standby starts an asynchronous standby of a Postgres server, from a base backup.
func (s *Server) Standby() *Standby {
	s.t.Helper()
	link := Proxy(s.t, s.Addr)
	server := startPostgres(s.t, s.postgresBin, "pg_basebackup", "-d", databaseURL(link.Addr, "postgres"), "--write-recovery-conf", "--checkpoint=fast")
	standby := &Standby{server, link, s}
	standby.Set("wal_retrieve_retry_interval", "100ms") // to be back soon after a cut
	standby.CatchUp()
	return standby
}

// CatchUp returns once the standby has all that the primary has committed so far.
func (s *Standby) CatchUp() {
	s.t.Helper()
	has := fmt.Sprintf("SELECT flush_lsn >= '%s' FROM pg_stat_replication", s.primary.Query("SELECT pg_current_wal_flush_lsn()"))
	Eventually(s.t, "the standby to catch up", func() bool { return s.primary.Query(has) == "t" })
}

// Synchronize makes the primary's commits wait for the standby.
func (s *Standby) Synchronize() {
	s.t.Helper()
	s.primary.Set("synchronous_standby_names", "*")
	s.primary.Query("CHECKPOINT") // commits wait only once the checkpointer has read the setting
	s.CatchUp()
}

// Promote makes the standby a primary with no standby of its own.
func (s *Standby) Promote() {
	s.t.Helper()
	if s.Query("SELECT pg_promote()") != "t" {
		s.t.Fatal("the standby was not promoted")
	}
}

func run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}
