// demo boots a local cluster, installs Kerf and runs the lab.
//
//	demo run    and then remove the cluster
//	demo keep   and leave it running
//	demo stop   remove the one that was kept
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/tests/checkout"
	"github.com/kerf-gpu/kerf/tests/cluster"
	"github.com/kerf-gpu/kerf/tests/lab"
)

func main() {
	klog.SetLogger(logr.Discard())
	switch strings.Join(os.Args[1:], " ") {
	case "run":
		os.Exit(cluster.Isolate(func() int { return exitCode(runLab(false)) }))
	case "keep":
		os.Exit(exitCode(startKeeper()))
	case keeperCommand:
		os.Exit(runKeeper(func() int { return exitCode(runLab(true)) }))
	case "stop":
		os.Exit(exitCode(stopKeeper()))
	default:
		os.Exit(exitCode(errors.New("usage: demo run|keep|stop")))
	}
}

func exitCode(err error) int {
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "demo:", err)
	return 1
}

func say(format string, args ...any) {
	fmt.Println("   " + strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "\n   "))
}

func runLab(keep bool) error {
	fmt.Println("Starting Kubernetes with one node of simulated GPUs")
	if !cluster.HasKubelet() {
		say(lab.LeftOut)
	}
	c, err := lab.Start()
	if err != nil {
		return err
	}
	fmt.Println("Installing the chart with Helm")
	if err := c.InstallKerf(); err != nil {
		return err
	}
	pods, err := c.Kubectl("get", "pods", "--namespace="+cluster.KerfNamespace)
	if err != nil {
		return err
	}
	say("%s", pods)
	steps := slices.Concat(lab.Steps, lab.Migrations)
	for i, step := range steps {
		fmt.Printf("\n%d. %s\n", i+1, step.Title)
		if err := step.Run(lab.Namespace{Cluster: c, Name: metav1.NamespaceDefault}, say); err != nil {
			return fmt.Errorf("step %d failed: %w\n\n%s", i+1, err, c.Diagnose())
		}
	}
	fmt.Printf("\nAll %d steps passed.", len(steps))
	if !keep {
		fmt.Println(" `make demo KEEP=1` leaves the cluster running.")
		return nil
	}
	fmt.Println(" The cluster is running:")
	say("export KUBECONFIG=%s PATH=%s:%s:$PATH\nkubectl apply -f demo/3-four-shares.yaml\nkubectl kerf top\nmake demo-stop",
		c.HostKubeconfig(), c.Tool(""), checkout.Path("bin"))
	fmt.Println(keptMarker)
	<-c.Context().Done()
	return context.Cause(c.Context())
}
