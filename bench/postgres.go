package main

import (
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// The values of -postgres that are no URL.
const ownPostgres, noPostgres = "own", "none"

// startPostgres returns the URL of a new cluster with the default settings, which syncs each commit.
func (r *run) startPostgres() string {
	const nobody = 65534
	bin, dir := postgresPrograms(), must(os.MkdirTemp("", "mandat-bench-postgres-"))
	r.cleanup(func() { _ = os.RemoveAll(dir) })
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, program), append(args, "-D", "data")...) //nolint:gosec // this machine's Postgres
		if cmd.Dir = dir; os.Geteuid() == 0 {                                           // which Postgres refuses to run as
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
			ok(os.Chown(dir, nobody, nobody))
		}
		return cmd
	}
	if out, err := command("initdb", "-U", "mandat", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync").CombinedOutput(); err != nil {
		ok(fmt.Errorf("initdb: %w\n%s", err, out))
	}
	address := freeAddress()
	host, port, _ := net.SplitHostPort(address)
	if out, err := command("pg_ctl", "start", "-l", "log", "-o", "-h "+host+" -p "+port+" -k ''").CombinedOutput(); err != nil {
		ok(fmt.Errorf("could not start Postgres: %w\n%s", err, out))
	}
	r.cleanup(func() { _ = command("pg_ctl", "stop", "-m", "immediate").Run() })
	return "postgres://mandat@" + address + "/postgres?sslmode=disable"
}

// postgresPrograms looks where scripts/setup and Debian install them, and on PATH.
func postgresPrograms() string {
	found := must(filepath.Glob("/usr/lib/postgresql/*/bin/initdb"))
	for _, name := range []string{"initdb", filepath.Join(os.Getenv("MANDAT_TEST_TOOLS"), "postgres", "bin", "initdb")} {
		if path, err := exec.LookPath(name); err == nil {
			found = append(found, path)
		}
	}
	if len(found) == 0 {
		ok(errors.New("Postgres was not measured, since initdb is not installed: run scripts/setup postgres, or pass -postgres URL or none")) //nolint:staticcheck // a name
	}
	return filepath.Dir(must(filepath.EvalSymlinks(found[len(found)-1])))
}

// postgresCPU returns a clock of all the processes of a database's server, past ones too.
// It is nil unless they are in this machine's /proc.
func postgresCPU(db *sql.DB) func() time.Duration {
	var pid int
	var database string
	ok(db.QueryRow(`SELECT pg_backend_pid(), current_database()`).Scan(&pid, &database))
	backend, err := procfs.NewProc(pid)
	if err != nil {
		return nil
	}
	if title, _ := backend.CmdLine(); !strings.Contains(strings.Join(title, " "), database) {
		return nil
	}
	server := must(backend.Stat()).PPID
	return func() (cpu time.Duration) {
		const tick = 10 * time.Millisecond
		for _, p := range must(procfs.AllProcs()) {
			if s, err := p.Stat(); err == nil && (s.PID == server || s.PPID == server) {
				cpu += time.Duration(int(s.UTime+s.STime)+s.CUTime+s.CSTime) * tick //nolint:gosec // far below the limit
			}
		}
		return cpu
	}
}
