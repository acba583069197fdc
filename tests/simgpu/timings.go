package simgpu

import (
	"fmt"
	"time"
)

// Timings say how a GPU spends its time.
type Timings struct {
	// TimeSlice is how long a GPU runs one process before the next.
	TimeSlice time.Duration
	// ContextSwitch is the time lost in going from one process to another.
	ContextSwitch time.Duration
	// EventPair is the GPU time that two events add to the kernel between them.
	EventPair time.Duration
	// CopyPerGi is how long a copy from the host takes for each Gi.
	CopyPerGi time.Duration
	// EventsWaitForTurn makes an event on an idle stream fire in its process's
	// next slice, and not at once.
	EventsWaitForTurn bool
}

// DefaultTimings are assumed, not measured.
var DefaultTimings = Timings{TimeSlice: 2 * time.Millisecond, CopyPerGi: 41 * time.Millisecond}

// describe writes what read_timings in driver/machine.c reads.
func (t Timings) describe() string {
	return fmt.Sprint(t.TimeSlice.Nanoseconds(), t.ContextSwitch.Nanoseconds(), t.EventPair.Nanoseconds(),
		t.CopyPerGi.Nanoseconds(), flag(t.EventsWaitForTurn))
}
