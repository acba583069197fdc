package limiter_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/kerf-gpu/kerf/tests/simgpu"
)

// These run the real library and the simulated driver on the virtual clock. So
// each runs once, and gives the same figures on any host.

var randomCases = flag.Int("cases", 24, "how many random workloads to try")

// hardware is a guess at how a card and its host spend time. The limiter must not rely on any one.
type hardware struct {
	name     string
	timings  simgpu.Timings
	callTime time.Duration
}

var (
	ideal       = hardware{name: "ideal", timings: simgpu.DefaultTimings, callTime: 100 * time.Nanosecond}
	shortSlices = hardware{name: "short slices", timings: simgpu.Timings{TimeSlice: time.Millisecond}, callTime: 100 * time.Nanosecond}
	costly      = hardware{name: "costly", timings: simgpu.Timings{
		TimeSlice: 2100 * time.Microsecond, ContextSwitch: 50 * time.Microsecond, EventPair: 2 * time.Microsecond, EventsWaitForTurn: true,
	}, callTime: 2 * time.Microsecond}
	allHardware = []hardware{ideal, shortSlices, costly}
)

func (h hardware) burn(t *testing.T, tenants ...string) []usage {
	t.Helper()
	return machineWith(t, simgpu.Options{Timings: h.timings}).burnVirtually(h.callTime, tenants...)
}

// tenant should get a percent of the GPU. With none, it is only there. One that
// is the "same" share as the tenant before counts towards that one's percent.
type tenant struct {
	description string
	percent     float64
}

// expect judges each tenant by its worst window of 5 s.
func (h hardware) expect(t *testing.T, within float64, tenants ...tenant) {
	var names, descriptions []string
	for _, each := range tenants {
		// All have met before any queues work, which can't be taken back.
		names, descriptions = append(names, each.description), append(descriptions, each.description+" wake=100 seconds=6")
	}
	t.Run(h.name+": "+strings.Join(names, ", "), func(t *testing.T) {
		t.Parallel()
		usages := h.burn(t, descriptions...)
		for i := len(tenants) - 1; i >= 0; i-- {
			if strings.Contains(tenants[i].description, "same") {
				usages[i-1].add(usages[i])
			} else if want := tenants[i].percent; want > 0 {
				got := usages[i].furthest(want, usages)
				t.Logf("%.1f%% for %.0f%%", got, want)
				if !(math.Abs(got-want) <= within) {
					t.Errorf("[%s] is more than %.0f points off", tenants[i].description, within)
				}
			}
		}
	})
}

func capOf(percent int, work string) tenant {
	return tenant{fmt.Sprintf("cap=%d %s", percent, work), float64(percent)}
}

func TestComputeCapAlone(t *testing.T) {
	for _, work := range []string{
		"kernel=5", "kernel=100 way=ptsz", "kernel=1000 way=ex", "kernel=8000 way=cooperative", "kernel=50000",
		"kernel=5 sync=1", "kernel=3000 sync=1", "kernel=50000 sync=1", "kernel=100 rest=100", "kernel=2000 way=graph",
		"kernel=20 way=streams", "kernel=2000 way=streams", "kernel=5000 way=streams", "kernel=5000 way=streams blocks=132", "kernel=300 way=chained",
		"kernel=20x127,6000 shapes=100000", "kernel=30000 shapes=100000", "kernel=100,3000 shapes=301",
		"kernel=500 way=capture", "kernel=2000 release=1", "kernel=1000 CUDA_LAUNCH_BLOCKING=1", "kernel=20x127,6000 CUDA_LAUNCH_BLOCKING=1",
	} {
		ideal.expect(t, 2, capOf(30, work))
	}
	for _, work := range []string{"kernel=200", "kernel=10000", "kernel=1500 sync=1"} {
		worker := capOf(30, work+" same")
		ideal.expect(t, 2, capOf(30, work), worker, worker, worker)
	}
	ideal.expect(t, 2, capOf(5, "kernel=50000"))
	ideal.expect(t, 2, capOf(90, "kernel=50"))
}

