package cli

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/sys/process"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
)

const (
	// backgroundLog also marks a data folder whose authority init started.
	backgroundLog = "serve.log"
	startTimeout  = 30 * time.Second
)

// ensureAuthority returns the id of the process if it had to start one.
func (a *app) ensureAuthority(ctx context.Context, program string) (pid int, err error) {
	if err = a.reachAuthority(ctx); err == nil || a.operatorIsNamed() {
		return 0, err
	}
	dir, _ := a.dataDir() // the project's profile is there
	if dir, _ = filepath.Abs(dir); !exists(filepath.Join(dir, operatorFile)) {
		return a.startAuthority(ctx, program, dir, firstAddress())
	}
	// Someone else's "mandat serve" may have had a policy, which must not be lost.
	if !errors.Is(err, client.ErrUnreachable) || !exists(filepath.Join(dir, backgroundLog)) {
		return 0, err
	}
	return a.startAuthority(ctx, program, dir, strings.TrimPrefix(a.localIssuer(), "http://"))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (a *app) reachAuthority(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, err := ask(ctx, a, api.Parties, api.PartyQuery{Kind: api.Operator})
	return err
}

// firstAddress is where "mandat serve" would listen, unless that is taken.
func firstAddress() string {
	if address := os.Getenv("MANDAT_LISTEN"); address != "" {
		return address
	}
	if listener, err := net.Listen("tcp", authorityAddress); err != nil || listener.Close() != nil {
		return "127.0.0.1:0"
	}
	return authorityAddress
}

func (a *app) startAuthority(ctx context.Context, program, dir, address string) (pid int, err error) {
	log, err := os.OpenFile(filepath.Join(dir, backgroundLog), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	// No proxy caps a header on loopback, so a grant has room to grow.
	serve := exec.Command(program, "serve", "--data", dir, "--listen", address, "--max-token-bytes", "32000") //nolint:gosec // this program
	serve.Dir, serve.Stdout, serve.Stderr = dir, log, log
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	started, err := process.StartDaemon(ctx, serve, func(ctx context.Context) bool { return a.reachAuthority(ctx) == nil })
	if err != nil {
		return 0, err
	} else if !started {
		return 0, failf("the authority did not start at %s", address).withHint("%s says why", log.Name())
	}
	return serve.Process.Pid, nil
}
