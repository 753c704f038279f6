package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// untilInputEnds runs a server until the test program has gone, and then removes its folder.
const untilInputEnds = `trap : INT TERM; "$@" & read -r _; kill -QUIT $!; wait; rm -rf "$PWD"`

var shared struct {
	sync.Mutex
	server *Server
	input  *os.File // held, so that it stays open
}

// Database returns the URL of a new, empty database in a Postgres that all the tests of
// a package share. A test that stops or changes its server needs [Postgres].
func Database(t testing.TB) string {
	t.Helper()
	s := sharedPostgres(t)
	url := s.NewDatabase(t)
	t.Cleanup(func() {
		name, _, _ := strings.Cut(filepath.Base(url), "?")
		run(t, exec.Command(filepath.Join(s.postgresBin, "dropdb"), "--force", "--maintenance-db", s.URL, name))
	})
	return url
}

func sharedPostgres(t testing.TB) *Server {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.server != nil {
		return shared.server
	}
	s, _ := newPostgres(t, postgresBin(t), initdb...)
	own := s.command()
	cmd, output := exec.Command("sh", append([]string{"-c", untilInputEnds, "sh"}, own.Args...)...), &transcript{}
	read, write, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer read.Close()
	cmd.Dir, cmd.SysProcAttr, cmd.Stdin, cmd.Stderr, shared.input = own.Dir, own.SysProcAttr, read, output, write
	if err := cmd.Start(); err != nil || !poll(func() bool { return strings.Contains(output.String(), s.readyLine) }) {
		t.Fatalf("%s did not start: %v\n%s", own, err, output)
	}
	shared.server = s
	return s
}
