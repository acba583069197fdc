package clients_test

import (
	"strings"
	"testing"
)

const (
	bindingsUnheld = "got=1536 total=16384 CUDA_SUCCESS"
	bindingsHeld   = "got=1024 total=1024 CUDA_ERROR_OUT_OF_MEMORY"
)

func TestCUDABindingsAreHeld(t *testing.T) {
	t.Parallel()
	python := client(t, "python", "bin/python")
	driver, _ := simulatedDriver(t)
	expect(t, "without the limiter", driver.run(t, python, script("bindings.py")), bindingsUnheld)
	expect(t, "with a limit", driver.share(t, "1g").run(t, python, script("bindings.py")), bindingsHeld)
}

func TestCUDABindingsRunOnLibcuda(t *testing.T) {
	t.Parallel()
	python, driver := client(t, "python", "bin/python"), nvidiaDriver(t, "595")
	bare := driver.run(t, python, script("bindings.py"))
	if !strings.HasPrefix(bare, "CUDA_ERROR_") {
		t.Fatalf("without the limiter: %s", bare)
	}
	expect(t, "with a limit", driver.share(t, "1g").run(t, python, script("bindings.py")), bare)
	expect(t, "with a limit that can't be read", driver.share(t, "unreadable").run(t, python, script("bindings.py")), "CUDA_ERROR_INVALID_VALUE")
}
