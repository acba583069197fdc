// Package e2e_test runs Kerf on a real Kubernetes. The tests share one cluster,
// take turns, and leave it as they found it.
package e2e_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/tests/cluster"
	"github.com/kerf-gpu/kerf/tests/lab"
)

var kube *cluster.Cluster

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	os.Exit(cluster.Isolate(func() int {
		var err error
		if kube, err = lab.Start(); err == nil {
			err = kube.InstallKerf()
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		if !cluster.HasKubelet() {
			defer fmt.Println(lab.LeftOut)
		}
		return m.Run()
	}))
}

func TestLab(t *testing.T) {
	for i, step := range lab.Steps {
		t.Run(fmt.Sprint(i+1, " ", strings.ReplaceAll(step.Title, ",", "")), func(t *testing.T) {
			s := newScene(t)
			s.must(step.Run(s.Namespace, t.Logf))
		})
	}
}
