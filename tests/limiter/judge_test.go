package limiter_test

import (
	"testing"

	"github.com/prometheus/procfs"

	"github.com/kerf-gpu/kerf/tests/simgpu"
)

// judge runs a case again if it fails: the simulated GPU keeps real time, and
// idles while a tenant is off the CPU. An attempt from which the hypervisor took
// much CPU time is not held against the limiter, but one must pass.
func judge(t *testing.T, options simgpu.Options, check func(machine) (report string, passed bool)) {
	t.Helper()
	if testing.Short() {
		t.Skip("takes real time")
	}
	t.Parallel()
	const mostFailures, mostAttempts, bearableSteal = 3, 20, 0.05
	for attempts, failures := 0, 0; attempts < mostAttempts && failures < mostFailures; attempts++ {
		stolenBefore, allBefore := cpuSeconds(t)
		report, passed := check(machineWith(t, options))
		stolen, all := cpuSeconds(t)
		steal := (stolen - stolenBefore) / (all - allBefore)
		if t.Logf("%s (CPU steal %.1f%%)", report, 100*steal); passed {
			return
		}
		if steal <= bearableSteal {
			failures++
		}
	}
	t.FailNow()
}

func cpuSeconds(t *testing.T) (stolen, all float64) {
	t.Helper()
	proc, err := procfs.NewDefaultFS()
	must(t, err)
	stat, err := proc.Stat()
	must(t, err)
	cpu := stat.CPUTotal
	return cpu.Steal, cpu.User + cpu.Nice + cpu.System + cpu.Idle + cpu.Iowait + cpu.IRQ + cpu.SoftIRQ + cpu.Steal
}
