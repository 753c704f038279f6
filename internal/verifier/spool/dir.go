package spool

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Dirs lists the places for a credential's spool, best first: beside the file,
// and in the user's state folder. Each key has a folder of its own, so nobody
// ships in another's name.
func Dirs(credential, keyID string) []string {
	if absolute, err := filepath.Abs(credential); err == nil {
		credential = absolute // the process may change its working folder
	}
	dirs := []string{filepath.Join(strings.TrimSuffix(credential, ".json")+".spool", keyID)}
	if state := stateDir(); filepath.IsAbs(state) {
		dirs = append(dirs, filepath.Join(state, "mandat", "spool", keyID))
	}
	return dirs
}

// stateDir returns a relative path if there is no such folder.
func stateDir() string {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return dir
	}
	home, _ := os.UserHomeDir()
	switch runtime.GOOS {
	case "windows":
		return os.Getenv("LocalAppData")
	case "darwin":
		return filepath.Join(home, "Library", "Application Support")
	}
	return filepath.Join(home, ".local", "state")
}
