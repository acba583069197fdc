package limiter_test

import (
	"testing"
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

func TestADestroyedPoolIsRefunded(t *testing.T) {
	for name, commands := range map[string]string{
		"empty":                "keep-pool pool=500 free-async destroy-pool",
		"outlived":             "pool=500 destroy-pool free-async",
		"outlived, plain free": "pool=500 pool=3 destroy-pool free free",
		"many times":           "destroy-pool own-pool=0 pool=600 destroy-pool free-async own-pool=0 pool=600 destroy-pool free-async",
	} {
		onEachDriver(t, name, []string{"plain", "no process memory"}, func(m machine) {
			p, sibling := m.start("procaddress", oneGi), m.start("linked", oneGi)
			p.expect("own-pool=0 "+commands, ok)
			sibling.expect("fill", "got=1024 ")
		})
	}
}

func TestADestroyedPoolIsChargedWhileAnAllocationLives(t *testing.T) {
	onEachDriver(t, "", []string{"plain", "no process memory"}, func(m machine) {
		p := m.start("procaddress", oneGi)
		p.expect("own-pool=0 keep-pool pool=256 pool=256 pool=256 free-async destroy-pool memory", "nvml-used=512 ")
		p.expect("free-async sync memory", "nvml-used=512 ")
		p.expect("free-async sync memory", "nvml-used=0 ")
	})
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
