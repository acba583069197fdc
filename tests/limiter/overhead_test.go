package limiter_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kerf-gpu/kerf/tests/simgpu"
)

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
	onEachDriverWithContexts(t, 300, []string{"plain", "host PIDs", "no process memory"}, func(m machine) {
		var tenants []*process
		for i := range 8 {
			tenants = append(tenants, m.start("linked", oneGi, m.otherShare(i)))
		}
		for _, p := range tenants {
			p.expect("memory", "nvml-used=300 ")
		}
	})
}

func TestANeighboursAllocationsAreNeverTakenForAContext(t *testing.T) {
	m := withContexts(t, 300)
	neighbour := m.start("linked", "CUDA_DEVICE_MEMORY_LIMIT=12g")
	neighbour.expect("info", ok)
	go func() { _, _ = io.Copy(io.Discard, neighbour.output) }()
	for i := range 30 {
		go neighbour.send(strings.Repeat("alloc=8000 free ", 300))
		p := m.start("linked", oneGi, m.otherShare(i))
		p.expect("memory", "nvml-used=300 ")
		p.kill()
	}
}

func TestThreeHundredProcessesStartAtOnce(t *testing.T) {
	m := withContexts(t, 1)
	var all []*process
	for range 300 {
		all = append(all, m.start("linked", oneGi))
	}
	for _, p := range all {
		p.send("alloc=2")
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

// during runs a command, and something else while the driver is in the middle of it.
func (p *process) during(command string, meanwhile func()) {
	p.Helper()
	p.expect("pause "+command, "paused")
	meanwhile()
	p.expect("resume", ok)
}

// Each prepares a neighbour on GPU 1, and then moves its memory unannounced.
var disturbances = map[string]struct {
	inShare      bool
	before, move string
}{
	"managed pages arrive":     {true, "managed=9400", "touch"},
	"a few managed pages":      {true, "managed=20", "touch"},
	"Vulkan allocates":         {true, "sync", "unseen=100"},
	"a neighbour allocates":    {true, "sync", "alloc=100"},
	"an outsider allocates":    {false, "sync", "alloc=20"},
	"an outsider frees a lot":  {false, "alloc=4000", "free"},
	"an outsider frees little": {false, "alloc=20", "free"},
}

func (m machine) neighbourOn1(inShare bool, commands string) *process {
	var variables []string
	if inShare {
		variables = []string{"CUDA_DEVICE_MEMORY_LIMIT=12g", m.otherShare(0)}
	}
	neighbour := m.start("linked", variables...)
	neighbour.expect("device=1 "+commands, ok)
	return neighbour
}

func TestANeighboursMemoryIsNeverTakenForAContextOrForCode(t *testing.T) {
	for name, disturbance := range disturbances {
		t.Run(name, func(t *testing.T) {
			onEachDriverWithContexts(t, 300, []string{"plain", "host PIDs"}, func(m machine) {
				p := m.start("procaddress", oneGi)
				p.expect("library=30", ok)
				for _, step := range [][2]string{{"device=1", "300"}, {"module=50", "350"}, {"kernel", "380"}} {
					neighbour := m.neighbourOn1(disturbance.inShare, disturbance.before)
					p.during(step[0], func() { neighbour.expect(disturbance.move, ok) })
					p.expect("memory", "nvml-used="+step[1]+" ")
					neighbour.kill()
				}
				m.start("linked", oneGi).expect("device=1 memory", "nvml-used=680 ")
			})
		})
	}
}

func TestWithNoFigureFromNVMLADoubtfulFallIsNotKept(t *testing.T) {
	for _, name := range []string{"managed pages arrive", "a neighbour allocates", "an outsider frees a lot"} {
		t.Run(name, func(t *testing.T) {
			onEachDriverWithContexts(t, 300, []string{"no process memory"}, func(m machine) {
				disturbance := disturbances[name]
				p, neighbour := m.start("procaddress", oneGi), m.neighbourOn1(disturbance.inShare, disturbance.before)
				p.expect("sync", ok)
				p.during("device=1", func() { neighbour.expect(disturbance.move, ok) })
				p.expect("memory", "nvml-used=300 ")
				neighbour.kill()
				neighbour = m.neighbourOn1(disturbance.inShare, disturbance.before)
				p.during("module=0", func() { neighbour.expect(disturbance.move, ok) })
				p.expect("module=50 library=30 kernel memory", "nvml-used=380 ")
				p.expect("unload unload-library memory", "nvml-used=300 ")
			})
		})
	}
}

// The offsets of the first GPU's context_size and listed_context_size.
const storedContextSize, listedContextSize = 64 + 24, 64 + 56

func (m machine) stateWord(offset int) uint64 {
	return binary.LittleEndian.Uint64([]byte(read(m.T, m.statePath()))[offset:])
}

func (m machine) setStateWord(offset int64, value uint64) {
	file, err := os.OpenFile(m.statePath(), os.O_WRONLY, 0)
	must(m.T, err)
	defer file.Close()
	_, err = file.WriteAt(binary.LittleEndian.AppendUint64(nil, value), offset)
	must(m.T, err)
}

func TestAShareWithABadStoredContextSizeRecovers(t *testing.T) {
	for _, mi := range []uint64{9728, 700, 2} {
		t.Run(fmt.Sprint(mi), func(t *testing.T) {
			onEachDriverWithContexts(t, 300, []string{"plain", "host PIDs", "no process memory"}, func(m machine) {
				const limit = "CUDA_DEVICE_MEMORY_LIMIT=640m"
				first := m.start("linked", limit)
				first.expect("sync", ok)
				first.kill()
				m.setStateWord(storedContextSize, mi<<20+1)
				if m.stateWord(listedContextSize) != 0 {
					m.setStateWord(listedContextSize, mi<<20)
				}
				m.start("linked", limit).expect("memory", "nvml-used=300 ")
				m.start("linked", limit).expect("fill", "got=40 ")
				if stored := m.stateWord(storedContextSize); stored > 768<<20 {
					m.Errorf("%d is still stored", stored)
				}
			})
		})
	}
}

func TestOwnMemoryThatArrivesWithNoCallIsCharged(t *testing.T) {
	onEachDriver(t, "", []string{"plain", "host PIDs"}, func(m machine) {
		p := m.start("procaddress", oneGi)
		p.expect("unseen=200 fill", "got=824 ")
		p.expect("unseen=100 fill", "got=100 ")
		p.expect("unseen=0 memory", "nvml-used=924 ")
	})
}

func TestStacksAreCharged(t *testing.T) {
	onEachDriver(t, "", []string{"plain", "no process memory"}, func(m machine) {
		p, sibling := m.start("procaddress", oneGi), m.start("linked", oneGi)
		sibling.expect("sync", ok)
		p.expect("stack=8192", ok)
		sibling.expect("memory", fmt.Sprintf("nvml-used=%d ", 8*m.GPUs[0].Multiprocessors))
	})
}

func TestCodeIsChargedBesideManagedMemory(t *testing.T) {
	onEachDriverWithContexts(t, 100, []string{"plain", "unlisted managed"}, func(m machine) {
		p := m.start("procaddress", oneGi)
		p.expect("managed=300 touched=300 module=50 library=20 kernel context memory", "nvml-used=870 ")
		p.expect("unload-library unload memory", "nvml-used=800 ")
	})
}

// The sibling sees only what the lookups themselves have charged.
func TestAKernelIsChargedInEachContextAndAgainAfterAnUnload(t *testing.T) {
	onEachDriver(t, "", []string{"plain", "no process memory"}, func(m machine) {
		p, sibling := m.start("procaddress", oneGi), m.start("linked", oneGi)
		sibling.expect("sync", ok)
		for _, step := range [][2]string{
			{"library=10 kernel kernel kernel=1", "20"}, {"context kernel", "30"}, {"unload-library", "0"},
			{"library=20 kernel", "20"}, {"destroy device=0 kernel", "20"}, {"reset device=0 kernel kernel=1", "40"},
			{"lazy-module=5 function function unload lazy-module=7 function", "47"},
		} {
			p.expect(step[0], ok)
			sibling.expect("memory", "nvml-used="+step[1]+" ")
		}
	})
}

func TestNoLookupWaitsForANeighbourThatIsStuckInTheDriver(t *testing.T) {
	for _, stuck := range []string{"module=10", "context"} {
		onEachDriver(t, stuck, []string{"plain", "no process memory"}, func(m machine) {
			p, neighbour := m.start("procaddress", oneGi), m.start("linked", oneGi, m.otherShare(0))
			p.expect("library=0 lazy-module=0", ok)
			neighbour.expect("pause "+stuck, "paused")
			must(m.T, neighbour.command.Process.Signal(syscall.SIGSTOP))
			// A neighbour's notice holds for 5 s, so to wait for it is to take as long.
			start := time.Now()
			for i := range 50 {
				p.expect(fmt.Sprintf("kernel=%d function=%[1]d", i), ok)
			}
			if waited := time.Since(start); waited > 4*time.Second {
				m.Error("the lookups took", waited)
			}
		})
	}
}
