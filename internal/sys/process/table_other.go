//go:build unix && !linux

package process

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

func executable() (string, error) { return os.Executable() }

func adoptOrphans(*syscall.SysProcAttr) {}

// parents maps each process to its parent.
func parents() map[int]int {
	table := map[int]int{}
	ps := exec.Command("/bin/ps", "-A", "-o", "pid=", "-o", "ppid=")
	out, _ := ps.Output() // without it, the group is still ended
	for line := range strings.Lines(string(out)) {
		var pid, parent int
		if _, err := fmt.Sscan(line, &pid, &parent); err == nil && pid != ps.Process.Pid {
			table[pid] = parent
		}
	}
	return table
}
