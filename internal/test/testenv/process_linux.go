package testenv

import (
	"os"
	"os/exec"
	"syscall"
)

// nobody is the user and group id that Linux reserves for no one.
const nobody = 65534

// dieWithTest covers a test that times out or panics, and so runs no cleanup.
func dieWithTest(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}

// dropRoot gives cmd and its working directory to nobody, if the test runs as root.
func dropRoot(cmd *exec.Cmd) error {
	if os.Geteuid() != 0 {
		return nil
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	return os.Chown(cmd.Dir, nobody, nobody)
}
