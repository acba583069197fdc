package limiter_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/tests/checkout"
	"github.com/kerf-gpu/kerf/tests/simgpu"
)

func TestFrequentCallsMakeNoSystemCall(t *testing.T) {
	for _, name := range []string{"plain", "host PIDs", "no process memory"} {
		runOn(t, name, drivers[name], func(m machine) {
			if m.build != "" {
				m.Skip("the sanitizers make system calls of their own")
			}
			must(m.T, checkout.Make("bin/simgpu/cuda-syscalls"))
			m.start("linked", oneGi).expect("alloc=10", ok)
			for i := range 10 {
				m.start("linked", oneGi, m.otherShare(i)).expect("alloc=10", ok)
			}
			command := exec.Command(m.built("simgpu/cuda-syscalls"))
			command.Env = append(m.environment(), oneGi)
			text, err := command.CombinedOutput()
			lines := strings.Split(strings.TrimSpace(string(text)), "\n")
			if err != nil || len(lines) != 9 {
				m.Fatalf("%v: %s", err, text)
			}
			for _, line := range lines {
				// cuMemGetInfo looks for processes that have ended once a second.
				if call, count, _ := strings.Cut(line, " "); count != "0" && (call != "cuMemGetInfo" || len(count) > 2) {
					m.Errorf("%s made %s system calls in 4,000 rounds", call, count)
				}
			}
		})
	}
}

func TestNCCLsKernelsAreKnownWhetherOrNotTheDriverNamesThem(t *testing.T) {
	t.Parallel()
	sources, err := filepath.Glob(checkout.Path("limiter/*.[cS]"))
	must(t, err)
	program := filepath.Join(t.TempDir(), "collectives")
	// The limiter must be a library, so main is in that too.
	output(t, "cc", append(sources, checkout.Path("tests/limiter/c/collectives.c"),
		"-D_GNU_SOURCE", "-fPIC", "-shared", "-Wl,-Bsymbolic", "-iquote", checkout.Path("limiter"), "-o", program+".so")...)
	output(t, "cc", program+".so", "-o", program, "-ldl")
	for _, named := range []bool{true, false} {
		m := machineWith(t, simgpu.Options{NoKernelNames: !named, Build: "."})
		command := exec.Command(program, fmt.Sprint(named))
		command.Env = append(m.environment(), "LD_PRELOAD=", oneGi)
		if text, err := command.CombinedOutput(); err != nil {
			t.Errorf("with names %t: %v: %s", named, err, text)
		}
	}
}
