// Package local is the authority that init runs in the background on a person's own machine.
//
// [Ensure] starts it for its owner, a [Site] brings it back for whoever misses it, and an
// [Operator] gives it the leads that init makes.
package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/sys/daemon"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/text/hint"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
)

const (
	// Address is where "mandat serve" listens unless it is told otherwise.
	Address = "127.0.0.1:8470"
	// OperatorFile is the operator's credential in a data folder.
	OperatorFile = "operator.json"
)

// secretVariables are those of serve that must not lie beside the database.
var secretVariables = []string{"MANDAT_SECRET", "MANDAT_POSTGRES", "MANDAT_REDIS"}

// guardVariables are those without which it would start all the same, and allow more.
var guardVariables = []string{"MANDAT_POLICY", "MANDAT_CONFIG"}

// An Authority is that of a data folder, as init runs it.
type Authority struct {
	daemon.Daemon
	issuer string
}

// In returns the daemon of a data folder, whether or not init has ever started it.
func In(data string) daemon.Daemon {
	dir, _ := filepath.Abs(data) // fails only without a working folder
	return daemon.Daemon{Dir: dir, Name: "serve"}
}

// find returns one that init started, which its log shows. Someone
// else's "mandat serve" may have had a policy, which must not be lost.
func find(data string) (a Authority, found bool) {
	a.Daemon = In(data)
	if data == "" || !stat.Exists(a.Log()) {
		return a, false
	}
	operator, err := credential.Load(filepath.Join(data, OperatorFile))
	a.issuer = operator.Issuer
	return a, err == nil
}

// Disown keeps an authority that is run by hand from being started again without its settings.
func Disown(data string) error {
	d := In(data)
	if daemon.IsSelf() || !stat.Exists(d.Log()) {
		return nil
	}
	const why = "\"mandat serve\" was run by hand here, perhaps with a policy. While this file exists, nothing else starts the authority.\n"
	return os.WriteFile(d.Off(), []byte(why), 0o600)
}

// Revive starts it again, unless it runs or a start has failed within the pause, and returns its id if it did.
func (a Authority) Revive(ctx context.Context, pause time.Duration) (pid int, err error) {
	return a.Daemon.Revive(ctx, pause, a.launch)
}

// launch returns the settings of the last start, for the address that the credentials name.
func (a Authority) launch() (daemon.Launch, error) {
	l, err := a.Last()
	if errors.Is(err, fs.ErrNotExist) {
		// The first release kept none. What is set here was probably set there, and must not be lost.
		l.Needs, err = slices.DeleteFunc(slices.Concat(guardVariables, secretVariables), func(name string) bool { return os.Getenv(name) == "" }), nil
	}
	hasOwnURL := slices.ContainsFunc(l.Env, func(variable string) bool { return strings.HasPrefix(variable, "MANDAT_URL=") })
	if u, invalid := url.Parse(a.issuer); invalid == nil && u.Host != "" && !hasOwnURL {
		l.Address = u.Host
	}
	l.Args = a.args(l.Address)
	return l, err
}

func (a Authority) args(address string) []string {
	// No proxy caps a header on loopback, so a grant has room to grow.
	return []string{"serve", "--data", a.Dir, "--listen", address, "--max-token-bytes", "32000"}
}

// Ensure starts the authority of a data folder unless probe reaches it, and then returns its
// process's id. variables are those that "mandat serve" reads.
func Ensure(ctx context.Context, dir string, variables []string, probe func(context.Context) error, warn func(string)) (pid int, err error) {
	err = probe(ctx)
	a, found := find(dir)
	var l daemon.Launch
	switch {
	case err == nil:
		a.warnOfUnusedSettings(warn)
		return 0, nil
	case !stat.Exists(filepath.Join(dir, OperatorFile)):
		l.Address = firstAddress()
		l.Args = a.args(l.Address)
	case !found || !errors.Is(err, client.ErrUnreachable):
		return 0, err
	default:
		if l, err = a.launch(); err != nil {
			return 0, err
		}
	}
	if pid, err = a.Start(ctx, withSettings(l, variables), os.Environ()); err != nil {
		return 0, hint.With(fmt.Errorf("%w: %w%s", ErrDown, err, a.LastError(err)), "%s", a.Mend(err))
	}
	return pid, probe(ctx)
}

// warnOfUnusedSettings is for an authority that runs already, as after any hook's call.
func (a Authority) warnOfUnusedSettings(warn func(string)) {
	last, err := a.Last()
	for _, name := range guardVariables {
		if value := os.Getenv(name); err == nil && value != "" && !stat.Exists(a.Off()) && !slices.Contains(last.Env, name+"="+value) {
			warn("the authority runs without this " + name + `; kill the process that "mandat doctor" names, and run this again at once`)
		}
	}
}

// withSettings adds serve's variables to those of the last start. An empty one drops a setting.
func withSettings(l daemon.Launch, variables []string) daemon.Launch {
	kept := l.Env
	l.Env = daemon.Machine()
	for _, name := range variables {
		value, set := os.LookupEnv(name)
		if i := slices.IndexFunc(kept, func(variable string) bool { return strings.HasPrefix(variable, name+"=") }); !set && i >= 0 {
			value = kept[i][len(name)+1:]
		}
		if set {
			l.Needs = slices.DeleteFunc(l.Needs, func(needed string) bool { return needed == name })
		}
		if value != "" && slices.Contains(secretVariables, name) {
			l.Needs = append(l.Needs, name)
		} else if value != "" {
			l.Env = append(l.Env, name+"="+value)
		}
	}
	return l
}

// Mend says what to do about a start that failed.
func (a Authority) Mend(err error) string {
	switch l, _ := a.launch(); {
	case errors.Is(err, daemon.ErrOff):
		return "run your own \"mandat serve\" again; or, to have it started with init's settings: rm " + terminal.Word(a.Off())
	case errors.Is(err, daemon.ErrTaken):
		return EndListener(l.Address)
	case errors.Is(err, daemon.ErrNeeds):
		return fmt.Sprintf("run \"mandat init\" again with %s set", strings.Join(l.Needs, " and "))
	}
	return "mend the cause, and run this again; its settings are in " + a.Settings()
}

// EndListener says how to free an address.
func EndListener(address string) string {
	return "end the program that this shows: lsof -i " + address[max(0, strings.LastIndex(address, ":")):]
}

// firstAddress is where "mandat serve" would listen, unless that is taken.
func firstAddress() string {
	addresses := []string{Address, "127.0.0.1:0"}
	if asked := os.Getenv("MANDAT_LISTEN"); asked != "" {
		addresses = []string{asked}
	}
	for _, address := range addresses {
		if free, err := net.Listen("tcp", address); err == nil && free.Close() == nil {
			host, _, _ := net.SplitHostPort(address)
			return net.JoinHostPort(host, strconv.Itoa(free.Addr().(*net.TCPAddr).Port))
		}
	}
	return addresses[0]
}
