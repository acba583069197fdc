package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// PIDs returns the cluster's processes of one program, in containers or not.
// /proc shows only this cluster's.
func (c *Cluster) PIDs(program string) []int {
	var pids []int
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, notPID := strconv.Atoi(entry.Name())
		commandLine, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "cmdline"))
		if name, _, _ := strings.Cut(string(commandLine), "\x00"); notPID == nil && filepath.Base(name) == program {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Signal sends a signal to the cluster's processes of one program.
func (c *Cluster) Signal(program string, signal syscall.Signal) (err error) {
	pids := c.PIDs(program)
	if len(pids) == 0 {
		return fmt.Errorf("%s is not running", program)
	}
	for _, pid := range pids {
		err = errors.Join(err, syscall.Kill(pid, signal))
	}
	return err
}
