package simgpu

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/kerf-gpu/kerf/tests/checkout"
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

// ReportVariable names a report of `make test-gpu` to take timings from. A
// relative path starts at the top of the source tree.
const ReportVariable = "KERF_GPU_REPORT"

const (
	committedReport = "tests/gpu/report.json"
	// reportVersion is VERSION in tests/gpu/report.py.
	reportVersion = 1
)

// assumedTimings are not measured.
var assumedTimings = Timings{TimeSlice: 2 * time.Millisecond, CopyPerGi: 41 * time.Millisecond}

// DefaultTimings are those of the report that ReportVariable names, or else of
// the committed one. With neither they are assumed. A bad report ends the
// program, so that no test passes on other timings than it was asked to use.
var DefaultTimings = func() Timings {
	timings, err := chooseTimings(checkout.Path(), os.Getenv(ReportVariable))
	if err != nil {
		fmt.Fprintln(os.Stderr, "the simulated GPU has no timings:", err)
		os.Exit(1)
	}
	return timings
}()

func chooseTimings(tree, named string) (Timings, error) {
	if named == "" {
		timings, err := ReadTimings(filepath.Join(tree, committedReport))
		if errors.Is(err, fs.ErrNotExist) {
			return assumedTimings, nil
		}
		return timings, err
	}
	if !filepath.IsAbs(named) {
		named = filepath.Join(tree, named)
	}
	timings, err := ReadTimings(named)
	if err != nil {
		return timings, fmt.Errorf("%s: %w", ReportVariable, err)
	}
	return timings, nil
}

// ReadTimings reads a report of `make test-gpu`. It must have every timing:
// one that was assumed would pass for measured.
func ReadTimings(path string) (Timings, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Timings{}, err
	}
	var report struct {
		Version int
		Timings map[string]json.RawMessage
	}
	if err := json.Unmarshal(text, &report); err != nil {
		return Timings{}, fmt.Errorf("%s is no report of `make test-gpu`: %w", path, err)
	}
	if report.Version != reportVersion {
		return Timings{}, fmt.Errorf("%s has version %d, not %d", path, report.Version, reportVersion)
	}
	read := func(key, kitCase string, into any) error {
		value, found := report.Timings[key]
		if !found || string(value) == "null" {
			return fmt.Errorf("%s lacks timings.%s: see its case %s", path, key, kitCase)
		}
		if err := json.Unmarshal(value, into); err != nil {
			return fmt.Errorf("%s: timings.%s: %w", path, key, err)
		}
		return nil
	}
	duration := func(key, kitCase string, into *time.Duration, least, most time.Duration) error {
		err := read(key, kitCase, into)
		if err == nil && (*into < least || *into > most) {
			return fmt.Errorf("%s: timings.%s is %v, not from %v to %v", path, key, *into, least, most)
		}
		return err
	}
	// The bounds catch a wrong unit.
	var t Timings
	if err := errors.Join(
		duration("time_slice_ns", "time-slices", &t.TimeSlice, 10*time.Microsecond, time.Second),
		duration("context_switch_ns", "time-slices", &t.ContextSwitch, 0, time.Second),
		duration("event_pair_ns", "event-pairs", &t.EventPair, 0, time.Second),
		duration("copy_per_gi_ns", "copies", &t.CopyPerGi, 100*time.Microsecond, time.Minute),
		read("events_wait_for_turn", "time-slices", &t.EventsWaitForTurn),
	); err != nil {
		return Timings{}, err
	}
	return t, nil
}

// describe writes what read_timings in driver/machine.c reads.
func (t Timings) describe() string {
	return fmt.Sprint(t.TimeSlice.Nanoseconds(), t.ContextSwitch.Nanoseconds(), t.EventPair.Nanoseconds(),
		t.CopyPerGi.Nanoseconds(), flag(t.EventsWaitForTurn))
}
