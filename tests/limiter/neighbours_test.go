package limiter_test

import (
	"encoding/binary"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"
	"time"
)

// These run under the sanitizers too, so they judge the outcome and not its speed.
// None forks beside the limiter's thread: ASan's own allocator can hang on that.

func TestEveryWayOfLaunchingWorksUnderACapAndBesideOthers(t *testing.T) {
	var tenants []string
	for _, way := range []string{"plain", "streams", "graph", "capture", "ptsz", "ex same"} {
		tenants = append(tenants, "cap=15 kernel=100,3000 seconds=0.5 way="+way)
	}
	for i, used := range newMachine(t).burn(append(tenants, "kernel=500 wake=100 seconds=0.4 priority=2", "burst=20 kernel=50 sync=1 seconds=0.5")...) {
		if used.launches == 0 {
			t.Errorf("tenant %d launched nothing", i)
		}
	}
}

func TestAStoppedOrGarbledNeighbourHoldsNobodyUp(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for name, harm := range map[string]func(path string) error{
		"stopped":   func(string) error { return nil },
		"truncated": func(path string) error { return os.Truncate(path, 100) },
		"garbled": func(path string) error {
			garbage := make([]byte, 65536)
			_, _ = random.Read(garbage)
			binary.LittleEndian.PutUint32(garbage, 1<<31)
			file, err := os.OpenFile(path, os.O_WRONLY, 0)
			if err == nil {
				defer file.Close()
				_, err = file.WriteAt(garbage, 72)
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			path := m.statePath() + "-neighbour"
			neighbour, p := m.start("linked", "CUDA_DEVICE_SM_LIMIT=90", "CUDA_DEVICE_MEMORY_SHARED_CACHE="+path), m.start("linked", oneGi)
			p.expect("info", ok)
			neighbour.expect("launch=20000 launch=20000", ok)
			must(t, neighbour.command.Process.Signal(syscall.SIGSTOP))
			must(t, harm(path))
			// A launch that has to yield is let through after a second.
			start := time.Now()
			for range 30 {
				p.expect("launch=1000 sync", ok)
			}
			p.expect("fill", "got=1024 ")
			if waited := time.Since(start); waited > 20*time.Second {
				t.Error("every launch yielded:", waited)
			}
		})
	}
}