// A persistent kernel keeps one grid whatever its work.
var oneShape = []string{
	"kernel=20x127,6000", "kernel=5x1000,20000", "kernel=20x127,1500", "kernel=20x2000,6000x20", "kernel=5,20000", "kernel=50,400",
	"kernel=200,8000", "kernel=10x500,300x20,30000 seed=1", "kernel=20x127,6000 sync=128", "kernel=20x127,6000 sync=1",
}

func TestComputeCapWhateverTheDurationsAtOneShape(t *testing.T) {
	for _, work := range oneShape {
		ideal.expect(t, 2, capOf(30, work))
		ideal.expect(t, 2, capOf(30, work), capOf(50, "kernel=3000"))
		ideal.expect(t, 2, capOf(30, work), tenant{"kernel=1000", 0})
	}
	ideal.expect(t, 2, capOf(30, "kernel=20x30000,6000x10000"))
	ideal.expect(t, 2, capOf(10, "kernel=200,8000"), capOf(60, "kernel=1000"))
}

var pairs = [][2]string{
	{"kernel=20", "kernel=20"}, {"kernel=1000", "kernel=1000"}, {"kernel=20000", "kernel=20000"}, {"kernel=50", "kernel=50000"},
	{"kernel=50000", "kernel=50"}, {"kernel=3000 sync=1", "kernel=10000"}, {"kernel=100 sync=1", "kernel=5000"},
	{"kernel=200 sync=1", "kernel=700 sync=1"},
}

func TestComputeCapWithNeighbours(t *testing.T) {
	for _, h := range allHardware {
		for _, pair := range pairs {
			h.expect(t, 2, capOf(30, pair[0]), capOf(50, pair[1]))
			h.expect(t, 2, capOf(30, pair[0]), tenant{pair[1], 0})
		}
		h.expect(t, 2, capOf(60, "kernel=20000 sync=1 rest=1000"), tenant{"kernel=20000", 0})
		h.expect(t, 2, capOf(45, "kernel=100 sync=1"), tenant{"kernel=1000", 0})
		h.expect(t, 2, capOf(20, "kernel=100"), capOf(30, "kernel=10000"), capOf(40, "kernel=25000"))
	}
}

// These leave no slack, so every gap between two turns is somebody's loss.
func TestComputeCapsThatFillTheGPU(t *testing.T) {
	for _, work := range []string{"kernel=20x127,6000", "kernel=1000", "kernel=20000", "kernel=30x300,4000x32 sync=332"} {
		ideal.expect(t, 2, capOf(30, work), capOf(70, work))
	}
}

// The light one is never held, so the two always overlap, and few timings are undisturbed.
func TestComputeCapBesideALightShare(t *testing.T) {
	for _, light := range []string{"kernel=10 rest=50", "kernel=300 sync=1 rest=2000", "kernel=2500 sync=1 rest=15000"} {
		for _, work := range []string{"kernel=1000", "kernel=20000", "kernel=1500 sync=1", "kernel=20x127,3000 sync=128", "kernel=200,2500 sync=1"} {
			ideal.expect(t, 3, capOf(40, work), tenant{"cap=40 " + light, 0})
		}
	}
}

func TestComputeCapChargesNeitherEventsNorTheHost(t *testing.T) {
	for _, work := range []string{"kernel=8", "kernel=10 sync=1", "kernel=20x127,6000"} {
		costly.expect(t, 2, capOf(30, work))
	}
}

func randomWork(random *rand.Rand) string {
	var runs []string
	for range 1 + random.IntN(3) {
		length := 10 * math.Pow(2000, random.Float64())
		runs = append(runs, fmt.Sprintf("%.0fx%d", length, 1+random.IntN(1+int(10000/length))))
	}
	ways := []string{"", "", " sync=1", " sync=40", " way=streams", " way=chained"}
	return fmt.Sprintf("kernel=%s seed=%d%s", strings.Join(runs, ","), random.IntN(2)*random.IntN(1000), ways[random.IntN(len(ways))])
}

