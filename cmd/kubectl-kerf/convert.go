package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/convert"
	"github.com/kerf-gpu/kerf/internal/manifest"
	"github.com/kerf-gpu/kerf/internal/translate"
)

func convertCommand() *cli.Command {
	return &cli.Command{
		Name: "convert", Usage: "print manifests with claims in place of other tools' GPU requests", Action: runConvert,
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "filename", Aliases: []string{"f"}, Required: true, Usage: "`FILE`s with pods or workloads; - is standard input"},
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Value: "yaml", Usage: "`FORMAT`: " + strings.Join(convert.Formats, ", ")},
			&cli.StringSliceFlag{Name: "replaced-scheduler", Value: cli.NewStringSlice(v1alpha1.ReplacedSchedulers()...), Usage: "`NAME` of a scheduler to take out of the pods"},
		},
	}
}

func runConvert(c *cli.Context) error {
	format := c.String("output")
	switch {
	case c.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; name files with -f", c.Args().First())
	case !slices.Contains(convert.Formats, format):
		return fmt.Errorf("-o: %q is not one of %v", format, convert.Formats)
	}
	objects, err := manifest.ReadFiles(c.StringSlice("filename")...)
	if err != nil {
		return err
	}
	// The cluster decides on disableLimiter when the result is applied.
	result, err := convert.Run(objects, translate.Options{ReplacedSchedulers: c.StringSlice("replaced-scheduler"), MayDisableLimiter: true})
	if err != nil {
		return err
	}
	for _, warning := range result.Warnings {
		fmt.Fprintln(os.Stderr, "warning:", warning)
	}
	return result.Print(os.Stdout, format)
}
