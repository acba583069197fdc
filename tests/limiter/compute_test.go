package limiter_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/kerf-gpu/kerf/tests/simgpu"
)

// tenant should get a percent of the GPU. With none, it is only there.
type tenant struct {
	description string
	percent     float64
}

func expectShares(t *testing.T, name string, options simgpu.Options, within float64, tenants ...tenant) {
	t.Run(name, func(t *testing.T) {
		judge(t, options, func(m machine) (report string, passed bool) {
			// All have met before any queues work, which can't be taken back.
			var descriptions []string
			for _, each := range tenants {
				descriptions = append(descriptions, each.description+" wake=100 seconds=5.5")
			}
			usages := m.burn(descriptions...)
			passed = true
			for i, each := range tenants {
				if each.percent > 0 {
					got := usages[i].furthest(each.percent, usages)
					report += fmt.Sprintf("[%s] %.1f%% for %.0f%% ", each.description, got, each.percent)
					passed = passed && math.Abs(got-each.percent) <= within
				}
			}
			return report, passed
		})
	})
}

func TestComputeCapAlone(t *testing.T) {
	for _, work := range []string{
		"kernel=5", "kernel=100 way=ptsz", "kernel=1000 way=ex", "kernel=8000 way=cooperative", "kernel=50000",
		"kernel=5 sync=1", "kernel=3000 sync=1", "kernel=50000 sync=1", "kernel=5 other=20000",
		"kernel=2000 way=graph", "kernel=20 way=streams", "kernel=5000 way=streams", "kernel=500 way=capture",
		"kernel=200 workers=4", "kernel=10000 workers=4",
	} {
		expectShares(t, work, simgpu.Options{}, 2, tenant{"cap=30 " + work, 30})
	}
	expectShares(t, "5 percent", simgpu.Options{}, 2, tenant{"cap=5 kernel=50000", 5})
	expectShares(t, "90 percent", simgpu.Options{}, 2, tenant{"cap=90 kernel=50", 90})
}

func TestComputeCapWithNeighbours(t *testing.T) {
	for _, pair := range [][2]string{
		{"kernel=5", "kernel=5"}, {"kernel=1000", "kernel=1000"}, {"kernel=20000", "kernel=20000"}, {"kernel=50", "kernel=50000"},
		{"kernel=50000", "kernel=50"}, {"kernel=3000 sync=1", "kernel=10000"},
	} {
		name := pair[0] + " beside " + pair[1]
		expectShares(t, name+" capped", simgpu.Options{}, 2, tenant{"cap=30 " + pair[0], 30}, tenant{"cap=50 " + pair[1], 50})
		expectShares(t, name+" coreless", simgpu.Options{}, 2, tenant{"cap=30 " + pair[0], 30}, tenant{pair[1], 0})
	}
	expectShares(t, "pauses between kernels", simgpu.Options{}, 2, tenant{"cap=60 kernel=20000 sync=1 rest=1000", 60}, tenant{"kernel=20000", 0})
	expectShares(t, "varying length", simgpu.Options{}, 2, tenant{"cap=30 kernel=50 other=400", 30}, tenant{"cap=50 kernel=3000", 50})
	expectShares(t, "shorter slices", simgpu.Options{Timings: simgpu.Timings{TimeSlice: time.Millisecond}}, 2, tenant{"cap=20 kernel=300", 20}, tenant{"cap=60 kernel=10000", 60})
	expectShares(t, "three", simgpu.Options{}, 2, tenant{"cap=20 kernel=100", 20}, tenant{"cap=30 kernel=10000", 30}, tenant{"cap=40 kernel=25000", 40})
}

func TestComputeBurst(t *testing.T) {
	none := simgpu.Options{}
	for _, kernel := range []string{"kernel=20", "kernel=1000", "kernel=20000"} {
		expectShares(t, "30 and 70 "+kernel, none, 3, tenant{"burst=30 " + kernel, 30}, tenant{"burst=70 " + kernel, 70})
	}
	expectShares(t, "alone", none, 3, tenant{"burst=30 kernel=1000", 100})
	expectShares(t, "beside an idle share", none, 3, tenant{"burst=30 kernel=1000", 100}, tenant{"burst=70 kernel=10 sync=1 rest=200000", 0})
	expectShares(t, "coreless yields", none, 3, tenant{"cap=80 kernel=1000", 80}, tenant{"kernel=1000", 20})
	expectShares(t, "priority", none, 3, tenant{"burst=20 priority=0 kernel=1000", 80}, tenant{"burst=20 priority=1 kernel=1000", 20})
}

func TestComputeSharesHoldWhenThreadsWakeLate(t *testing.T) {
	none := simgpu.Options{}
	// Silence is not spare time.
	for _, kernel := range []string{"kernel=20000", "kernel=50000"} {
		expectShares(t, "30 and 70 "+kernel, none, 3, tenant{"burst=30 stall=7 " + kernel, 30}, tenant{"burst=70 stall=9 " + kernel, 70})
	}
	expectShares(t, "beside a coreless share", none, 2, tenant{"cap=70 kernel=20000 stall=9", 70}, tenant{"kernel=50000", 0})
	expectShares(t, "priority", none, 3, tenant{"burst=20 priority=0 kernel=1000 stall=20", 80}, tenant{"burst=20 priority=1 kernel=1000", 20})
	// Its slices are not the stalled tenant's own work.
	expectShares(t, "a neighbour starts unseen", none, 2, tenant{"cap=45 kernel=1000 stall=30", 45}, tenant{"burst=55 kernel=10000 wake=110", 0})
}

func TestComputeAShareComesBackWhenItsOwnerWakes(t *testing.T) {
	judge(t, simgpu.Options{}, func(m machine) (string, bool) {
		usages := m.burn("burst=70 kernel=1000 wake=1000 seconds=1", "burst=30 kernel=1000 wake=100 seconds=2.5")
		woke := usages[0].start
		lent, back := usages[1].percent(woke-500*time.Millisecond, woke), usages[0].percent(woke+50*time.Millisecond, woke+150*time.Millisecond)
		return fmt.Sprintf("%.1f%% lent while it slept, %.1f%% back from 50 to 150 ms after it woke", lent, back), lent >= 97 && back >= 67
	})
}

func TestComputeATenantBelowItsCapIsNotSlowed(t *testing.T) {
	judge(t, simgpu.Options{}, func(m machine) (string, bool) {
		const work = " kernel=20000 sync=1 rest=60000 seconds=3"
		usages := m.burn("cap=30"+work, "rank=1"+work)
		return fmt.Sprintf("%d launches with a cap, %d without", usages[0].launches, usages[1].launches), usages[0].launches >= usages[1].launches-1
	})
}

// NCCL's kernels are known by name. Others that wait for their peers must end too.
func TestComputeWorkThatWaitsOnItsPeersNeverDeadlocks(t *testing.T) {
	for name, steps := range map[string]int{"ncclDevKernel_AllReduce": 60, "customAllReduce": 12} {
		work := fmt.Sprintf("cap=30 kernel=5000 ranks=2 collective=%s steps=%d", name, steps)
		for shape, tenants := range map[string][]string{"one thread": {work}, "two processes": {work + " rank=0", work + " same rank=1"}} {
			t.Run(name+" "+shape, func(t *testing.T) {
				judge(t, simgpu.Options{}, func(m machine) (string, bool) {
					first := m.burn(tenants...)[0]
					return fmt.Sprintf("%d steps in %s", first.launches, first.end-first.start), first.launches == steps
				})
			})
		}
	}
}