// Beside a neighbour about one case in a hundred is outside these bounds; docs/limiter.md has the figures.
func TestComputeCapOnRandomWork(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range *randomCases {
		h := allHardware[random.IntN(len(allHardware))]
		first, second := capOf(10+random.IntN(35), randomWork(random)), capOf(10+random.IntN(35), randomWork(random))
		switch length := 30 * math.Pow(100, random.Float64()); random.IntN(5) {
		case 0:
			h.expect(t, 2, first)
		case 1:
			h.expect(t, 3, first, tenant{randomWork(random), 0})
		case 2:
			h.expect(t, 5, first, tenant{fmt.Sprintf("cap=40 kernel=%.0f sync=%d rest=%.0f", length, random.IntN(2), 6*length), 0})
		default:
			h.expect(t, 3, first, second)
		}
	}
}

func TestComputeBurst(t *testing.T) {
	for _, work := range []string{"kernel=20", "kernel=1000", "kernel=20000", "kernel=20x127,6000", "kernel=100 sync=1", "kernel=3000 sync=1", "kernel=20000 sync=1"} {
		ideal.expect(t, 3, tenant{"burst=30 " + work, 30}, tenant{"burst=70 " + work, 70})
	}
	ideal.expect(t, 3, tenant{"burst=30 kernel=5000", 30}, tenant{"burst=70 kernel=500 sync=1", 70})
	ideal.expect(t, 3, tenant{"burst=30 kernel=1000", 100})
	for _, work := range []string{"kernel=20", "kernel=1000", "kernel=20x127,6000"} {
		ideal.expect(t, 3, tenant{"burst=30 " + work, 100}, tenant{"burst=70 kernel=10 sync=1 rest=200000", 0})
	}
	ideal.expect(t, 3, capOf(80, "kernel=1000"), tenant{"kernel=1000", 20})
	ideal.expect(t, 3, tenant{"burst=20 priority=0 kernel=1000", 80}, tenant{"burst=20 priority=1 kernel=1000", 20})
}

func TestComputeSharesHoldWhenThreadsWakeLate(t *testing.T) {
	// Silence is not spare time.
	for _, kernel := range []string{"kernel=20000", "kernel=50000"} {
		ideal.expect(t, 3, tenant{"burst=30 stall=7 " + kernel, 30}, tenant{"burst=70 stall=9 " + kernel, 70})
	}
	ideal.expect(t, 2, capOf(70, "kernel=20000 stall=9"), tenant{"kernel=50000", 0})
	ideal.expect(t, 2, capOf(30, "kernel=20x127,6000 stall=10"), capOf(50, "kernel=100 stall=7"))
	ideal.expect(t, 3, tenant{"burst=20 priority=0 kernel=1000 stall=20", 80}, tenant{"burst=20 priority=1 kernel=1000", 20})
	// Its slices are not the stalled tenant's own work.
	ideal.expect(t, 2, capOf(45, "kernel=1000 stall=30"), tenant{"burst=55 kernel=10000 wake=110", 0})
}

func TestComputeAShareComesBackWhenItsOwnerWakes(t *testing.T) {
	for _, work := range []string{"kernel=1000", "kernel=100", "kernel=1000 way=streams blocks=132"} {
		usages := ideal.burn(t, "burst=70 kernel=1000 wake=1000 seconds=1", "burst=30 wake=100 seconds=2.5 "+work)
		woke := usages[0].start
		lent, back := usages[1].percent(woke-500*time.Millisecond, woke), usages[0].percent(woke+50*time.Millisecond, woke+150*time.Millisecond)
		if t.Logf("%s: %.1f%% lent while it slept, %.1f%% back from 50 to 150 ms after it woke", work, lent, back); lent < 97 || back < 67 {
			t.Fail()
		}
	}
}

