package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/mandat/mandat/internal/server/datadir"
	"github.com/mandat/mandat/internal/sys/process"
	"github.com/mandat/mandat/internal/text/shell"
)

const secretCommandTimeout = 30 * time.Second

// secretFlags are --secret-file and --secret-command, or the same after a prefix.
type secretFlags struct {
	prefix, file, command string
	set                   *pflag.FlagSet
}

func (f *secretFlags) addTo(flags *pflag.FlagSet, what string) {
	f.set = flags
	file, command := what+" is in `FILE`", what+" is what `COMMAND` prints, run without a shell"
	if f.prefix == "" {
		file, command = file+" (MANDAT_SECRET_FILE, or set MANDAT_SECRET)", command+" (MANDAT_SECRET_COMMAND)"
	}
	flags.StringVar(&f.file, f.prefix+"secret-file", "", file)
	flags.StringVar(&f.command, f.prefix+"secret-command", "", command)
}

// hasCommand is true for an empty one too: an unset shell variable must not lead to a new secret.
func (f *secretFlags) hasCommand() bool {
	return f.set != nil && f.set.Changed(f.prefix+"secret-command")
}

// secret returns what seals the signing keys, or nothing for the data folder's file.
func (a *app) secret(ctx context.Context, f secretFlags) ([]byte, error) {
	variable := strings.TrimSpace(os.Getenv("MANDAT_SECRET"))
	switch {
	case f.hasCommand() && variable != "":
		return nil, usagef("the secret has two sources: --secret-command and MANDAT_SECRET").withHint("leave one out")
	case f.hasCommand() || f.file != "":
		return a.readSecret(ctx, f)
	}
	return []byte(variable), nil
}

func (a *app) readSecret(ctx context.Context, f secretFlags) ([]byte, error) {
	file, command := "--"+f.prefix+"secret-file", "--"+f.prefix+"secret-command"
	if !f.hasCommand() {
		secret, err := a.readText(ctx, f.file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		return []byte(secret), nil
	}
	if f.file != "" {
		return nil, usagef("the secret has two sources: %s and %s", command, file).withHint("leave one out, and its variable too")
	}
	words, refusal := shell.Words(strings.TrimSpace(f.command))
	if refusal != nil || len(words) == 0 {
		return nil, usagef("%s must be one program and its arguments", command).
			withHint("no shell runs it: for a pipe, a variable, ~ or a pattern, write sh -c '…'")
	}
	secret, err := runForSecret(ctx, words, secretCommandTimeout)
	if err != nil {
		return nil, failf("%s: %v", command, err).withHint("run it by hand, as this user: what it writes is not shown here, since that may be the secret")
	}
	return []byte(secret), nil
}

// runForSecret returns a command's output. No error quotes the command or
// anything that it wrote, since either may hold the secret.
func runForSecret(ctx context.Context, words []string, timeout time.Duration) (string, error) {
	ctx, stop := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it did not end within %s", timeout))
	defer stop()
	ctx, overflow := context.WithCancelCause(ctx)
	defer overflow(nil)
	output := &secretOutput{overflow: overflow}
	cmd := exec.Command(words[0], words[1:]...) //nolint:gosec // the operator's own
	cmd.Stdout = output
	tree, err := process.StartInForeground(cmd) // it may ask for a passphrase at the terminal
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return "", errors.New("its program was not found")
	case err != nil:
		return "", fmt.Errorf("its program did not start: %w", cmp.Or(errors.Unwrap(err), err))
	}
	select {
	case <-tree.Done():
	case <-ctx.Done():
		tree.Stop(0)
	}
	if err := context.Cause(ctx); err != nil {
		return "", err
	}
	if code := tree.Wait(); code != 0 {
		return "", fmt.Errorf("it exited with status %d", code)
	}
	return bareText("its output", output.text.Bytes())
}

type secretOutput struct {
	text     bytes.Buffer
	overflow context.CancelCauseFunc
}

func (o *secretOutput) Write(data []byte) (int, error) {
	if o.text.Len()+len(data) > datadir.MaxSecretBytes {
		o.overflow(fmt.Errorf("its output is over %d bytes", datadir.MaxSecretBytes))
		return len(data), nil
	}
	return o.text.Write(data)
}

// newSecret returns the secret for a resealing.
func (a *app) newSecret(ctx context.Context, f secretFlags) ([]byte, error) {
	if !f.hasCommand() && f.file == "" {
		return nil, usagef("--new-secret-file FILE is missing").withHint("or give --new-secret-command COMMAND")
	}
	secret, err := a.readSecret(ctx, f)
	if err != nil || !f.hasCommand() {
		return secret, err
	}
	// Under the output of one that makes a secret, the keys would be lost for good.
	again, err := a.readSecret(ctx, f)
	if err == nil && !bytes.Equal(secret, again) {
		err = failf("--new-secret-command prints something else each time").withHint("store the new secret first, and give the command that fetches it")
	}
	return secret, err
}
