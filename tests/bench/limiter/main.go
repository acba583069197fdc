// limiter measures what preloaded libraries add to the simulated driver's calls.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/tests/checkout"
	"github.com/kerf-gpu/kerf/tests/simgpu"
)

const rounds = 7

type benchmark struct {
	name, target string
	variables    []string
	measure      func(environment []string) (nanoseconds float64, err error)
}

var benchmarks = []benchmark{
	{"launch, no cap", "15", nil, inProcess("launch")},
	{"launch, 30% cap", "150", []string{"CUDA_DEVICE_SM_LIMIT=30", "GPU_CORE_UTILIZATION_POLICY=force"}, inProcess("launch")},
	{"allocate and free, 100,000 live", "1000", nil, inProcess("allocate")},
	{"start of a process with no CUDA", "1000000", nil, startProcess},
}

func inProcess(what string) func([]string) (float64, error) {
	return func(environment []string) (float64, error) {
		command := exec.Command(checkout.Path("bin/simgpu/cuda-bench"), what)
		command.Env = environment
		output, err := command.Output()
		if err != nil {
			return 0, err
		}
		return strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
	}
}

func startProcess(environment []string) (float64, error) {
	const starts = 100
	begin := time.Now()
	for range starts {
		command := exec.Command("true")
		if command.Env = environment; command.Run() != nil {
			return 0, fmt.Errorf("`true` fails: %s", command.ProcessState)
		}
	}
	return float64(time.Since(begin).Nanoseconds()) / starts, nil
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(libraries []string) error {
	nodes, err := fleet.ReadFile(checkout.Path("demo/fleet.yaml"))
	if err != nil {
		return err
	}
	root, err := os.MkdirTemp("", "kerf-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(root) }()
	if err := simgpu.Create(root, nodes[0].Machine, simgpu.Options{}); err != nil {
		return err
	}
	for _, library := range libraries {
		if _, err := os.Stat(library); err != nil {
			return err
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "NANOSECONDS, SIMULATED DRIVER\tMOST TO ADD\tBARE\t%s\n", strings.Join(libraries, "\t"))
	for _, b := range benchmarks {
		fmt.Fprintf(table, "%s\t%s\t%s\n", b.name, b.target, strings.Join(b.compare(root, libraries), "\t"))
	}
	return table.Flush()
}

// compare takes turns among the libraries, so that all meet the same noise.
func (b benchmark) compare(root string, libraries []string) []string {
	preloads := append([]string{""}, libraries...)
	samples, failures := make([][]float64, len(preloads)), make([]error, len(preloads))
	for range rounds {
		for i, library := range preloads {
			sample, err := b.measure(append([]string{
				"LD_LIBRARY_PATH=" + simgpu.LibraryFolder(root), "LD_PRELOAD=" + library, "CUDA_DEVICE_MEMORY_LIMIT=8g",
				"CUDA_DEVICE_MEMORY_SHARED_CACHE=" + filepath.Join(root, fmt.Sprint("state-", i)),
			}, b.variables...))
			if samples[i] = append(samples[i], sample); err != nil {
				failures[i] = err
			}
		}
	}
	median := func(i int) float64 { return slices.Sorted(slices.Values(samples[i]))[rounds/2] }
	cells := make([]string, len(preloads))
	for i := range cells {
		switch {
		case failures[i] != nil:
			cells[i] = "failed: " + failures[i].Error()
		case i == 0:
			cells[i] = fmt.Sprintf("%.1f", median(0))
		default:
			cells[i] = fmt.Sprintf("%+.1f (x%.2f)", median(i)-median(0), median(i)/median(0))
		}
	}
	return cells
}
