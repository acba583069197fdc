//go:build large

package clients_test

import (
	"path/filepath"
	"testing"
)

func init() { releases["575"] = 12090 }

// TensorFlow reaches the driver through lazy stubs that have the driver's names.
func TestTensorFlowListsTheGPU(t *testing.T) {
	t.Parallel()
	python := client(t, "tensorflow", "bin/python")
	driver, _ := simulatedDriver(t)
	const listed = "/physical_device:GPU:0 Tesla T4 (7, 5)"
	expect(t, "without the limiter", driver.run(t, python, script("tensorflow_devices.py")), listed)
	expect(t, "with a limit", driver.share(t, "1g").run(t, python, script("tensorflow_devices.py")), listed)
	// This shows that its calls pass through the hooks.
	expect(t, "with a limit that can't be read", driver.share(t, "unreadable").run(t, python, script("tensorflow_devices.py")), "")
}

// Julia opens every library with RTLD_DEEPBIND.
func TestJuliaIsHeld(t *testing.T) {
	t.Parallel()
	julia := client(t, "julia", "bin/julia")
	driver, folder := simulatedDriver(t)
	for way, flags := range map[string][]string{
		"linked": {"-DFIND=CALL", filepath.Join(folder, "libcuda.so.1"), filepath.Join(folder, "libnvidia-ml.so.1")},
		"dlsym":  {"-DFIND=DLSYM"},
	} {
		library := compile(t, "tests/limiter/c/loading/client.c", append(flags, "-shared", "-fPIC")...)
		args := []string{"-e", `using Libdl; ccall(dlsym(dlopen(ARGS[1]), :run), Cvoid, (Ptr{Cvoid},), C_NULL)`, library}
		expect(t, way+", without the limiter", driver.run(t, julia, args...), "got=1536 nvml=16896")
		expect(t, way+", with a limit", driver.share(t, "1g").run(t, julia, args...), "got=1024 nvml=1024")
	}
}
