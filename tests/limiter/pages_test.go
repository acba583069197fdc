package limiter_test

import (
	"fmt"
	"strings"
	"testing"
)

const (
	pagesLimitMi = 256
	pagesLimit   = "CUDA_DEVICE_MEMORY_LIMIT=256m"
	mi           = 1 << 20
)

// realUseMi asks a process with no limit what GPU 0 has given up.
func (m machine) realUseMi() (used int) {
	m.Helper()
	outsider := m.start("linked")
	defer outsider.kill()
	outsider.send("memory")
	answer := outsider.receive()
	_, err := fmt.Sscanf(answer[strings.Index(answer, "nvml-used="):], "nvml-used=%d", &used)
	must(m.T, err)
	return used
}

// expectFull allows 1% either way, and below that what was too large to fit.
func (m machine) expectFull(after string, refusedMi int) {
	m.Helper()
	if used := m.realUseMi(); used*100 > pagesLimitMi*101 || (used+refusedMi)*100 < pagesLimitMi*99 {
		m.Errorf("after %q the GPU has given up %dMi, and the limit is %dMi", after, used, pagesLimitMi)
	}
}

func TestRealUseMeetsTheLimitAtEveryBufferSize(t *testing.T) {
	for _, allocator := range []string{"alloc", "touched", "pitch", "array"} {
		onEachDriver(t, allocator, []string{"plain", "no process memory", "scattered blocks", "unlisted managed"}, func(m machine) {
			for _, size := range []int{20000, 300000, 700000, mi, mi + 4096, 2*mi + 4096, 3 * mi, 5*mi + 1} {
				p, command := m.start("procaddress", pagesLimit), fmt.Sprintf("unit=1 fill-%s=%d", allocator, size)
				p.expect(command, outOfMemory)
				m.expectFull(command, size/mi)
				p.kill()
			}
		})
	}
}

func TestPoolsAndVirtualMemoryMeetTheLimit(t *testing.T) {
	onEachDriver(t, "", []string{"plain", "no process memory"}, func(m machine) {
		for _, command := range []string{"unit=1 fill-async=20001", "unit=1 fill-async=2097153", "own-pool=0 unit=1 fill-pool=700000", "fill-create=2"} {
			p := m.start("procaddress", pagesLimit)
			p.expect(command, outOfMemory)
			m.expectFull(command, 0)
			p.kill()
		}
	})
}

func TestTheSmallestAllocationsTakeABlockEach(t *testing.T) {
	onEachDriver(t, "", []string{"plain", "no process memory", "scattered blocks"}, func(m machine) {
		m.start("linked", "CUDA_DEVICE_MEMORY_LIMIT=4m").expect("unit=1 fill-alloc=1", "count=8192 ")
	})
}

func TestAnArraysPaddingIsCharged(t *testing.T) {
	onEachDriver(t, "", []string{"plain", "host PIDs"}, func(m machine) {
		for _, command := range []string{"fill-narrow-array=64", "fill-narrow-array=4000"} {
			p := m.start("procaddress", pagesLimit)
			p.expect(command, outOfMemory)
			m.expectFull(command, 0)
			p.kill()
		}
	})
}

func TestAPageIsChargedUntilItsLastBlockIsFreed(t *testing.T) {
	onEachDriver(t, "", []string{"plain", "no process memory", "scattered blocks"}, func(m machine) {
		p, sibling := m.start("procaddress", pagesLimit), m.start("linked", pagesLimit)
		p.expect("unit=1024 fill-alloc=512", "count=512 ")
		p.expect("thin=4", ok)
		sibling.expect("alloc=4", outOfMemory)
		p.expect("alloc=4096", outOfMemory)
		p.expect("fill-alloc=512", "count=384 ")
		m.expectFull("filling the gaps", 0)
		p.expect("thin=1000 free", ok)
		sibling.expect("fill", outOfMemory)
		m.expectFull("freeing all", 0)
	})
}

func TestRealUseMeetsTheLimitForAnyMixOfSizesAndFrees(t *testing.T) {
	onEachDriver(t, "", []string{"plain", "host PIDs", "no process memory", "scattered blocks"}, func(m machine) {
		for seed := range 5 {
			p := m.start("procaddress", pagesLimit)
			for _, commands := range []string{fmt.Sprint("mix=", seed), fmt.Sprint("thin=3 mix=", 100+seed), "thin=5 fill"} {
				p.expect(commands, outOfMemory)
				m.expectFull(fmt.Sprint(commands, " with seed ", seed), 0)
			}
			p.kill()
		}
	})
}

func TestASizeThatCanNotBeRoundedUpIsRefused(t *testing.T) {
	for _, limit := range []string{oneGi, "CUDA_DEVICE_SM_LIMIT=50"} {
		t.Run(limit, func(t *testing.T) {
			p := newMachine(t).start("linked", limit)
			for _, allocator := range []string{"alloc", "managed"} {
				p.expect("unit=1 "+allocator+"=18446744073709551615", outOfMemory)
			}
			p.expect("memory", "nvml-used=0 ")
		})
	}
}
