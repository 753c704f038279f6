// Package daemon keeps an HTTP server of this program in the background, with no
// service manager. Its owner starts it once, and whoever misses it later starts
// it again in the same way, whatever their own environment and folder.
//
// A daemon is these files in one folder:
//
//	NAME.json    how its owner started it
//	NAME.log     its output, which it holds a lock on while it lives
//	NAME.pid     its id, which counts only while the log is locked
//	NAME.start   locked by whoever looks at it, starts it or stops it
//	NAME.failed  there from a start until the daemon answers
//	NAME.off     while this exists, nobody starts it
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/rogpeppe/go-internal/lockedfile"

	"github.com/mandat/mandat/internal/sys/process"
	"github.com/mandat/mandat/internal/sys/wholefile"
	"github.com/mandat/mandat/internal/text/textfile"
)

const (
	// Pause is how long a start that failed is not repeated unasked.
	Pause = 10 * time.Second
	// patience bounds the wait for a daemon to answer, or to end.
	patience = 30 * time.Second
	// maxLogBytes is the size from which a start begins a new log.
	maxLogBytes = 1 << 20
	// marker is in a daemon's environment.
	marker = "MANDAT_DAEMON"
)

// Why a daemon was not started.
var (
	ErrOff    = errors.New("it is switched off")
	ErrTaken  = errors.New("another program listens at its address")
	ErrNeeds  = errors.New("it needs a variable whose value was not kept")
	ErrFailed = errors.New("its start failed")
)

// A Daemon is the files NAME.* in an absolute folder, in which it also runs.
type Daemon struct{ Dir, Name string }

// A Launch is how a daemon is started.
type Launch struct {
	Address string   `json:"address"`
	Args    []string `json:"args"`
	Env     []string `json:"env"`
	// Needs names the variables that it must have, and whose values are not kept.
	Needs []string `json:"needs,omitempty"`
}

func (d Daemon) path(extension string) string { return filepath.Join(d.Dir, d.Name+extension) }

// Log returns the path of its output.
func (d Daemon) Log() string { return d.path(".log") }

// Settings returns the path of its last [Launch].
func (d Daemon) Settings() string { return d.path(".json") }

// Off returns the path of the file that keeps it from being started.
func (d Daemon) Off() string { return d.path(".off") }

// IsNew reports whether anyone has just started it.
func (d Daemon) IsNew() bool { return d.isRecent(".pid", Pause) }

func (d Daemon) isRecent(extension string, age time.Duration) bool {
	info, err := os.Stat(d.path(extension))
	return err == nil && time.Since(info.ModTime()).Abs() < age
}

// IsSelf reports whether this process was started as a daemon.
func IsSelf() bool { return os.Getenv(marker) != "" }