func TestComputeATenantBelowItsCapIsNotSlowed(t *testing.T) {
	for _, work := range []string{"kernel=20000 sync=1 rest=60000", "kernel=20x127,6000 sync=128 rest=30000", "kernel=10 rest=50"} {
		usages := ideal.burn(t, "cap=30 seconds=3 "+work, "rank=1 seconds=3 "+work)
		if t.Logf("%s: %d launches with a cap, %d without", work, usages[0].launches, usages[1].launches); usages[0].launches < usages[1].launches*98/100 {
			t.Fail()
		}
	}
}

func TestComputeATenantBelowItsCapNeverWaitsForANeighbour(t *testing.T) {
	const work = " kernel=10 rest=200 wake=100 seconds=3"
	for _, neighbour := range []string{"kernel=1000", "cap=60 kernel=20000", "burst=70 priority=0 kernel=100 sync=1"} {
		usages := ideal.burn(t, "cap=30"+work, "rank=1"+work, neighbour+" wake=200 seconds=3")
		if usages[0].launches < usages[1].launches*98/100 || usages[0].longest > time.Millisecond {
			t.Errorf("beside %s: %d launches and one of %s, but %d alone", neighbour, usages[0].launches, usages[0].longest, usages[1].launches)
		}
	}
}

func TestComputeALaunchStopsWaitingWhenTheNeighbourEnds(t *testing.T) {
	usages := ideal.burn(t, "kernel=1000 wake=100 seconds=2", "burst=100 kernel=1000 wake=200 seconds=0.3")
	if held := usages[0].longest; held < 250*time.Millisecond || held > 450*time.Millisecond {
		t.Errorf("a launch was held for %s by a neighbour that ran for 300 ms", held)
	}
}

// A copy of 8Gi takes 330 ms. The side stream's kernel is charged, but fits the cap.
func TestComputeOneStreamNeverHoldsUpAnother(t *testing.T) {
	for _, side := range []string{"copy=8192 behind=1", "copy=8192 behind=40", "side=25000"} {
		for _, share := range []string{"cap=50", "burst=50", "priority=2"} {
			main := ideal.burn(t, share+" kernel=100 sync=10 rest=4000 seconds=0.6 "+side, "burst=10 kernel=1 wake=700 steps=1")[0]
			if main.longest > 5*time.Millisecond || main.launches < 1100 {
				t.Errorf("%s %s: %d launches, of which one was held for %s", share, side, main.launches, main.longest)
			}
		}
	}
}

func TestComputeCapHoldsWhileAnotherStreamWaitsForACopy(t *testing.T) {
	ideal.expect(t, 2, capOf(30, "kernel=20x127,6000 copy=65536 behind=1"))
}

// NCCL's kernels are known by name. Others that wait for their peers must end too.
func TestComputeWorkThatWaitsOnItsPeersNeverDeadlocks(t *testing.T) {
	for name, most := range map[string]time.Duration{"ncclDevKernel_AllReduce": 3 * time.Second, "customAllReduce": time.Minute} {
		work := "cap=30 kernel=5000 ranks=2 steps=30 collective=" + name
		for _, tenants := range [][]string{{work}, {work + " rank=0", work + " same rank=1"}} {
			first := ideal.burn(t, tenants...)[0]
			if t.Logf("%s in %d processes: %s", name, len(tenants), first.end-first.start); first.launches != 30 || first.end-first.start > most {
				t.Errorf("%d steps", first.launches)
			}
		}
	}
}

func TestComputeTheVirtualClockRepeatsARunExactly(t *testing.T) {
	tenants := []string{"cap=30 kernel=20x127,6000 seed=3", "burst=40 kernel=700 sync=2"}
	first, second := ideal.burn(t, tenants...), ideal.burn(t, tenants...)
	// A process ends in real time, so this stops short of that.
	from, to := first[0].start, first[0].start+900*time.Millisecond
	for i := range tenants {
		if a, b := first[i].percent(from, to), second[i].percent(from, to); a != b || a == 0 {
			t.Errorf("%s got %v%%, and then %v%%", tenants[i], a, b)
		}
	}
}
