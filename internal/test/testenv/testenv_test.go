package testenv

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

type ending struct {
	testing.TB
	how []string
}

func (e *ending) Fatalf(string, ...any) { e.how = append(e.how, "failed") }
func (e *ending) Skip(...any)           { e.how = append(e.how, "skipped") }

func TestNeedFailsOnlyWhenStrict(t *testing.T) {
	for strict, want := range map[string]string{"": "skipped", "1": "failed"} {
		list := filepath.Join(t.TempDir(), "skipped")
		t.Setenv("MANDAT_TEST_SKIPPED", list)
		t.Setenv("MANDAT_TEST_STRICT", strict)
		e := &ending{TB: t}
		Need(e, "something present", nil)
		if len(e.how) != 0 {
			t.Errorf("strict=%q: %v with nothing missing", strict, e.how)
		}
		Need(e, "something absent", errors.New("not found"))
		if len(e.how) == 0 || e.how[0] != want {
			t.Errorf("strict=%q: %v, want %s", strict, e.how, want)
		}
		if noted, _ := os.ReadFile(list); want == "skipped" && filepath.ToSlash(string(noted)) != "test\tsomething absent\tinternal/test/testenv "+t.Name()+"\n" {
			t.Errorf("the list of skipped tests is %q", noted)
		}
	}
}

func TestPostgresKeepsDataThroughRestarts(t *testing.T) {
	t.Parallel()
	server := Postgres(t)
	query := func(url, sql string) string {
		p := Start(t, exec.Command(filepath.Join(server.postgresBin, "psql"), "-XAtc", sql, url))
		if err := p.Wait(); err != nil {
			return p.Output()
		}
		return strings.TrimSpace(p.Stdout())
	}
	url := server.NewDatabase(t)
	query(url, "create table kept as select 42")
	for name, end := range map[string]func(){"kill": server.Kill, "stop": server.Stop} {
		before := server.Pid()
		end()
		server.Start()
		if got := query(url, "table kept"); got != "42" || server.Pid() == before {
			t.Errorf("after %s: read %q from process %d, which was %d", name, got, server.Pid(), before)
		}
	}
	if got := query(server.NewDatabase(t), "table kept"); !strings.Contains(got, "does not exist") {
		t.Errorf("a new database answered %q", got)
	}
}

func TestPromotedStandbyHasOnlyWhatReachedIt(t *testing.T) {
	t.Parallel()
	primary := Postgres(t)
	standby := primary.Standby()
	primary.Query("create table kept as select 1 n")
	standby.CatchUp()
	standby.Link.Cut()
	primary.Query("insert into kept values (2)")
	primary.Kill()
	standby.Promote()
	standby.Query("insert into kept values (3)")
	if got := standby.Query("select array_agg(n order by n) from kept"); got != "{1,3}" {
		t.Errorf("the new primary has %s", got)
	}
}

func TestProxy(t *testing.T) {
	t.Parallel()
	link := Proxy(t, Redis(t).Addr)
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", link.Addr)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	ping := func(conn net.Conn, wait time.Duration) error {
		_ = conn.SetDeadline(time.Now().Add(wait))
		fmt.Fprint(conn, "PING\r\n")
		_, err := bufio.NewReader(conn).ReadString('\n')
		return err
	}

	conn := dial()
	link.Silence()
	if err := ping(conn, 100*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("silent: %v, want a time-out", err)
	}
	link.Heal()
	if err := ping(conn, patience); err != nil {
		t.Errorf("healed after silence: %v", err)
	}

	conn = dial()
	if err := ping(conn, patience); err != nil {
		t.Fatal(err)
	}
	link.Cut()
	for _, conn := range []net.Conn{conn, dial()} {
		if err := ping(conn, patience); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("cut: %v, want a closed connection", err)
		}
	}
	link.Heal()
	if err := ping(dial(), patience); err != nil {
		t.Errorf("healed after a cut: %v", err)
	}
}
