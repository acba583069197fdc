package simgpu

import (
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// These figures are made up.
const sampleReport = `{"version": 1, "card": {"name": "none"}, "timings": {"time_slice_ns": 1000000,
	"context_switch_ns": 2000, "event_pair_ns": 3000, "copy_per_gi_ns": 4000000, "events_wait_for_turn": true}}`

func treeWith(t *testing.T, files map[string]string) string {
	t.Helper()
	tree := t.TempDir()
	for name, text := range files {
		if err := write(filepath.Join(tree, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return tree
}

func TestTimingsComeFromTheNamedReportThenTheCommittedOne(t *testing.T) {
	committed := Timings{time.Millisecond, 2 * time.Microsecond, 3 * time.Microsecond, 4 * time.Millisecond, true}
	named := committed
	named.EventsWaitForTurn = false
	tree := treeWith(t, map[string]string{committedReport: sampleReport, "bin/r.json": strings.Replace(sampleReport, "true", "false", 1)})
	for _, each := range []struct {
		tree, named string
		want        Timings
	}{
		{t.TempDir(), "", assumedTimings},
		{tree, "", committed},
		{tree, "bin/r.json", named},
		{t.TempDir(), filepath.Join(tree, "bin/r.json"), named},
	} {
		if got, err := chooseTimings(each.tree, each.named); err != nil || got != each.want {
			t.Errorf("with %q: %+v, %v; want %+v", each.named, got, err, each.want)
		}
	}
}

func TestABadReportIsNeverReplacedByAssumptions(t *testing.T) {
	for _, each := range []struct{ from, to, want string }{
		{`}}`, ``, "is no report of `make test-gpu`"},
		{`"version": 1`, `"version": 2`, "has version 2, not 1"},
		{`"event_pair_ns": 3000,`, ``, "lacks timings.event_pair_ns: see its case event-pairs"},
		{`true`, `null`, "lacks timings.events_wait_for_turn"},
		{`2000`, `"unsupported"`, "timings.context_switch_ns: json"},
		{`2000`, `-1`, "timings.context_switch_ns is -1ns"},
		{`1000000`, `2`, "timings.time_slice_ns is 2ns, not from 10µs to 1s"},
	} {
		tree := treeWith(t, map[string]string{committedReport: strings.Replace(sampleReport, each.from, each.to, 1)})
		if _, err := chooseTimings(tree, ""); err == nil || !strings.Contains(err.Error(), each.want) {
			t.Errorf("%s as %s: %v, want %q", each.from, each.to, err, each.want)
		}
	}
	if _, err := chooseTimings(t.TempDir(), "gone.json"); err == nil || !strings.Contains(err.Error(), ReportVariable) {
		t.Errorf("a named report that is missing: %v", err)
	}
}
