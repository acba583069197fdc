// kerf-probe is the container of `kubectl kerf doctor --probe`. It ends at once,
// with the device nodes of the GPUs that it sees as its termination message.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	devices, err := filepath.Glob("/dev/nvidia[0-9]*")
	if err == nil {
		err = os.WriteFile("/dev/termination-log", []byte(strings.Join(devices, " ")), 0o644)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "kerf-probe:", err)
		os.Exit(1)
	}
}
