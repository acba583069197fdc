package limiter_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/tests/simgpu"
)

func TestAPoolIsChargedWhatItReserves(t *testing.T) {
	m := newMachine(t)
	p, sibling := m.start("procaddress", oneGi), m.start("linked", oneGi)
	p.expect("async=1 memory", "nvml-used=32 ")
	p.expect("async=31 async=480 free-async memory", "nvml-used=512 ")
	p.expect("sync", ok)
	sibling.expect("memory", "nvml-used=32 ")
	p.expect("keep-pool async=992 free-async sync async=900 free-async", ok)
	sibling.expect("alloc=1", outOfMemory)
	p.expect("fill", "got=992 ")
}

func TestAPoolThatWouldGrowPastTheLimitIsRefused(t *testing.T) {
	p := newMachine(t).start("linked", oneGi)
	p.expect("alloc=1000 async=1", outOfMemory)
	p.expect("fill", "got=24 ")
}

func TestAPoolIsChargedToItsOwnGPU(t *testing.T) {
	p := newMachine(t).start("dlsym", oneGi)
	p.expect("own-pool=1 pool=512 memory", "nvml-used=0 ")
	p.expect("device=1 memory", "nvml-used=512 ")
	p.expect("free-async destroy-pool host-pool pool=4096 fill", "got=1024 ")
}

func TestGraphMemoryIsChargedBeforeTheGraphRuns(t *testing.T) {
	for _, graph := range []string{"graph", "captured"} {
		t.Run(graph, func(t *testing.T) {
			p := newMachine(t).start("procaddress", oneGi)
			p.expect(graph+"=1026", outOfMemory)
			p.expect(graph+"=512 "+graph+"=256 memory", "nvml-used=512 ")
			p.expect("trim-graphs memory", "nvml-used=0 ")
			p.expect(graph+"=512 fill", "got=1024 ")
		})
	}
}

func TestAMipmappedArrayIsChargedAllItsLevels(t *testing.T) {
	p := newMachine(t).start("procaddress", oneGi)
	p.expect("mipmap=1000", outOfMemory)
	p.expect("mipmap=800 memory", "nvml-used=900 ")
	p.expect("free-mipmap fill", "got=1024 ")
}

func TestLazilyLoadedCodeIsChargedAndNeverShowsAsHugeFreeMemory(t *testing.T) {
	p := newMachine(t).start("procaddress", oneGi)
	p.expect("lazy-module=600 function memory", "nvml-used=600 ")
	p.expect("function memory", "nvml-used=600 ")
	p.expect("function=1 memory", " free=0 nvml-free=0 nvml-used=1024 ")
	p.expect("alloc=1", outOfMemory)
	p.expect("unload fill", "got=1024 ")
}

func TestALoadInsideALoadIsChargedOnce(t *testing.T) {
	newMachine(t).start("procaddress", oneGi).expect("profiled-module=100 memory", "nvml-used=110 ")
}

func withContexts(t *testing.T, mi int64) machine {
	t.Helper()
	t.Parallel()
	return machineWith(t, simgpu.Options{ContextMi: mi})
}

func TestContextsAreCharged(t *testing.T) {
	m := withContexts(t, 300)
	m.start("linked").expect("alloc=5000", ok)
	first := m.start("procaddress", oneGi)
	first.expect("memory", "nvml-used=300 ")
	first.expect("context context memory", "nvml-used=900 ")
	if output, err := m.command("linked", oneGi).CombinedOutput(); err == nil || !strings.Contains(string(output), outOfMemory) {
		t.Errorf("a fourth context was made: %s", output)
	}
	first.expect("destroy device=0 reset device=0 fill", "got=424 ")
}

func TestAFirstContextThatDoesNotFitIsRefused(t *testing.T) {
	output, err := withContexts(t, 300).command("linked", "CUDA_DEVICE_MEMORY_LIMIT=10m").CombinedOutput()
	if err == nil || !strings.Contains(string(output), "asked for 314572800 bytes with 0Mi in use, and the limit is 10Mi") {
		t.Errorf("got %s", output)
	}
}

func TestSharesThatStartTogetherPayOnlyForTheirOwnContexts(t *testing.T) {
	m := withContexts(t, 300)
	var tenants []*process
	for i := range 8 {
		tenants = append(tenants, m.start("linked", oneGi, fmt.Sprintf("CUDA_DEVICE_MEMORY_SHARED_CACHE=%s-%d", m.statePath(), i)))
	}
	for _, p := range tenants {
		p.expect("memory", "nvml-used=300 ")
	}
}

func TestANeighboursAllocationsAreNeverTakenForAContext(t *testing.T) {
	m := withContexts(t, 300)
	neighbour := m.start("linked", "CUDA_DEVICE_MEMORY_LIMIT=12g")
	neighbour.expect("info", ok)
	go func() { _, _ = io.Copy(io.Discard, neighbour.output) }()
	for i := range 30 {
		go neighbour.send(strings.Repeat("alloc=8000 free ", 300))
		p := m.start("linked", oneGi, fmt.Sprintf("CUDA_DEVICE_MEMORY_SHARED_CACHE=%s-%d", m.statePath(), i))
		// A disturbed measurement is charged 768Mi at most.
		p.expect("alloc=256", ok)
		p.kill()
	}
}

func TestThreeHundredProcessesStartAtOnce(t *testing.T) {
	m := withContexts(t, 2)
	var all []*process
	for range 300 {
		all = append(all, m.start("linked", oneGi))
	}
	for _, p := range all {
		p.send("alloc=1")
	}
	for _, p := range all {
		if answer := p.receive(); !strings.HasSuffix(answer, ok) {
			t.Fatal(answer)
		}
	}
	all[0].expect("fill", "got=124 ")
}

// The simulator aborts when an event is used after its context.
func TestTimedLaunchesSurviveTheEndOfTheirContext(t *testing.T) {
	p := newMachine(t).start("procaddress", "CUDA_DEVICE_SM_LIMIT=50", "GPU_CORE_UTILIZATION_POLICY=force")
	p.expect(strings.Repeat("context launch=2000 launch=2000 destroy device=0 launch=2000 launch=10 reset device=0 ", 10)+"sync", ok)
}
