package testenv

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

// shownOutput is how much of a process's output a failed test prints.
const shownOutput = 8 << 10

// A Process is a program that a test started.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	output, stdout transcript
	done           chan struct{}
	err            error // set before done is closed
}

// Start runs cmd until the test ends, and shows its last output if the test
// fails. It captures the streams that cmd does not already send elsewhere.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := launch(t, cmd)
	t.Cleanup(func() {
		p.Kill()
		p.showIfFailed()
	})
	return p
}

func launch(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = io.MultiWriter(&p.stdout, &p.output)
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.output
	}
	if cmd.WaitDelay == 0 {
		cmd.WaitDelay = 2 * time.Second // a grandchild may hold the pipes open
	}
	dieWithTest(cmd)
	if err := cmd.Start(); err != nil {
		t.Fatalf("start %s: %v", cmd.Path, err)
	}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	return p
}

func (p *Process) showIfFailed() {
	if out := p.Output(); p.t.Failed() && out != "" {
		p.t.Logf("output of %s:\n%s", p.cmd, out[max(0, len(out)-shownOutput):])
	}
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Output returns standard output and standard error so far.
func (p *Process) Output() string { return p.output.String() }

// Stdout returns standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait returns what [exec.Cmd.Wait] does. It may be called again.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Signal sends sig, unless the process has ended.
func (p *Process) Signal(sig os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Errorf("send %v to %s: %v", sig, p.cmd.Path, err)
	}
}

// Kill ends the process as kill -9 does, and waits until it is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.done
}

// stop asks the process to end, and kills it if it does not.
func (p *Process) stop(sig os.Signal) {
	if p.cmd.Process.Signal(sig) == nil {
		select {
		case <-p.done:
		case <-time.After(patience / 3):
		}
	}
	p.Kill()
}

type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(data)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
