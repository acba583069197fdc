package cluster

import (
	"os"
	"regexp"
	"testing"

	"github.com/kerf-gpu/kerf/tests/checkout"
)

func requirements(t *testing.T, path string) map[string]string {
	text, err := os.ReadFile(checkout.Path(path))
	if err != nil {
		t.Fatal(err)
	}
	versions := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^\t(\S+) (v\d\S*)`).FindAllStringSubmatch(string(text), -1) {
		versions[match[1]] = match[2]
	}
	if versions["k8s.io/client-go"] == "" {
		t.Fatalf("found no k8s.io/client-go in %s", path)
	}
	return versions
}

// One library at two versions has all that imports it compiled twice, which adds minutes to a first run.
func TestTheClustersProgramsHaveKerfsVersionOfEachLibrary(t *testing.T) {
	tools := requirements(t, "tests/cluster/tools/go.mod")
	for module, own := range requirements(t, "go.mod") {
		if theirs, shared := tools[module]; shared && theirs != own {
			t.Errorf("%s is at %s in go.mod and at %s in tests/cluster/tools/go.mod; `go get` the newer one in the other", module, own, theirs)
		}
	}
}
