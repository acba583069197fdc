// Package gpu_test tests the kit of `make test-gpu`, with no card.
package gpu_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/kerf-gpu/kerf/tests/checkout"
)

func python(t *testing.T) string {
	t.Helper()
	path, err := exec.LookPath("python3")
	if err != nil && os.Getenv(checkout.SkipNothing) != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("needs python3")
	}
	return path
}

func selftest(t *testing.T, module string, variables ...string) {
	t.Helper()
	t.Parallel()
	command := exec.Command(python(t), "-B", "-m", "unittest", "selftest."+module)
	command.Env = append(os.Environ(), variables...)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestAnalysis(t *testing.T) { selftest(t, "test_analysis") }

func TestRunner(t *testing.T) { selftest(t, "test_runner") }

func TestKernelsAssemble(t *testing.T) {
	selftest(t, "test_ptx", "KERF_TEST_PTXAS="+checkout.Foreign(t, "ptxas"))
}

func TestSignaturesMatchTheHeaders(t *testing.T) {
	for _, version := range []string{"cuda-12.9", "cuda-13.2"} {
		t.Run(version, func(t *testing.T) {
			selftest(t, "test_headers", "KERF_TEST_HEADERS="+checkout.Foreign(t, version))
		})
	}
}
