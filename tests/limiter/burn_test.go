package limiter_test

import (
	"context"
	"fmt"
	"maps"
	"math"
	"os/exec"
	"path/filepath"
	"sort"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

type reading struct{ at, busy time.Duration }

// usage is the true busy time of a tenant's processes, from the simulator.
type usage struct {
	processes  map[int][]reading
	start, end time.Duration
	launches   int
	// longest is the most that one launch held its thread.
	longest time.Duration
}

// burn runs cuda-burn for each tenant at once, in real time. A tenant is its
// variables and its arguments; "cap=30" and "burst=30" stand for the variables,
// and "same" joins the share before it.
func (m machine) burn(tenants ...string) []usage {
	m.Helper()
	return m.burnWith(tenants, func(int) []string { return nil })
}

// burnVirtually does so on the virtual clock, where each call that queues work takes callTime.
// "library=PATH" gives a tenant another limiter.
func (m machine) burnVirtually(callTime time.Duration, tenants ...string) []usage {
	m.Helper()
	if m.build != "" {
		m.Skip("a sanitizer's runtime has its own clock_gettime and pthread_create")
	}
	clock := filepath.Join(m.TempDir(), "clock")
	return m.burnWith(tenants, func(index int) []string {
		library := m.built("libkerf.so")
		if _, other, found := strings.Cut(tenants[index], "library="); found {
			library = strings.Fields(other)[0]
		}
		return []string{
			"LD_PRELOAD=" + library + " " + m.built("simgpu/libvirtualclock.so"),
			fmt.Sprintf("VIRTUAL_CLOCK=%d %d %d %s", index, len(tenants), callTime, clock),
		}
	})
}

func (m machine) burnWith(tenants []string, variables func(index int) []string) []usage {
	m.Helper()
	ctx, cancel := context.WithTimeout(m.Context(), 5*time.Minute)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	usages := make([]usage, len(tenants))
	state := ""
	for i, tenant := range tenants {
		command := exec.CommandContext(ctx, m.built("simgpu/cuda-burn"))
		command.WaitDelay = time.Minute
		if !strings.Contains(tenant, "same") {
			state = filepath.Join(m.root, fmt.Sprint("state-", i))
		}
		command.Env = append(m.environment(), oneGi, "CUDA_DEVICE_MEMORY_SHARED_CACHE="+state)
		command.Env = append(command.Env, variables(i)...)
		for word := range strings.FieldsSeq(tenant) {
			switch name, value, _ := strings.Cut(word, "="); name {
			case "cap":
				command.Env = append(command.Env, "CUDA_DEVICE_SM_LIMIT="+value, "GPU_CORE_UTILIZATION_POLICY=force")
			case "burst":
				command.Env = append(command.Env, "CUDA_DEVICE_SM_LIMIT="+value)
			case "CUDA_LAUNCH_BLOCKING":
				command.Env = append(command.Env, word)
			case "priority":
				command.Env = append(command.Env, "CUDA_TASK_PRIORITY="+value)
			default:
				command.Args = append(command.Args, word)
			}
		}
		group.Go(func() error {
			output, err := command.CombinedOutput()
			if usages[i] = readUsage(string(output)); err != nil {
				return fmt.Errorf("%s: %w\n%s", tenant, err, output[max(len(output)-3000, 0):])
			}
			return nil
		})
	}
	must(m.T, group.Wait())
	return usages
}

func readUsage(output string) usage {
	u := usage{processes: map[int][]reading{}, end: math.MaxInt64}
	for line := range strings.Lines(output) {
		var process, launches int
		var longest time.Duration
		var r reading
		if _, err := fmt.Sscanf(line, "%d at %d %d", &process, &r.at, &r.busy); err == nil {
			u.processes[process] = append(u.processes[process], r)
		} else if _, err := fmt.Sscanf(line, "%d launches %d %d", &process, &launches, &longest); err == nil {
			u.launches, u.longest = u.launches+launches, max(u.longest, longest)
		}
	}
	for _, readings := range u.processes {
		u.start, u.end = max(u.start, readings[0].at), min(u.end, readings[len(readings)-1].at)
	}
	return u
}

// percent is the tenant's part of the GPU's time between two moments.
func (u usage) percent(from, to time.Duration) float64 {
	var busy float64
	for _, readings := range u.processes {
		busyAt := func(at time.Duration) float64 {
			i := min(max(sort.Search(len(readings), func(i int) bool { return readings[i].at >= at }), 1), len(readings)-1)
			before, after := readings[i-1], readings[i]
			return float64(before.busy) + float64(after.busy-before.busy)*float64(at-before.at)/float64(after.at-before.at)
		}
		busy += busyAt(to) - busyAt(from)
	}
	return 100 * busy / float64(to-from)
}

// furthest is the percent, in any window of 5 s while all run, that is furthest from want.
func (u usage) furthest(want float64, all []usage) float64 {
	const window = 5 * time.Second
	start, end := u.start, u.end
	for _, other := range all {
		start, end = max(start, other.start), min(end, other.end)
	}
	worst := math.NaN()
	for from := start; from+window <= end; from += 10 * time.Millisecond {
		if got := u.percent(from, from+window); math.IsNaN(worst) || math.Abs(got-want) > math.Abs(worst-want) {
			worst = got
		}
	}
	return worst
}

// add counts another process of the same share.
func (u *usage) add(other usage) {
	maps.Copy(u.processes, other.processes)
}
