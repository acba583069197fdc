package limiter_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

const oneGi = "CUDA_DEVICE_MEMORY_LIMIT=1g"

func TestEveryAllocatorIsHeldToTheLimit(t *testing.T) {
	for allocator, free := range map[string]string{
		"alloc": "free", "managed": "free", "pitch": "free", "async": "free-async", "async-ptsz": "free-async-ptsz",
		"pool": "free-async", "pool-ptsz": "free", "create": "release",
		"array": "free-array", "array3d": "free-array", "module": "unload",
	} {
		for _, lookup := range lookups {
			t.Run(allocator+"/"+lookup, func(t *testing.T) {
				p := newMachine(t).start(lookup, oneGi)
				p.expect(allocator+"=1026", outOfMemory)
				p.expect(allocator+"=1024 memory", " free=0 nvml-free=0 nvml-used=1024 ")
				p.expect("alloc=1", outOfMemory)
				p.expect(free+" fill", "got=1024 ")
			})
		}
	}
}

func TestCUDAAndNVMLReportTheLimitAsTheSize(t *testing.T) {
	for _, lookup := range lookups {
		t.Run(lookup, func(t *testing.T) {
			m := newMachine(t)
			m.start(lookup).expect("alloc=4000", ok)
			p := m.start(lookup, oneGi)
			p.expect("info", "size=1024 cuda=1024 nvml=1024 nvml1=1024 ")
			p.expect("alloc=100 memory", " free=924 nvml-free=924 nvml-used=100 ")
		})
	}
}

func TestWithNoLimitTheDriverAnswers(t *testing.T) {
	m := newMachine(t)
	p := m.start("procaddress")
	p.expect("info", "size=16384 cuda=16384 nvml=16384 nvml1=16896 ")
	p.expect("fill", "got=16384 "+outOfMemory)
	if _, err := os.Stat(m.statePath()); err == nil || p.kill() != "" {
		t.Errorf("the limiter left a state file or a message: %q", p.kill())
	}
}

func TestARefusalSaysTheLimitAndTheUse(t *testing.T) {
	m := newMachine(t)
	p := m.start("linked", oneGi)
	p.expect("alloc=1000 alloc=25", outOfMemory)
	want := fmt.Sprintf("kerf: out of GPU memory on %s: asked for 26214400 bytes with 1000Mi in use, and the limit is 1024Mi\n", m.GPUs[0].UUID)
	if got := p.kill(); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheDriversRefusalCostsNothing(t *testing.T) {
	m := newMachine(t)
	neighbour, p := m.start("linked"), m.start("linked", oneGi)
	neighbour.expect("alloc=16000", ok)
	p.expect("alloc=1000", outOfMemory)
	p.expect("memory", " free=384 nvml-free=384 nvml-used=0 ")
	neighbour.kill()
	p.expect("fill", "got=1024 ")
}

func TestProcessesShareOneLimit(t *testing.T) {
	m := newMachine(t)
	first, second := m.start("linked", oneGi), m.start("procaddress", oneGi)
	first.expect("alloc=600", ok)
	second.expect("alloc=600", outOfMemory)
	second.expect("fill", "got=424 ")
	first.expect("memory", " free=0 ")
	first.expect("free", ok)
	second.expect("alloc=600", ok)
}

func TestAKilledProcessFreesItsMemoryAtOnce(t *testing.T) {
	for name, commands := range map[string]string{"alone": "alloc=1024", "with a living child": "alloc=1024 fork"} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			victim, survivor := m.start("dlsym", oneGi), m.start("dlsym", oneGi)
			victim.expect(commands, ok)
			survivor.expect("alloc=1", outOfMemory)
			victim.kill()
			survivor.expect("alloc=1024", ok)
		})
	}
}

func TestAStoppedProcessKeepsItsMemoryAndBlocksNobody(t *testing.T) {
	m := newMachine(t)
	stopped, other := m.start("linked", oneGi), m.start("linked", oneGi)
	stopped.expect("alloc=24", ok)
	must(t, stopped.command.Process.Signal(syscall.SIGSTOP))
	other.expect("fill", "got=1000 ")
}

func TestRacingProcessesGetExactlyTheLimit(t *testing.T) {
	m := newMachine(t)
	var racers []*process
	for range 40 {
		racers = append(racers, m.start("linked", oneGi))
	}
	for _, p := range racers {
		p.send(strings.Repeat("alloc=1 ", 50))
	}
	granted := 0
	for _, p := range racers {
		for range 50 {
			if strings.HasSuffix(p.receive(), ok) {
				granted++
			}
		}
	}
	if granted != 1024 {
		t.Errorf("%dMi were granted, want 1024Mi", granted)
	}
}

