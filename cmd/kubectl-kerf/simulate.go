package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/manifest"
	"github.com/kerf-gpu/kerf/internal/simulate"
)

func simulateCommand() *cli.Command {
	return &cli.Command{
		Name: "simulate", Usage: "say where pods would go, with no cluster", Action: runSimulate,
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "filename", Aliases: []string{"f"}, Required: true, Usage: "`FILE`s with a Fleet or a cluster dump, and pods; - is standard input"},
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Value: "table", Usage: "`FORMAT`: " + strings.Join(simulate.Formats, ", ")},
			&cli.StringFlag{Name: "default-policy", Value: string(v1alpha1.PolicyPack), Usage: "`POLICY` of claims that name none: Pack, Spread or Topology"},
		},
	}
}

func runSimulate(c *cli.Context) error {
	format, policy := c.String("output"), v1alpha1.Policy(c.String("default-policy"))
	switch {
	case c.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; name files with -f", c.Args().First())
	case !slices.Contains(simulate.Formats, format):
		return fmt.Errorf("-o: %q is not one of %v", format, simulate.Formats)
	case !slices.Contains(v1alpha1.Policies(), policy):
		return fmt.Errorf("--default-policy: %q is not one of %v", policy, v1alpha1.Policies())
	}
	objects, err := manifest.ReadFiles(c.StringSlice("filename")...)
	if err != nil {
		return err
	}
	report, err := simulate.Run(objects, policy)
	if err != nil {
		return err
	}
	for _, warning := range report.Warnings {
		fmt.Fprintln(os.Stderr, "warning:", warning)
	}
	return report.Print(os.Stdout, format)
}
