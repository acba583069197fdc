package limiter_test

import (
	"strings"
	"testing"
	"time"
)

// The process makes no further call, so only the limiter's thread can notice.
func TestMemoryThatArrivesInALaunchReachesTheShare(t *testing.T) {
	onEachDriver(t, "", []string{"plain", "host PIDs"}, func(m machine) {
		p, sibling := m.started("procaddress", oneGi), m.started("linked", oneGi)
		p.expect("launch=10 unseen=200", ok)
		for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(20 * time.Millisecond) {
			sibling.send("memory")
			answer := sibling.receive()
			if strings.Contains(answer, "nvml-used=200 ") {
				return
			}
			if time.Now().After(deadline) {
				m.Fatal(answer)
			}
		}
	})
}
