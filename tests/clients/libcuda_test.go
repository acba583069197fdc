package clients_test

import (
	"debug/elf"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/tests/checkout"
)

// releases has NVIDIA's drivers, with the CUDA version of each. large_test.go adds to it.
var releases = map[string]int{"595": 13020}

func forEachRelease(t *testing.T, test func(t *testing.T, release string)) {
	for release := range releases {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			test(t, release)
		})
	}
}

type hook struct {
	base  string
	since int
}

// readHooks returns the CUDA rows of hooks.def: the hooks, and the functions that are only called.
func readHooks(t *testing.T) (map[string]hook, []string) {
	t.Helper()
	table, err := os.ReadFile(checkout.Path("limiter/hooks.def"))
	must(t, err)
	hooks := map[string]hook{}
	for _, row := range regexp.MustCompile(`(?m)^HOOK\(CUDA, (\w+),\s+(\w+),\s+(\d+),`).FindAllStringSubmatch(string(table), -1) {
		since, err := strconv.Atoi(row[3])
		must(t, err)
		hooks[row[1]] = hook{row[2], since}
	}
	var called []string
	for _, row := range regexp.MustCompile(`(?m)^CALL\(CUDA, (\w+),`).FindAllStringSubmatch(string(table), -1) {
		called = append(called, row[1])
	}
	if len(hooks) == 0 || len(called) == 0 {
		t.Fatal("hooks.def has no rows that this test can read")
	}
	return hooks, called
}

func exportsOf(t *testing.T, release string) []string {
	t.Helper()
	library, err := elf.Open(client(t, "libcuda-"+release, "cuda-compat/libcuda.so.1"))
	must(t, err)
	defer library.Close()
	symbols, err := library.DynamicSymbols()
	must(t, err)
	var names []string
	for _, symbol := range symbols {
		if symbol.Section != elf.SHN_UNDEF && elf.ST_TYPE(symbol.Info) == elf.STT_FUNC {
			names = append(names, symbol.Name)
		}
	}
	return names
}

func TestLibcudaHasEveryFunctionOfItsVersion(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release string) {
		exports := exportsOf(t, release)
		hooks, called := readHooks(t)
		for name, hook := range hooks {
			if has := slices.Contains(exports, name); has != (hook.since <= releases[release]) {
				t.Errorf("%s is from version %d, but exported is %t", name, hook.since, has)
			}
		}
		for _, name := range called {
			if !slices.Contains(exports, name) {
				t.Errorf("the limiter calls %s, which is not exported", name)
			}
		}
	})
}

// The answers must be the driver's own, with a hook in place of each function that has one.
func TestLibcudaGivesTheRightHookForEveryVersionAndFlag(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release string) {
		hooks, _ := readHooks(t)
		ignored, err := os.ReadFile(checkout.Path("limiter/ignored.def"))
		must(t, err)
		excused := regexp.MustCompile(`\w+`).FindAllString(string(ignored), -1)
		names, hookedBases := exportsOf(t, release), map[string]bool{}
		for _, hook := range hooks {
			hookedBases[hook.base] = true
			if !slices.Contains(names, hook.base) {
				names = append(names, hook.base)
			}
		}
		driver, program := nvidiaDriver(t, release), compile(t, "tests/clients/c/variants.c")
		want, unseen := strings.Split(driver.run(t, program, names...), "\n"), maps.Clone(hooks)
		for i, line := range want {
			fields := strings.Fields(line)
			_, export, _ := strings.Cut(strings.TrimSuffix(line, ","), "exports=")
			if _, hooked := hooks[export]; hooked {
				want[i] = strings.Replace(line, "file=libcuda.so.1", "file=libkerf.so", 1)
			} else if hookedBases[fields[1]] && !slices.Contains(excused, export) && strings.Contains(line, "file=libcuda") {
				t.Errorf("a variant has no hook: %s", line)
			}
			if fields[0] != "dlsym" {
				delete(unseen, export)
			}
		}
		for name, hook := range unseen {
			if hook.since <= releases[release] {
				t.Errorf("no version or flag gives %s", name)
			}
		}
		if diff := cmp.Diff(want, strings.Split(driver.share(t, "1g").run(t, program, names...), "\n")); diff != "" {
			t.Error(diff)
		}
		t.Logf("%d names, %d answers", len(names), len(want))
	})
}

// These calls have two faults, a bad argument and no GPU. The limiter and the
// driver both refuse them, but need not name the same one.
var twoFaults = regexp.MustCompile(`(?m)^(\w+ (?:` + strings.Join([]string{
	`cuCtxCreate\w*\(zeroed memory\)`,
	`cuDevicePrimaryCtxRetain\(zeroed memory\)`,
	`cuMemAllocPitch_v2\(zeroed memory\)`,
	`cuMemAllocFromPoolAsync\w*\(NULL\)`,
	`cuMemAllocManaged\(.*\)`,
}, "|") + `)): [1-9]\d*$`)

func TestLibcudaGivesTheSameErrorsThroughEveryHook(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release string) {
		hooks, _ := readHooks(t)
		names := slices.Sorted(maps.Keys(hooks))
		// A fixed address, since functions also read it as a number.
		driver, program := nvidiaDriver(t, release), compile(t, "tests/clients/c/errors.c", "-no-pie")
		results := func(e environment) []string {
			return strings.Split(twoFaults.ReplaceAllString(e.run(t, program, names...), "$1: refused"), "\n")
		}
		bare := results(driver)
		if !slices.Contains(bare, "before cuMemAlloc_v2(zeroed memory): 3") {
			t.Fatalf("without the limiter: %q", bare)
		}
		limited := append(driver.share(t, "1g"), "CUDA_DEVICE_SM_LIMIT=30")
		if diff := cmp.Diff(bare, results(limited)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestLibcudartRunsThroughTheHooks(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release string) {
		folder := client(t, "libcuda-"+release, "targets/x86_64-linux/lib")
		runtime := filepath.Join(folder, "libcudart.so."+strconv.Itoa(releases[release]/1000))
		driver, program := nvidiaDriver(t, release), compile(t, "tests/clients/c/runtime.c", runtime, "-Wl,-rpath,"+folder)
		bare := driver.run(t, program)
		if !strings.HasPrefix(bare, "driver "+strconv.Itoa(releases[release])) {
			t.Fatalf("without the limiter: %s", bare)
		}
		expect(t, "with a limit", driver.share(t, "1g").run(t, program), bare)
		// Only the limiter's cuInit can give this error.
		if got := driver.share(t, "unreadable").run(t, program); !strings.Contains(got, "cudaMalloc: cudaErrorInvalidValue") {
			t.Errorf("with a limit that can't be read: %s\nwithout the limiter: %s", got, bare)
		}
	})
}
