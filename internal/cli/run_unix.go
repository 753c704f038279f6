//go:build unix

package cli

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

var passedSignals = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2}

// sentByTerminal reports whether the command has had the signal already. Many
// programs take a second Ctrl-C as an order to quit at once.
func sentByTerminal(sig os.Signal) bool {
	foreground, err := unix.IoctlGetInt(unix.Stdin, unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0) // cannot fail for oneself
	return err == nil && foreground == own && (sig == syscall.SIGINT || sig == syscall.SIGQUIT)
}

// detached lets a process outlive this program and its terminal.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