func TestThreadsAreNeverRefusedWhatFits(t *testing.T) {
	p := newMachine(t).start("linked", "CUDA_DEVICE_MEMORY_LIMIT=8m")
	p.expect("churn=8 fill", "got=8 ")
}

func TestManyAllocationsAreAllRefunded(t *testing.T) {
	p := newMachine(t).start("linked", oneGi)
	p.expect(strings.Repeat("alloc=1 ", 1000)+strings.Repeat("free ", 1000)+"fill", "got=1024 ")
}

func TestTheEndOfAContextRefundsItsMemoryAlone(t *testing.T) {
	for name, commands := range map[string]string{
		"destroy":      "alloc=24 context alloc=500 destroy device=0",
		"reset":        "context alloc=24 device=0 alloc=500 reset device=0",
		"last release": "context alloc=24 device=0 alloc=500 release-primary release-primary device=0",
		"one release":  "device=0 alloc=24 release-primary",
	} {
		t.Run(name, func(t *testing.T) { newMachine(t).start("procaddress", oneGi).expect(commands+" fill", "got=1000 ") })
	}
}

func TestVirtualMemoryIsChargedUntilItsLastHolderGoes(t *testing.T) {
	p := newMachine(t).start("procaddress", oneGi)
	p.expect("create=512 map release memory", "nvml-used=512 ")
	p.expect("retain unmap memory", "nvml-used=512 ")
	p.expect("release memory", "nvml-used=0 ")
	p.expect("create-host=4096 map memory", "nvml-used=0 ")
	p.expect("release unmap fill", "got=1024 ")
}

func TestEachGPUHasItsOwnLimit(t *testing.T) {
	p := newMachine(t).start("linked", oneGi, "CUDA_DEVICE_MEMORY_LIMIT_1=2g")
	p.expect("fill", "got=1024 ")
	p.expect("device=1 fill", "got=2048 ")
}

func TestReorderedDevicesAreChargedByUUID(t *testing.T) {
	m := newMachine(t)
	m.start("linked", oneGi).expect("device=1 alloc=1000", ok)
	p := m.start("linked", oneGi, "CUDA_VISIBLE_DEVICES=1,0")
	p.expect("fill", "got=24 ")
	p.expect("device=1 fill", "got=1024 ")
}

func TestSpellingsOfALimit(t *testing.T) {
	for text, mi := range map[string]int{
		"8192m": 8192, "8g": 8192, "8Gi": 8192, "7.5G": 7680, "512MiB": 512, "2GB": 2048, "1073741824": 1024, "2097152k": 2048,
		"0": 16384, "1t": 16384,
	} {
		t.Run(text, func(t *testing.T) {
			newMachine(t).start("linked", "CUDA_DEVICE_MEMORY_LIMIT="+text).expect("info", fmt.Sprintf("size=%d ", mi))
		})
	}
}

func TestAnUnreadableLimitFailsCUDAWithTheReason(t *testing.T) {
	for variable, texts := range map[string][]string{
		"CUDA_DEVICE_MEMORY_LIMIT_1": {"", "lots", "-1g", "8 g", "8x", "1.5", "1.2.3g", "g", "99999999999999999999", "99999999999t"},
		"CUDA_DEVICE_SM_LIMIT":       {"101", "30%", "0.3", ""}, "GPU_CORE_UTILIZATION_POLICY": {"froce"}, "CUDA_TASK_PRIORITY": {"high", "10"},
	} {
		for _, text := range texts {
			t.Run(variable+"="+text, func(t *testing.T) {
				output, err := newMachine(t).command("procaddress", variable+"="+text).CombinedOutput()
				if want := fmt.Sprintf("%s=%q is not ", variable, text); err == nil || !strings.Contains(string(output), want) {
					t.Errorf("got %q (%v), want %q", output, err, want)
				}
			})
		}
	}
}

func TestAForeignStateFileIsRefusedAndLeftAlone(t *testing.T) {
	m := newMachine(t)
	foreign := strings.Repeat("something else ", 10000)
	must(t, os.WriteFile(m.statePath(), []byte(foreign), 0o644))
	output, err := m.command("linked", oneGi).CombinedOutput()
	if after, _ := os.ReadFile(m.statePath()); err == nil || string(after) != foreign || !strings.Contains(string(output), "not a state file") {
		t.Errorf("the file changed, or CUDA started, or the message is missing from %q", output)
	}
}
