package main

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kerf-gpu/kerf/tests/checkout"
)

type tenant struct {
	cores int
	// policy is GPU_CORE_UTILIZATION_POLICY, and work has cuda-burn's arguments.
	policy, work string
}

// accuracy is busy tenants on one GPU.
type accuracy struct {
	name    string
	tenants []tenant
}

const uneven = "kernel=20x127,6000"

var accuracies = []accuracy{
	{"cap, kernels of 20 µs with one of 6 ms", []tenant{{30, "force", uneven}}},
	{"  two caps", []tenant{{30, "force", uneven}, {50, "force", uneven}}},
	{"  Burst", []tenant{{30, "default", uneven}, {70, "default", uneven}}},
	{"Burst, a sync after each 0.1 ms", []tenant{{30, "default", "kernel=100 sync=1"}, {70, "default", "kernel=100 sync=1"}}},
}

func (a accuracy) cores() string {
	var cores []string
	for _, each := range a.tenants {
		cores = append(cores, fmt.Sprint(each.cores))
	}
	return strings.Join(cores, "/")
}

func (a accuracy) compare(root string, libraries []string) (cells []string) {
	for _, library := range libraries {
		percents, err := a.measure(root, library)
		if err != nil {
			percents = []string{"failed: " + err.Error()}
		}
		cells = append(cells, strings.Join(percents, "/"))
	}
	return cells
}

func (a accuracy) measure(root, library string) ([]string, error) {
	s, err := newShares(root, library)
	if err != nil {
		return nil, err
	}
	var group errgroup.Group
	percents := make([]string, len(a.tenants))
	for i, each := range a.tenants {
		group.Go(func() error {
			command := exec.Command(checkout.Path("bin/simgpu/cuda-burn"), strings.Fields(each.work+" wake=100 seconds=5")...)
			command.Env = s.environment(i, fmt.Sprint("CUDA_DEVICE_SM_LIMIT=", each.cores), "GPU_CORE_UTILIZATION_POLICY="+each.policy)
			output, err := command.Output()
			if err != nil {
				return err
			}
			percent, err := busyPercent(string(output))
			percents[i] = fmt.Sprintf("%.1f", percent)
			return err
		})
	}
	return percents, group.Wait()
}

// busyPercent reads the simulator's true busy time over the whole run.
func busyPercent(output string) (float64, error) {
	type reading struct{ at, busy float64 }
	var readings []reading
	for line := range strings.Lines(output) {
		var r reading
		if _, err := fmt.Sscanf(line, "%d at %f %f", new(int), &r.at, &r.busy); err == nil {
			readings = append(readings, r)
		}
	}
	if len(readings) < 2 {
		return 0, errors.New("cuda-burn printed no busy time")
	}
	first, last := readings[0], readings[len(readings)-1]
	return 100 * (last.busy - first.busy) / (last.at - first.at), nil
}
