package mcpinit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/gateway/configfile"
	"github.com/mandat/mandat/internal/setup/local"
	"github.com/mandat/mandat/internal/sys/daemon"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/wire/client"
)

const (
	anyPort = "127.0.0.1:0"
	// leaseTime is well below the ten seconds after which some hosts give up on a server.
	leaseTime = 5 * time.Second
)

// CheckListen accepts only loopback, since calls to the gateway are in plain text.
func CheckListen(address string) error {
	host, port, err := net.SplitHostPort(address)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil || !client.IsLoopback(host) {
		return fmt.Errorf("%q is not a loopback address and a port, such as 127.0.0.1:8471", address)
	}
	return nil
}

// Gateway returns the daemon that serves the file.
func (p *Profile) Gateway() daemon.Daemon { return daemon.Daemon{Dir: p.dir, Name: "gateway"} }

// Waker returns a function that starts whatever init ran for a URL, and has ended since.
func Waker(site local.Site, url string) func(context.Context) error {
	file, server := serving(site.Data, url)
	return func(ctx context.Context) error {
		failure := site.Revive(ctx)
		if file == nil || errors.Is(failure, daemon.ErrTaken) { // a new gateway would take its keys from there
			return failure
		}
		if _, err := file.Revive(ctx, daemon.Pause); err != nil {
			return errors.Join(failure, fmt.Errorf("the gateway is not running: %w", err))
		}
		// After either start, whoever made it, the server may have yet to take its lease.
		if failure == nil && (local.In(site.Data).IsNew() || file.Gateway().IsNew()) {
			file.AwaitServer(ctx, server)
		}
		return failure
	}
}

// serving returns the profile whose gateway has a URL, if any, and the server's name.
func serving(data, endpoint string) (_ *Profile, server string) {
	for _, p := range Profiles(data) {
		if server, found := strings.CutPrefix(endpoint, "http://"+p.Address+"/"); found {
			return p, server
		}
	}
	return nil, ""
}

// Revive starts the gateway again, unless it runs, and returns its id if it did.
func (p *Profile) Revive(ctx context.Context, pause time.Duration) (pid int, err error) {
	pid, err = p.Gateway().Revive(ctx, pause, p.Gateway().Last)
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("init has stopped it, or did not finish")
	}
	return pid, err
}

// The states of a server at /readyz that waiting does not change.
const (
	Ready         = "ready"
	misconfigured = "misconfigured"
)

// AwaitServer gives a server time to take its lease, and returns its state.
func (p *Profile) AwaitServer(ctx context.Context, server string) (state string) {
	ctx, cancel := context.WithTimeout(ctx, leaseTime)
	defer cancel()
	daemon.Await(ctx, func(ctx context.Context) bool {
		state = cmp.Or(p.state(ctx, server), state)
		return state == Ready || state == misconfigured
	})
	return state
}

// Answers reports whether the gateway is alive.
func (p *Profile) Answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, leaseTime)
	defer cancel()
	_, answered := daemon.Get(ctx, "http://"+p.Address+"/healthz")
	return answered
}

// state is empty if the gateway does not answer, or has no such server.
func (p *Profile) state(ctx context.Context, server string) string {
	var reply struct {
		Servers map[string]string `json:"servers"`
	}
	body, _ := daemon.Get(ctx, "http://"+p.Address+"/readyz?server="+url.QueryEscape(server))
	_ = json.Unmarshal(body, &reply) // another program may have the port
	return reply.Servers[server]
}

// InUse returns the names of the servers that the gateway should have.
func (p *Profile) InUse() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.Servers)), func(name string) bool { return !stat.Exists(p.path(keyFile(name))) })
}

// chooseAddress keeps the last run's while it can, since the host's file names it.
func (s *Setup) chooseAddress(ctx context.Context) error {
	p, asked := s.profile, s.options.Listen
	running, err := p.Gateway().Process()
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
	last := p.Address
	p.Address = net.JoinHostPort(host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	if err := listener.Close(); err != nil || p.Address == last {
		return err
	}
	return p.Gateway().Stop(ctx)
}

// runGateway returns once each server that answered the survey admits calls.
func (s *Setup) runGateway(ctx context.Context, config configfile.File) error {
	p, gateway := s.profile, s.profile.Gateway()
	// Only a new process gets this shell's variables, and leaves a launch for connect.
	if _, unknown := gateway.Last(); unknown != nil || readsVariables(config) {
		if err := gateway.Stop(ctx); err != nil {
			return err
		}
	}
	args := []string{"gateway", "--config", p.config(), "--listen", p.Address, "--journal", p.Journal()}
	// Each of a gateway's flags has a variable, which may be set for another server.
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "MANDAT_") })
	started, err := gateway.Start(ctx, daemon.Launch{Address: p.Address, Args: append(args, s.options.Flags...), Env: daemon.Machine()}, env)
	if err != nil {
		return fmt.Errorf("the gateway is not running: %w", err)
	}
	running, err := gateway.Process()
	if err != nil {
		return err
	}
	if running != nil && started == 0 {
		_ = running.Signal(syscall.SIGHUP) // where there is none, it soon sees the files change
	}
	isReady := func(ctx context.Context) bool {
		return !slices.ContainsFunc(s.guarded(), func(server *Server) bool { return server.offer != nil && p.state(ctx, server.Verifier) != Ready })
	}
	if running == nil || !daemon.Await(ctx, isReady) {
		return fmt.Errorf("the gateway at %s is not ready; %s says why", p.Address, gateway.Log())
	}
	s.GatewayPID = running.Pid
	return nil
}

// readsVariables reports whether its owner has given a server a value from the gateway's environment.
func readsVariables(config configfile.File) bool {
	for _, server := range config.Servers {
		for _, value := range slices.AppendSeq(slices.Collect(maps.Values(server.Env)), maps.Values(server.Headers)) {
			if value.Env != "" {
				return true
			}
		}
	}
	return false
}
