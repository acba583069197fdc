// kubectl-kerf is the `kubectl kerf` plugin.
package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kerf-gpu/kerf/internal/version"
)

func main() {
	app := &cli.App{
		Name: "kubectl kerf", HelpName: "kubectl kerf", Usage: "work with GPUs that Kerf shares", Version: version.Version,
		DisableSliceFlagSeparator: true,
		Commands:                  []*cli.Command{simulateCommand(), convertCommand()},
	}
	if err := app.Run(repeatFileFlag(os.Args)); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// repeatFileFlag turns `-f a b` into `-f a -f b`, so that a glob works.
func repeatFileFlag(args []string) []string {
	var repeated []string
	for _, arg := range args {
		flagBefore := len(repeated) >= 2 && slices.Contains([]string{"-f", "--filename"}, repeated[len(repeated)-2])
		if flagBefore && (arg == "-" || !strings.HasPrefix(arg, "-")) {
			repeated = append(repeated, "-f")
		}
		repeated = append(repeated, arg)
	}
	return repeated
}