// Machine returns the variables that describe this machine, for a [Launch].
func Machine() []string {
	env, _ := process.CleanEnv() // only a name could be wrong
	for _, name := range strings.Fields("XDG_STATE_HOME HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy") {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// Last returns the launch of its owner's last start, or [fs.ErrNotExist].
func (d Daemon) Last() (l Launch, err error) {
	text, err := textfile.Read(d.Settings(), maxLogBytes)
	if err == nil && json.Unmarshal(text, &l, json.RejectUnknownMembers(true), jsontext.AllowInvalidUTF8(true)) != nil { // the error could quote a password
		err = fmt.Errorf("%s is damaged, or from a later version; mend it or delete it", d.Settings())
	}
	return l, err
}

// Start is for the owner: it keeps the launch, and adds unkept to the environment
// of this start alone. The id is 0 if the daemon runs already.
func (d Daemon) Start(ctx context.Context, l Launch, unkept []string) (pid int, err error) {
	return d.start(ctx, func() (Launch, error) {
		for _, name := range l.Needs {
			if !slices.ContainsFunc(unkept, func(variable string) bool { return strings.HasPrefix(variable, name+"=") }) {
				return l, fmt.Errorf("%w: %s", ErrNeeds, name)
			}
		}
		text, err := json.Marshal(l, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
		if err == nil {
			err = wholefile.Write(d.Settings(), text)
		}
		return Launch{Address: l.Address, Args: l.Args, Env: slices.Concat(unkept, l.Env)}, err
	})
}

// Revive is for anyone else. If the daemon does not run, and no start has failed
// within the pause, it starts it as last says.
func (d Daemon) Revive(ctx context.Context, pause time.Duration, last func() (Launch, error)) (pid int, err error) {
	return d.start(ctx, func() (Launch, error) {
		if d.isRecent(".failed", pause) {
			return Launch{}, d.failure()
		}
		return last()
	})
}

func (d Daemon) failure() error { return fmt.Errorf("%w; %s says why", ErrFailed, d.Log()) }

// LastError returns a colon and what the daemon said, if err is its failure to start.
func (d Daemon) LastError(err error) string {
	if !errors.Is(err, ErrFailed) {
		return ""
	}
	log, _ := os.ReadFile(d.Log())
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	for _, line := range slices.Backward(lines[max(0, len(lines)-2):]) { // a hint may follow it
		if cause, found := strings.CutPrefix(line, "error: "); found {
			return ": " + cause
		}
	}
	return ""
}

func (d Daemon) lock() (unlock func(), err error) { return lockedfile.MutexAt(d.path(".start")).Lock() }

func (d Daemon) start(ctx context.Context, plan func() (Launch, error)) (pid int, err error) {
	unlock, err := d.lock()
	if err != nil {
		return 0, err
	}
	defer unlock()
	if runs, err := d.runs(); runs || err != nil {
		return 0, err
	}
	if _, err := os.Lstat(d.Off()); !errors.Is(err, fs.ErrNotExist) {
		return 0, fmt.Errorf("%w by %s", ErrOff, d.Off())
	}
	l, err := plan()
	switch {
	case err != nil:
		return 0, err
	case Listens(l.Address):
		return 0, fmt.Errorf("%w, %s", ErrTaken, l.Address)
	case len(l.Needs) > 0:
		return 0, fmt.Errorf("%w: %s", ErrNeeds, strings.Join(l.Needs, ", "))
	}
	cmd, err := d.spawn(l)
	if err != nil {
		return 0, err
	}
	ctx, exited := context.WithCancel(ctx)
	go func() {
		_ = cmd.Wait() // its log tells
		exited()
	}()
	// One that is only slow is left to finish.
	if !Await(ctx, func(ctx context.Context) bool { _, up := Get(ctx, "http://"+l.Address+"/healthz"); return up }) {
		return 0, errors.Join(d.failure(), os.WriteFile(d.path(".failed"), nil, 0o600))
	}
	return cmd.Process.Pid, os.Remove(d.path(".failed"))
}

func (d Daemon) spawn(l Launch) (*exec.Cmd, error) {
	// Written first, since the caller may not live to see the failure.
	if err := os.WriteFile(d.path(".failed"), nil, 0o600); err != nil {
		return nil, err
	}
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(d.Log()); err == nil && info.Size() > maxLogBytes {
		_ = os.Rename(d.Log(), d.Log()+".1") // else it grows
	}
	log, err := claimLog(d.Log())
	if log == nil {
		return nil, errors.Join(d.failure(), err)
	}
	defer log.Close()
	cmd := exec.Command(program, l.Args...) //nolint:gosec // this program
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = d.Dir, log, log, detached()
	cmd.Env = append(slices.Clone(l.Env), marker+"="+d.Name)
	if err := os.RemoveAll(d.path(".pid")); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return cmd, os.WriteFile(d.path(".pid"), []byte(strconv.Itoa(cmd.Process.Pid)), 0o600)
}

// runs needs the lock, since another's look would pass for the daemon.
func (d Daemon) runs() (bool, error) {
	if _, err := os.Stat(d.Log()); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	log, err := claimLog(d.Log())
	if log == nil {
		return err == nil, err
	}
	return false, log.Close()
}

// Process returns the daemon, or nil if it does not run.
func (d Daemon) Process() (*os.Process, error) {
	unlock, err := d.lock()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer unlock()
	if runs, err := d.runs(); !runs {
		return nil, err
	}
	text, _ := os.ReadFile(d.path(".pid"))
	pid, _ := strconv.Atoi(string(text))
	if pid <= 0 {
		return nil, fmt.Errorf("\"mandat %s\" still runs, but its id is lost; end the process that writes to %s", d.Name, d.Log())
	}
	return os.FindProcess(pid)
}

// Stop forgets the launch, so that nobody revives the daemon, and returns once it has ended.
func (d Daemon) Stop(ctx context.Context) error {
	if err := os.RemoveAll(d.Settings()); err != nil {
		return err
	}
	running, err := d.Process()
	if running == nil {
		return err
	}
	_ = end(running) // it may have just ended
	if !Await(ctx, func(context.Context) bool { still, err := d.Process(); return still == nil && err == nil }) {
		return fmt.Errorf("\"mandat %s\", process %d, has not ended", d.Name, running.Pid)
	}
	return os.RemoveAll(d.path(".pid"))
}

// Listens reports whether anything takes connections at an address.
func Listens(address string) bool {
	conn, err := net.DialTimeout("tcp", address, time.Second)
	return err == nil && conn.Close() == nil
}

// probes never go through a proxy.
var probes = &http.Transport{DisableKeepAlives: true}

// Get returns the start of whatever answers a probe, and whether anything did.
func Get(ctx context.Context, url string) (body []byte, answered bool) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, false
	}
	resp, err := probes.RoundTrip(req)
	if err != nil {
		return nil, false
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(io.LimitReader(resp.Body, maxLogBytes))
	return body, err == nil
}

// Await reports whether something came to hold in good time.
func Await(ctx context.Context, holds func(context.Context) bool) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if holds(ctx) {
			return true
		}
	}
	return false
}
