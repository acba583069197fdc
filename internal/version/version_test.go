package version_test

import (
	"os"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/internal/version"
	"github.com/kerf-gpu/kerf/tests/checkout"
)

func TestTheVersionIsTheCharts(t *testing.T) {
	chart, err := os.ReadFile(checkout.Path("deployments/helm/kerf/Chart.yaml"))
	if err != nil || !strings.Contains(string(chart), "\nappVersion: "+version.Version+"\n") {
		t.Errorf("internal/version has %s, but the chart (%v):\n%s", version.Version, err, chart)
	}
}
