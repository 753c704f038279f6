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

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
)

const (
	// backgroundLog also marks a data folder whose authority init started.
	backgroundLog = "serve.log"
	startTimeout  = 30 * time.Second
)

// runningAuthority returns an operator's client, and the id of the process if
// it had to start one.
func (a *app) runningAuthority(ctx context.Context, program string) (operator *client.Client, pid int, err error) {
	operator, err = a.answeringOperator(ctx)
	if err == nil || a.as != "" || (a.data == "" && os.Getenv("MANDAT_CREDENTIAL") != "") {
		return operator, 0, err
	}
	dir, _ := a.dataDir() // the project's profile is there
	if dir, _ = filepath.Abs(dir); !exists(filepath.Join(dir, operatorFile)) {
		return a.startAuthority(ctx, program, dir, firstAddress())
	}
	// Someone else's "mandat serve" may have had a policy, which must not be lost.
	if !errors.Is(err, client.ErrUnreachable) || !exists(filepath.Join(dir, backgroundLog)) {
		return nil, 0, err
	}
	return a.startAuthority(ctx, program, dir, strings.TrimPrefix(operator.Issuer, "http://"))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// answeringOperator returns the client even if the authority does not answer.
func (a *app) answeringOperator(ctx context.Context) (*client.Client, error) {
	operator, err := a.operator()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, err = client.Call(ctx, operator, api.Parties, api.PartyQuery{Kind: api.Operator})
	return operator, err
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

func (a *app) startAuthority(ctx context.Context, program, dir, address string) (*client.Client, int, error) {
	log, err := os.OpenFile(filepath.Join(dir, backgroundLog), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, 0, err
	}
	defer log.Close()
	// No proxy caps a header on loopback, so a grant has room to grow.
	serve := exec.Command(program, "serve", "--data", dir, "--listen", address, "--max-token-bytes", "32000") //nolint:gosec // this program
	serve.Dir, serve.Stdout, serve.Stderr, serve.SysProcAttr = dir, log, log, detached()
	if err := serve.Start(); err != nil {
		return nil, 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	go func() {
		_ = serve.Wait() // its log tells
		cancel()
	}()
	for client.Sleep(ctx, 25*time.Millisecond) {
		if operator, err := a.answeringOperator(ctx); err == nil {
			return operator, serve.Process.Pid, nil
		}
	}
	_ = serve.Process.Kill() // it may have exited
	return nil, 0, failf("the authority did not start at %s", address).withHint("%s says why", log.Name())
}
