package limiter_test

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/tests/checkout"
)

// firstRelease is the commit whose library may still be mapped in running containers.
const firstRelease = "9ad90f0"

// buildFirstRelease returns the variable that preloads that library.
func buildFirstRelease(t *testing.T) string {
	folder := t.TempDir()
	archive := filepath.Join(folder, "sources.tar")
	if text, err := exec.Command("git", "-C", checkout.Path(), "archive", "-o", archive, firstRelease, "limiter").CombinedOutput(); err != nil {
		t.Skipf("needs the repository's history: %v: %s", err, text)
	}
	output(t, "tar", "-xf", archive, "-C", folder)
	sources, err := filepath.Glob(filepath.Join(folder, "limiter/*.[cS]"))
	must(t, err)
	library := filepath.Join(folder, "libkerf.so")
	output(t, "cc", append(sources, "-D_GNU_SOURCE", "-fPIC", "-shared", "-fvisibility=hidden", "-Wl,-Bsymbolic", "-o", library)...)
	return "LD_PRELOAD=" + library
}

func TestItWorksBesideTheFirstRelease(t *testing.T) {
	if os.Getenv("KERF_TEST_BUILD") != "" {
		t.Skip("that library is built with no sanitizer")
	}
	t.Parallel()
	old := buildFirstRelease(t)
	options := drivers["host PIDs"]
	options.ContextMi = 100

	runOn(t, "in one share", options, func(m machine) {
		first := m.start("linked", oneGi, old)
		first.expect("alloc=200 memory", "nvml-used=300 ")
		p := m.start("linked", oneGi)
		p.expect("alloc=300 memory", "nvml-used=700 ")
		m.start("linked", oneGi, old).expect("fill", "got=224 ")
		p.expect("alloc=2", outOfMemory)
		first.kill()
		p.expect("alloc=100", ok)
		p.kill()
		m.start("linked", oneGi, old).expect("fill", "got=600 ")
	})

	runOn(t, "as neighbours", options, func(m machine) {
		p, neighbour := m.started("linked", oneGi), m.started("linked", oneGi, old, m.otherShare(0))
		p.expectListed(p.pid())
		p.during("module=20", func() { neighbour.expect("alloc=500", ok) })
		neighbour.during("module=10", func() { p.expect("alloc=400", ok) })
		p.expect("memory", "nvml-used=520 ")
		neighbour.expect("memory", "nvml-used=610 ")
	})

	runOn(t, "after it stored a neighbour's pages as a context", options, func(m machine) {
		victim, neighbour := m.started("linked", oneGi, old), m.neighbourOn1(true, "managed=9400")
		victim.expect("pause device=1", "paused")
		neighbour.expect("touch", ok)
		victim.expect("resume", outOfMemory)
		victim.expect("device=1", outOfMemory)
		m.start("linked", oneGi).expect("device=1 memory", "nvml-used=100 ")
		victim.expect("device=1 memory", "nvml-used=200 ")
	})
}

func TestComputeSharesHoldBesideTheFirstRelease(t *testing.T) {
	old := " library=" + strings.TrimPrefix(buildFirstRelease(t), "LD_PRELOAD=")
	for _, pair := range [][2]tenant{
		{capOf(30, "kernel=1000"), capOf(50, "kernel=5000"+old)},
		{capOf(30, "kernel=20x127,6000"), {"kernel=1000" + old, 0}},
		{{"kernel=1000", 0}, capOf(30, "kernel=1000"+old)},
		{{"burst=30 kernel=1000", 30}, {"burst=70 kernel=1000" + old, 70}},
		{{"burst=70 kernel=1000", 70}, {"burst=30 kernel=1000" + old, 30}},
	} {
		usages := ideal.burn(t, pair[0].description+" wake=100 seconds=6", pair[1].description+" wake=100 seconds=6")
		for i, each := range pair {
			got := usages[i].furthest(each.percent, usages)
			if t.Logf("[%s] %.1f%%", each.description, got); each.percent > 0 && !(math.Abs(got-each.percent) <= 3) {
				t.Fail()
			}
		}
	}
}
