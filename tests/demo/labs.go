package main

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/tests/cluster"
	"github.com/kerf-gpu/kerf/tests/lab"
)

func chooseSteps(args []string) ([]lab.Step, error) {
	flags := flag.NewFlagSet("demo", flag.ContinueOnError)
	first := flags.String("steps", "", "run only the first `N` labs")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	steps := slices.Concat(lab.Steps, lab.Migrations)
	if *first == "" {
		return steps, nil
	}
	count, err := strconv.Atoi(*first)
	if err != nil || count < 1 || count > len(steps) {
		return nil, fmt.Errorf("STEPS=%s: write a number from 1 to %d", *first, len(steps))
	}
	return steps[:count], nil
}

func say(format string, args ...any) {
	fmt.Println("   " + strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "\n   "))
}

func runLabs(steps []lab.Step) (*cluster.Cluster, error) {
	fmt.Println("\nStarting Kubernetes with one node of simulated GPUs, and installing Kerf's chart")
	c, err := lab.Start()
	if err != nil {
		return nil, err
	}
	if !cluster.HasKubelet() {
		say(lab.LeftOut)
	} else if !c.EnforcesSeccomp() {
		say("runc was built without libseccomp, so containers run without seccomp profiles")
	}
	if err := c.InstallKerf(); err != nil {
		return nil, err
	}
	for i, step := range steps {
		fmt.Printf("\n%d. %s\n", i+1, step.Title)
		if err := step.Run(lab.Namespace{Cluster: c, Name: metav1.NamespaceDefault}, say); err != nil {
			return nil, fmt.Errorf("step %d failed: %w\n\n%s", i+1, err, c.Diagnose())
		}
	}
	fmt.Printf("\nAll %d steps passed.\n", len(steps))
	return c, nil
}

func runLabsAndInvite(steps []lab.Step) (*cluster.Cluster, error) {
	c, err := runLabs(steps)
	if err == nil {
		fmt.Println("The cluster is running:")
		say("%s\nkubectl apply -f demo/3-four-shares.yaml\nkubectl kerf top\nmake demo-stop", exportLine(c.HostKubeconfig(), c.Tool("")))
	}
	return c, err
}
