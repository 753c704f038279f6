package spool

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

// lock takes a file for this handle alone, or returns errLocked.
func lock(f *os.File) error {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err := windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, 1, 0, new(windows.Overlapped))
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return errLocked
	}
	return err
}

// release unlocks first, since Windows may take its time after a close.
func release(f *os.File) {
	_ = windows.UnlockFileEx(windows.Handle(f.Fd()), 0, 1, 0, new(windows.Overlapped)) // closing unlocks too
	_ = f.Close()                                                                      // every write has been answered already
}

// syncDir does nothing: Windows cannot flush a folder.
func syncDir(string) error { return nil }
