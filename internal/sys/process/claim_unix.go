//go:build unix

package process

import (
	"errors"
	"os"
	"syscall"
)

// ClaimLog opens a daemon's log, unless a process that was given it still runs:
// then the file is nil. So a reboot cannot make another's id look like the daemon's.
func ClaimLog(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil { //nolint:gosec // a descriptor is small
		return file, nil
	} else if errors.Is(err, syscall.EWOULDBLOCK) {
		err = nil
	}
	return nil, errors.Join(err, file.Close())
}

// EndDaemon asks a process to end.
func EndDaemon(daemon *os.Process) error { return daemon.Signal(syscall.SIGTERM) }
