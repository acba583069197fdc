// Package limiter_test runs real processes under libkerf.so, on the simulated driver.
package limiter_test

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/tests/checkout"
	"github.com/kerf-gpu/kerf/tests/simgpu"
)

const (
	ok          = "CUDA_SUCCESS"
	outOfMemory = "CUDA_ERROR_OUT_OF_MEMORY"
)

var lookups = []string{"linked", "dlsym", "procaddress"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// machine has two GPUs of 16Gi.
type machine struct {
	*testing.T
	gpu.Machine
	root, build string
}

func newMachine(t *testing.T) machine {
	t.Helper()
	t.Parallel()
	return machineWith(t, simgpu.Options{})
}

func machineWith(t *testing.T, options simgpu.Options) machine {
	t.Helper()
	nodes, err := fleet.Expand(&v1alpha1.Fleet{Nodes: []v1alpha1.FleetNode{
		{Name: "n", GPUs: v1alpha1.FleetGPUs{Product: "Tesla T4", Count: 2, Memory: resource.MustParse("16Gi")}},
	}})
	must(t, err)
	options.Build = cmp.Or(options.Build, os.Getenv("KERF_TEST_BUILD"))
	m := machine{t, nodes[0].Machine, t.TempDir(), options.Build}
	must(t, checkout.Make("bin/libkerf.so"))
	must(t, simgpu.Create(m.root, m.Machine, options))
	return m
}

func (m machine) statePath() string { return filepath.Join(m.root, "state") }

// built returns a file of bin/, or of the sanitized build that KERF_TEST_BUILD names.
func (m machine) built(name string) string {
	return checkout.Path("bin", m.build, name)
}

func (m machine) environment() []string {
	return []string{
		"LD_LIBRARY_PATH=" + simgpu.LibraryFolder(m.root), "LD_PRELOAD=" + m.built("libkerf.so"),
		"CUDA_DEVICE_MEMORY_SHARED_CACHE=" + m.statePath(),
		"ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0", "TSAN_OPTIONS=halt_on_error=1:die_after_fork=0",
	}
}

func (m machine) command(lookup string, variables ...string) *exec.Cmd {
	command := exec.Command(m.built("simgpu/cuda-workload"), "--"+lookup, "-")
	if lookup == "linked" {
		command = exec.Command(m.built("simgpu/cuda-workload-linked"), "-")
	}
	command.Env = append(m.environment(), variables...)
	return command
}

type process struct {
	*testing.T
	command *exec.Cmd
	input   io.WriteCloser
	output  *bufio.Reader
	stderr  bytes.Buffer
}

func (m machine) start(lookup string, variables ...string) *process {
	m.Helper()
	p := &process{T: m.T, command: m.command(lookup, variables...)}
	p.command.Stderr = &p.stderr
	output, err := p.command.StdoutPipe()
	must(m.T, err)
	p.output = bufio.NewReader(output)
	p.input, err = p.command.StdinPipe()
	must(m.T, err)
	must(m.T, p.command.Start())
	m.Cleanup(func() { p.kill() })
	return p
}

// kill returns what the process wrote to stderr.
func (p *process) kill() string {
	_ = p.command.Process.Kill()
	_ = p.command.Wait()
	return p.stderr.String()
}

func (p *process) send(command string) { fmt.Fprintln(p.input, command) }

func (p *process) receive() string {
	p.Helper()
	line, err := p.output.ReadString('\n')
	if err != nil {
		p.Fatalf("the workload ended: %s%s", line, p.kill())
	}
	return strings.TrimSpace(line)
}

// expect runs commands. All must succeed but the last, whose answer must have want.
func (p *process) expect(commands, want string) {
	p.Helper()
	all := strings.Fields(commands)
	for i, command := range all {
		p.send(command)
		wanted := ok
		if i == len(all)-1 {
			wanted = want
		}
		if answer := p.receive(); !strings.Contains(answer+" ", wanted) {
			p.Fatalf("in %q: got %q, want %q", commands, answer, wanted)
		}
	}
}
