package mcpinit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/mandat/mandat/internal/sys/process"
)

const (
	pidFile  = "gateway.pid"
	patience = time.Minute
	anyPort  = "127.0.0.1:0"
)

// CheckListen accepts only loopback, since calls to the gateway are in plain text.
func CheckListen(address string) error {
	host, port, err := net.SplitHostPort(address)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil || host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return fmt.Errorf("%q is not a loopback address and a port, such as 127.0.0.1:8471", address)
	}
	return nil
}

// gateway returns the process that init started, if it still runs.
func (p *Profile) gateway() (*os.Process, error) {
	if !exists(p.log()) {
		return nil, nil
	}
	if log, err := process.ClaimLog(p.log()); err != nil {
		return nil, err
	} else if log != nil {
		return nil, log.Close()
	}
	text, _ := os.ReadFile(p.path(pidFile))
	pid, _ := strconv.Atoi(string(text))
	if pid <= 0 {
		return nil, fmt.Errorf("a gateway still runs, but its id is lost; end the process that has --config %s, and run this again", p.config())
	}
	return os.FindProcess(pid)
}

// chooseAddress keeps the last run's while it can, since the host's file names it.
func (s *Setup) chooseAddress() error {
	p, asked := s.profile, s.options.Listen
	running, err := p.gateway()
	if err != nil {
		return err
	}
	if host, isAny := strings.CutSuffix(asked, ":0"); isAny && strings.HasPrefix(p.Address, host+":") {
		asked = ""
	}
	if running != nil && (asked == "" || asked == p.Address) {
		return nil
	}
	address := cmp.Or(asked, p.Address, anyPort)
	listener, err := net.Listen("tcp", address)
	if err != nil && asked == "" {
		s.warn("the gateway has moved, since %s is in use; restart the host", address)
		address = anyPort
		listener, err = net.Listen("tcp", address)
	}
	if err != nil {
		return fmt.Errorf("the gateway cannot listen: %w", err)
	}
	host, _, _ := net.SplitHostPort(address)
	p.Address = net.JoinHostPort(host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	return errors.Join(listener.Close(), p.stopGateway())
}

// runGateway returns once each server that answered the survey admits calls.
func (s *Setup) runGateway(ctx context.Context) error {
	p := s.profile
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	isReady := func(ctx context.Context) bool {
		return p.answers(ctx, "/healthz") && !slices.ContainsFunc(s.guarded(), func(server *Server) bool {
			return server.offer != nil && !p.answers(ctx, "/readyz?server="+server.Verifier)
		})
	}
	running, err := p.gateway()
	ready := false
	if running != nil {
		_ = running.Signal(syscall.SIGHUP) // where there is none, it soon sees the files change
		ready = await(ctx, isReady)
	} else if err == nil {
		running, ready, err = s.startGateway(ctx, isReady)
	}
	if err != nil {
		return err
	} else if !ready {
		return fmt.Errorf("the gateway at %s is not ready; %s says why", p.Address, p.log())
	}
	s.GatewayPID = running.Pid
	return nil
}

func (s *Setup) startGateway(ctx context.Context, isReady func(context.Context) bool) (_ *os.Process, started bool, err error) {
	p := s.profile
	_, _ = os.Remove(p.log()), os.Remove(p.path(pidFile)) // those of the last one
	log, err := process.ClaimLog(p.log())
	if log == nil {
		return nil, false, err
	}
	defer log.Close()
	args := []string{"gateway", "--config", p.config(), "--listen", p.Address, "--journal", p.Journal()}
	cmd := exec.Command(s.options.Program, append(args, s.options.Flags...)...) //nolint:gosec // this program
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.dir, log, log
	// Each of a gateway's flags has a variable, which may be set for another server.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "MANDAT_") })
	started, err = process.StartDaemon(ctx, cmd, func(ctx context.Context) bool {
		return writePrivate(p.path(pidFile), []byte(strconv.Itoa(cmd.Process.Pid))) == nil && isReady(ctx)
	})
	return cmd.Process, started, err
}

// probes never go through a proxy.
var probes = http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func (p *Profile) answers(ctx context.Context, path string) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.Address+path, nil)
	if err != nil {
		return false
	}
	resp, err := probes.Do(req)
	return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
}

// stopGateway returns once it has ended, and its servers with it.
func (p *Profile) stopGateway() error {
	running, err := p.gateway()
	if running == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_ = process.EndDaemon(running) // it may have just ended
	if !await(ctx, func(context.Context) bool { still, err := p.gateway(); return still == nil && err == nil }) {
		return fmt.Errorf("the gateway, process %d, has not ended", running.Pid)
	}
	return os.Remove(p.path(pidFile))
}

func await(ctx context.Context, holds func(context.Context) bool) bool {
	for ; ctx.Err() == nil; time.Sleep(25 * time.Millisecond) {
		if holds(ctx) {
			return true
		}
	}
	return false
}
