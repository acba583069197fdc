package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/kerf-gpu/kerf/tests/checkout"
)

// Build brings all that a cluster runs up to date, and returns the folder of
// its programs. Isolate calls it too.
func Build() (tools string, err error) {
	groups := []string{"control-plane", "clients"}
	if os.Geteuid() == 0 && !kubeletLeftOut {
		groups = append(groups, "node")
	}
	if tools, err = buildTools(groups...); err != nil {
		return "", err
	}
	if kubeletLeftOut {
		return tools, checkout.Make("bin/kerf-controller")
	}
	return tools, errors.Join(checkout.Make("image"), checkout.Make("simgpu"), checkout.Make("test-images"))
}

func buildTools(groups ...string) (string, error) {
	command := exec.Command(checkout.Path("tests/cluster/tools/build.sh"), groups...)
	command.Stderr = os.Stderr
	folder, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("building Kubernetes: %w", err)
	}
	return strings.TrimSpace(string(folder)), nil
}
