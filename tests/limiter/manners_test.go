package limiter_test

import (
	"debug/elf"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kerf-gpu/kerf/tests/checkout"
	"github.com/kerf-gpu/kerf/tests/simgpu"
)

func openLibrary(t *testing.T) *elf.File {
	t.Helper()
	must(t, checkout.Make("bin/libkerf.so"))
	library, err := elf.Open(checkout.Path("bin/libkerf.so"))
	must(t, err)
	t.Cleanup(func() { _ = library.Close() })
	return library
}

// A name of the driver's would take the place of a program's own stub.
func TestItExportsNoneOfTheDriversNames(t *testing.T) {
	want := []string{"__gmon_start__", "dlmopen", "dlsym"}
	symbols, err := openLibrary(t).DynamicSymbols()
	must(t, err)
	var got []string
	for _, symbol := range symbols {
		if symbol.Section != elf.SHN_UNDEF && elf.ST_BIND(symbol.Info) != elf.STB_LOCAL {
			got = append(got, symbol.Name)
		}
	}
	if diff := cmp.Diff(want, slices.Sorted(slices.Values(got))); diff != "" {
		t.Error(diff)
	}
}

func TestItNeedsOnlyAnOldLibc(t *testing.T) {
	library := openLibrary(t)
	needed, err := library.ImportedLibraries()
	must(t, err)
	if needed = slices.DeleteFunc(needed, func(name string) bool { return strings.HasPrefix(name, "ld-linux") }); !slices.Equal(needed, []string{"libc.so.6"}) {
		t.Errorf("it needs %v", needed)
	}
	symbols, err := library.DynamicSymbols()
	must(t, err)
	for _, symbol := range symbols {
		if number, ok := strings.CutPrefix(symbol.Version, "GLIBC_"); ok && version.MustParseGeneric("2.17").LessThan(version.MustParseGeneric(number)) {
			t.Errorf("%s needs %s", symbol.Name, symbol.Version)
		}
	}
}

// runC compiles a program with a library after libkerf.so, and returns what it prints.
func runC(t *testing.T, library, program string) string {
	t.Helper()
	must(t, checkout.Make("bin/libkerf.so"))
	folder := t.TempDir()
	compile := func(source string, args ...string) {
		command := exec.Command("cc", append([]string{"-D_GNU_SOURCE", "-O0", "-include", "dlfcn.h", "-include", "stdio.h", "-x", "c", "-", "-ldl"}, args...)...)
		command.Dir, command.Stdin = folder, strings.NewReader(source)
		if text, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, text)
		}
	}
	compile(library, "-shared", "-fPIC", "-o", "other.so")
	compile(program, "-o", "program")
	command := exec.Command(filepath.Join(folder, "program"))
	command.Env = []string{"LD_PRELOAD=" + checkout.Path("bin/libkerf.so") + " " + filepath.Join(folder, "other.so"), oneGi}
	output, err := command.CombinedOutput()
	must(t, err)
	return string(output)
}

func TestRTLDNextIsRelativeToTheCaller(t *testing.T) {
	got := runC(t, `
		int puts(const char *text) {
			int (*next)(const char *) = dlsym(RTLD_NEXT, "puts");
			return next == puts ? printf("found itself") : next("wrapped");
		}`, `int main(void) { puts("plain"); }`)
	if got != "wrapped\n" {
		t.Errorf("got %q", got)
	}
}

func TestAProbeFindsNoDriverWhereThereIsNone(t *testing.T) {
	got := runC(t, "int unused;", `
		int main(void) {
			void *cuda = dlsym(RTLD_DEFAULT, "cuInit");
			int told = dlerror() != NULL;
			void *other = dlsym(RTLD_DEFAULT, "close");
			printf("%d %d %d %d", cuda != NULL, told, other != NULL, dlerror() != NULL);
		}`)
	if got != "0 1 1 0" {
		t.Errorf("got %q", got)
	}
}

func TestAProcessThatNeverUsesCUDAGetsNoThreadAndNoFile(t *testing.T) {
	must(t, checkout.Make("bin/libkerf.so"))
	count := func(preload string) int {
		return len(strings.Fields(output(t, "env", "LD_PRELOAD="+preload, oneGi, "ls", "/proc/self/task", "/proc/self/fd")))
	}
	if bare, limited := count(""), count(checkout.Path("bin/libkerf.so")); bare != limited {
		t.Errorf("%d threads and files, but %d without the limiter", limited, bare)
	}
}

func TestItLeavesSignalsUmaskAndErrnoAlone(t *testing.T) {
	m := newMachine(t)
	status := func(p *process) (own, limiters string) {
		p.expect("alloc=10 launch=1000 launch=1000 launch=1000 async=1 free-async sync", ok)
		p.expect("errno", "errno: kept ")
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", p.command.Process.Pid))
		for _, thread := range threads {
			lines := strings.Join(regexp.MustCompile(`(?m)^(Umask|SigBlk|SigIgn):.*`).FindAllString(read(t, thread), -1), " ")
			caught, _ := strconv.ParseUint(regexp.MustCompile(`SigCgt:\s*(\w+)`).FindStringSubmatch(read(t, thread))[1], 16, 64)
			// glibc takes signals 32 and 33 for itself at the first thread.
			if lines += fmt.Sprint(" ", caught&^(3<<31)); strings.Contains(thread, fmt.Sprintf("task/%d/", p.command.Process.Pid)) {
				own = lines
			} else {
				limiters = lines
			}
		}
		return own, limiters
	}
	bare, _ := status(m.start("linked"))
	limited, thread := status(m.start("linked", oneGi, "CUDA_DEVICE_SM_LIMIT=1", "GPU_CORE_UTILIZATION_POLICY=force"))
	if limited != bare || !strings.Contains(thread, "SigBlk:\tfff") {
		t.Errorf("bare: %s\nlimited: %s\nthe limiter's thread: %s", bare, limited, thread)
	}
}

// In both, the program finds the hooks by dlsym, is refused, and is held to a cap.
func TestItWorksOnOtherSystems(t *testing.T) {
	for build, launcher := range map[string]func(*testing.T, machine) []string{
		"old": func(t *testing.T, m machine) []string {
			libraries := filepath.Join(checkout.Foreign(t, "glibc-2.17"), "lib64")
			return []string{"env", "LD_PRELOAD=" + checkout.Path("bin/libkerf.so"), "LD_LIBRARY_PATH=" + libraries + ":" + simgpu.LibraryFolder(m.root),
				filepath.Join(libraries, "ld-2.17.so")}
		},
		"arm64": func(t *testing.T, m machine) []string {
			return []string{"qemu-aarch64", "-L", checkout.Foreign(t, "arm64"), "-E", "LD_PRELOAD=" + m.built("libkerf.so")}
		},
	} {
		t.Run(build, func(t *testing.T) {
			checkout.Foreign(t, "images.tar")
			m := machineWith(t, simgpu.Options{Build: build})
			args := append(launcher(t, m), m.built("simgpu/cuda-workload"), "--procaddress", "fill", "launch=50000", "sync", "launch=50000", "launch=1")
			command := exec.Command(args[0], args[1:]...)
			command.Env = append(m.environment(), "LD_PRELOAD=", oneGi, "CUDA_DEVICE_SM_LIMIT=10", "GPU_CORE_UTILIZATION_POLICY=force")
			start := time.Now()
			text, err := command.CombinedOutput()
			if held := time.Since(start); err != nil || !strings.Contains(string(text), "got=1024 ") || strings.Contains(string(text), "thread") || held < 500*time.Millisecond {
				t.Errorf("%v after %s: %s", err, held, text)
			}
		})
	}
}
