package limiter_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/tests/checkout"
	"github.com/kerf-gpu/kerf/tests/simgpu"
)

// toolchain builds and runs the programs of c/loading for one system.
type toolchain struct {
	machine
	folder, limiter        string
	compiler, programFlags []string
	emulator               []string
}

// noSearchPath hides the driver from a program that doesn't know its folder.
const noSearchPath = "LD_LIBRARY_PATH=/nonexistent"

var sanitizerFlags = map[string]string{"asan": "-fsanitize=address", "tsan": "-fsanitize=thread"}

func isSanitizedRun() bool { return sanitizerFlags[os.Getenv("KERF_TEST_BUILD")] != "" }

// newToolchain takes "native", "glibc-2.17" or "arm64".
func newToolchain(t *testing.T, system string, options simgpu.Options) *toolchain {
	t.Helper()
	c := &toolchain{folder: t.TempDir(), compiler: []string{"cc"}, limiter: checkout.Path("bin", os.Getenv("KERF_TEST_BUILD"), "libkerf.so")}
	switch system {
	case "glibc-2.17":
		checkout.Foreign(t, "images.tar")
		root := checkout.Foreign(t, "glibc-2.17")
		options.Build = "old"
		c.compiler = []string{"cc", "--sysroot=" + root, "-B", root + "/usr/lib64", "-L", root + "/usr/lib64", "-L", root + "/lib64"}
		c.programFlags = []string{"-no-pie", "-Wl,--dynamic-linker=" + root + "/lib64/ld-2.17.so,-rpath-link," + root + "/lib64"}
	case "arm64":
		options.Build, c.limiter = "arm64", checkout.Path("bin/arm64/libkerf.so")
		c.compiler = []string{"aarch64-linux-gnu-gcc"}
		c.emulator = []string{"qemu-aarch64", "-L", checkout.Foreign(t, "arm64")}
	default:
		if flag := sanitizerFlags[os.Getenv("KERF_TEST_BUILD")]; flag != "" {
			c.programFlags = []string{flag}
		}
	}
	c.machine = machineWith(t, options)
	return c
}

func (c *toolchain) expand(text string) string {
	driver := simgpu.LibraryFolder(c.root)
	return strings.NewReplacer("{driver}", driver, "{here}", c.folder,
		"{libraries}", driver+"/libcuda.so.1 "+driver+"/libnvidia-ml.so.1").Replace(text)
}

// compile takes the output, then sources and flags.
func (c *toolchain) compile(line string) {
	c.Helper()
	words := strings.Fields(c.expand(line))
	if !filepath.IsAbs(words[0]) {
		must(c.T, os.MkdirAll(filepath.Dir(filepath.Join(c.folder, words[0])), 0o755))
	}
	kind := c.programFlags
	if strings.Contains(words[0], ".so") {
		kind = []string{"-shared", "-fPIC"}
	}
	for i, word := range words {
		if strings.HasSuffix(word, ".c") {
			words[i] = checkout.Path("tests/limiter/c/loading", word)
		}
	}
	args := slices.Concat(c.compiler, kind, []string{"-D_GNU_SOURCE", "-Wl,--no-as-needed,--allow-shlib-undefined", "-o"}, words, []string{"-ldl"})
	command := exec.Command(args[0], args[1:]...)
	command.Dir = c.folder
	if text, err := command.CombinedOutput(); err != nil {
		c.Fatalf("%s: %v\n%s", line, err, text)
	}
}

// run starts ./program with a limit of 1Gi, and returns what it prints.
func (c *toolchain) run(preload, arguments string, variables ...string) string {
	c.Helper()
	path := simgpu.LibraryFolder(c.root)
	if slices.Contains(variables, noSearchPath) {
		path = "/nonexistent"
	}
	if c.build == "old" {
		path = checkout.Path("bin/foreign/glibc-2.17/lib64") + ":" + path
	}
	environment := slices.Concat([]string{"CUDA_DEVICE_MEMORY_LIMIT=1g", "CUDA_DEVICE_MEMORY_SHARED_CACHE=" + c.statePath(), "LSAN_OPTIONS=detect_leaks=0"},
		variables, []string{"LD_LIBRARY_PATH=" + path})
	args := slices.Clone(c.emulator)
	if preload = "LD_PRELOAD=" + c.expand(preload); c.emulator != nil {
		args = append(args, "-E", preload)
	} else {
		environment = append(environment, preload)
	}
	args = slices.Concat(args, []string{filepath.Join(c.folder, "program")}, strings.Fields(c.expand(arguments)))
	var stderr bytes.Buffer
	command := exec.Command(args[0], args[1:]...)
	command.Dir, command.Env, command.Stderr = c.folder, environment, &stderr
	text, err := command.Output()
	if err != nil {
		c.Fatalf("with %s: %v\n%s%s", preload, err, text, &stderr)
	}
	return strings.TrimSpace(string(text))
}
