package cli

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

	"github.com/spf13/pflag"

	"github.com/mandat/mandat/internal/sys/daemon"
	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
)

// secretVariables are those of serve that must not lie beside the database.
var secretVariables = []string{"MANDAT_SECRET", "MANDAT_POSTGRES", "MANDAT_REDIS"}

// guardVariables are those without which it would start all the same, and allow more.
var guardVariables = []string{"MANDAT_POLICY", "MANDAT_CONFIG"}

// background is the authority of a data folder, as init runs it.
type background struct {
	daemon.Daemon
	issuer string
}

func authorityIn(data string) daemon.Daemon {
	dir, _ := filepath.Abs(data) // fails only without a working folder
	return daemon.Daemon{Dir: dir, Name: "serve"}
}

// backgroundAuthority finds one that init started, which its log shows. Someone
// else's "mandat serve" may have had a policy, which must not be lost.
func backgroundAuthority(data string) (b background, found bool) {
	b.Daemon = authorityIn(data)
	if data == "" || !stat.Exists(b.Log()) {
		return b, false
	}
	operator, err := credential.Load(filepath.Join(data, operatorFile))
	b.issuer = operator.Issuer
	return b, err == nil
}

// disown keeps an authority that is run by hand from being started again without its settings.
func disown(data string) error {
	d := authorityIn(data)
	if daemon.IsSelf() || !stat.Exists(d.Log()) {
		return nil
	}
	const why = "\"mandat serve\" was run by hand here, perhaps with a policy. While this file exists, nothing else starts the authority.\n"
	return os.WriteFile(d.Off(), []byte(why), 0o600)
}

// launch returns the settings of the last start, for the address that the credentials name.
func (b background) launch() (daemon.Launch, error) {
	l, err := b.Last()
	if errors.Is(err, fs.ErrNotExist) {
		// The first release kept none. What is set here was probably set there, and must not be lost.
		l.Needs, err = slices.DeleteFunc(slices.Concat(guardVariables, secretVariables), func(name string) bool { return os.Getenv(name) == "" }), nil
	}
	hasOwnURL := slices.ContainsFunc(l.Env, func(variable string) bool { return strings.HasPrefix(variable, "MANDAT_URL=") })
	if u, invalid := url.Parse(b.issuer); invalid == nil && u.Host != "" && !hasOwnURL {
		l.Address = u.Host
	}
	l.Args = b.args(l.Address)
	return l, err
}

func (b background) args(address string) []string {
	// No proxy caps a header on loopback, so a grant has room to grow.
	return []string{"serve", "--data", b.Dir, "--listen", address, "--max-token-bytes", "32000"}
}

// ensureAuthority returns the id of the process if it had to start one.
func (a *app) ensureAuthority(ctx context.Context) (pid int, err error) {
	if err = a.reachAuthority(ctx); a.operatorIsNamed() {
		return 0, err
	}
	dir, _ := a.dataDir() // the project's profile is there
	b, found := backgroundAuthority(dir)
	var l daemon.Launch
	switch {
	case err == nil:
		a.warnOfUnusedSettings(b)
		return 0, nil
	case !stat.Exists(filepath.Join(dir, operatorFile)):
		l.Address = firstAddress()
		l.Args = b.args(l.Address)
	case !found || !errors.Is(err, client.ErrUnreachable):
		return 0, err
	default:
		if l, err = b.launch(); err != nil {
			return 0, err
		}
	}
	if pid, err = b.Start(ctx, a.withSettings(l), os.Environ()); err != nil {
		return 0, failf("%v: %v%s", errDown, err, lastError(b.Daemon, err)).withHint("%s", b.mend(err))
	}
	return pid, a.reachAuthority(ctx)
}

// warnOfUnusedSettings is for an authority that runs already, as after any hook's call.
func (a *app) warnOfUnusedSettings(b background) {
	last, err := b.Last()
	for _, name := range guardVariables {
		if value := os.Getenv(name); err == nil && value != "" && !stat.Exists(b.Off()) && !slices.Contains(last.Env, name+"="+value) {
			a.notef("warning: the authority runs without this %s; kill the process that \"mandat doctor\" names, and run this again at once\n", name)
		}
	}
}

// withSettings adds serve's variables to those of the last start. An empty one drops a setting.
func (a *app) withSettings(l daemon.Launch) daemon.Launch {
	kept := l.Env
	l.Env = daemon.Machine()
	take := func(name string) {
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
	take("MANDAT_SECRET")
	a.serveCommand().Flags().VisitAll(func(flag *pflag.Flag) { take(variableOf(flag)) })
	return l
}

// mend says what to do about a start that failed.
func (b background) mend(err error) string {
	switch l, _ := b.launch(); {
	case errors.Is(err, daemon.ErrOff):
		return "run your own \"mandat serve\" again; or, to have it started with init's settings: rm " + terminal.Word(b.Off())
	case errors.Is(err, daemon.ErrTaken):
		return endListener(l.Address)
	case errors.Is(err, daemon.ErrNeeds):
		return fmt.Sprintf("run \"mandat init\" again with %s set", strings.Join(l.Needs, " and "))
	}
	return "mend the cause, and run this again; its settings are in " + b.Settings()
}

func endListener(address string) string {
	return "end the program that this shows: lsof -i " + address[max(0, strings.LastIndex(address, ":")):]
}

// reachAuthority starts nothing, since init may have other settings than the last start.
func (a *app) reachAuthority(ctx context.Context) error {
	own, err := a.operatorCredential()
	if err != nil {
		return err
	}
	c, err := a.client(own)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, err = client.Call(ctx, c, api.Parties, api.PartyQuery{Kind: api.Operator})
	return err
}

// firstAddress is where "mandat serve" would listen, unless that is taken.
func firstAddress() string {
	addresses := []string{authorityAddress, "127.0.0.1:0"}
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
