//go:build unix

package process

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// keeperName, as argument zero, makes any program that links this package a keeper.
const keeperName = "mandat-keeper"

const (
	ordersFD = 3
	reportFD = 4
	// sweeps bounds the wait for a process that cannot be killed.
	sweeps     = 500
	sweepPause = 4 * time.Millisecond
)

func init() {
	if len(os.Args) > 3 && os.Args[0] == keeperName {
		os.Exit(keep(os.Args[1] == "true", os.Args[2], os.Args[3:]))
	}
}

// keep runs the command, and returns its exit code once its tree is gone.
func keep(foreground bool, path string, args []string) int {
	syscall.CloseOnExec(ordersFD)
	syscall.CloseOnExec(reportFD)
	// Caught rather than ignored, because the command would inherit that.
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		if !signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	attr := &syscall.SysProcAttr{Setpgid: !foreground}
	adoptOrphans(attr)
	pid, err := syscall.ForkExec(path, args, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: attr}) //nolint:gosec // running the command is the job
	if err != nil {
		errno := syscall.EINVAL
		errors.As(err, &errno)
		_, _ = syscall.Write(reportFD, []byte{byte(errno)}) //nolint:gosec // error numbers are small
		return 1
	}
	_, _, _ = syscall.Close(reportFD), os.Stdin.Close(), os.Stdout.Close()

	go obey(os.NewFile(ordersFD, "orders"), pid)
	code := waitFor(pid)
	for range sweeps {
		reap()
		if !signalAll(pid, syscall.SIGKILL) {
			break
		}
		time.Sleep(sweepPause)
	}
	return code
}

func obey(orders *os.File, pid int) {
	for order := make([]byte, 1); ; {
		switch _, err := orders.Read(order); {
		case err != nil:
			signalAll(pid, syscall.SIGKILL)
			return
		case order[0] == terminateAll:
			signalAll(pid, syscall.SIGTERM)
		default:
			_ = syscall.Kill(pid, syscall.Signal(order[0]))
		}
	}
}

// waitFor collects adopted processes too, until the command exits.
func waitFor(pid int) int {
	for {
		var status syscall.WaitStatus
		switch exited, err := syscall.Wait4(-1, &status, 0, nil); {
		case err != nil && !errors.Is(err, syscall.EINTR):
			return 1
		case exited == pid && status.Signaled():
			return 128 + int(status.Signal())
		case exited == pid:
			return status.ExitStatus()
		}
	}
}

func reap() {
	for {
		if pid, _ := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); pid <= 0 {
			return
		}
	}
}

// signalAll signals the keeper's descendants and the command's group, each
// once, and reports whether there were any.
func signalAll(command int, sig syscall.Signal) bool {
	children := map[int][]int{}
	for pid, parent := range parents() {
		children[parent] = append(children[parent], pid)
	}
	found := syscall.Kill(-command, sig) == nil
	for queue := children[os.Getpid()]; len(queue) > 0; queue = queue[1:] {
		pid := queue[0]
		queue = append(queue, children[pid]...)
		delete(children, pid)
		if group, err := syscall.Getpgid(pid); err == nil && group != command && syscall.Kill(pid, sig) == nil {
			found = true
		}
	}
	return found
}
