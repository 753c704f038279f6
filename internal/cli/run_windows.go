package cli

import (
	"os"
	"syscall"

	"golang.org/x/sys/windows"
)

var passedSignals = []os.Signal{os.Interrupt}

// sentByTerminal is always true: a console tells all its processes.
func sentByTerminal(os.Signal) bool { return true }

// detached lets a process outlive this program and its console.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS | windows.CREATE_NEW_PROCESS_GROUP}
}
