// demo boots a local cluster and installs Kerf.
//
//	demo run [-steps N]                                 runs the labs, and removes the cluster
//	demo keep [-steps N]                                runs the labs, and leaves it running
//	demo cluster -fleet FILE [-kubelet 0] [-values a=b] leaves it running, with no labs
//	demo stop                                           removes the one that was left
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/tests/cluster"
)

func main() {
	klog.SetLogger(logr.Discard())
	code, err := run(os.Args[1:])
	os.Exit(max(code, exitCode(err)))
}

func run(args []string) (code int, err error) {
	usage := errors.New("usage: demo run|keep|cluster|stop")
	if len(args) == 0 {
		return 0, usage
	}
	switch args[0] {
	case "run", "keep":
		steps, err := chooseSteps(args[1:])
		if err != nil {
			return 0, err
		}
		if args[0] == "keep" {
			return keep(nil, func() (*cluster.Cluster, error) { return runLabsAndInvite(steps) })
		}
		return cluster.Isolate(func() int {
			_, err := runLabs(steps)
			if err == nil {
				fmt.Println("`make demo KEEP=1` leaves the cluster running.")
			}
			return exitCode(err)
		}), nil
	case "cluster":
		spec, err := parseClusterSpec(args[1:])
		if err != nil {
			return 0, err
		}
		if !spec.kubelet {
			cluster.LeaveOutKubelet()
		}
		return keep(spec.checkValues, spec.start)
	case "stop":
		return 0, stopKeeper()
	}
	return 0, usage
}

func exitCode(err error) int {
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "error:", err)
	return 1
}
