package limiter_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/tests/checkout"
	"github.com/kerf-gpu/kerf/tests/simgpu"
)

// What c/loading/client.c prints: with no limit, with a limit of 1Gi, and once that is used up.
const (
	clientUnheld  = "got=1536 nvml=16896"
	clientHeld    = "got=1024 nvml=1024"
	clientRefused = "got=0 nvml=1024"
)

const (
	loaderProgram = "program main.c loader.c"
	loaderLibrary = "loader.so loader.c"
	linkedClient  = "linked.so client.c -DFIND=CALL {libraries}"
	dlsymClient   = "dlsym.so client.c -DFIND=DLSYM"
	stubsLibrary  = `stubs.so stubs.c -DFOLDER=""`
	stubsClient   = "client.so client.c -DFIND=CALL {here}/stubs.so"
)

type loading struct {
	name  string
	build []string
	steps string
	// preload comes after the limiter.
	preload   string
	variables []string
	// want is clientHeld if empty.
	want string
}

var loadings = []loading{
	{name: "linked at start", build: []string{"program main.c client.c -DFIND=CALL {libraries} -Wl,-z,now"}},
	{name: "linked at start, in a constructor", build: []string{linkedClient + " -DEARLY -Wl,-z,now", "program main.c {here}/linked.so"}},
	{name: "linked through a constant table", build: []string{loaderProgram, "table.so client.c -DFIND=TABLE -DIN_TABLE {libraries}"}, steps: "now ./table.so"},
	{name: "linked with no PLT and no _init", build: []string{loaderProgram, linkedClient + " -DEARLY -fno-plt -nostartfiles"}, steps: "now ./linked.so"},
	{name: "linked after the driver is loaded", build: []string{loaderProgram, linkedClient}, steps: "local libcuda.so.1 then now ./linked.so"},
	{name: "RTLD_DEFAULT", build: []string{loaderProgram, "client.so client.c -DFIND=DEFAULT {libraries}"}, steps: "local ./client.so"},
	{name: "RTLD_NEXT", build: []string{loaderProgram, "client.so client.c -DFIND=NEXT {libraries}"}, steps: "local ./client.so"},
	{name: "the C library's own dlsym", build: []string{"program main.c client.c -DFIND=HIDDEN_DLSYM"}},

	{name: "stubs at start", build: []string{stubsLibrary, "program main.c client.c -DFIND=CALL {here}/stubs.so"}},
	{name: "stubs in the program", build: []string{`program main.c client.c stubs.c -DFIND=CALL -DFOLDER="" -rdynamic`}},
	{name: "stubs in a local library", build: []string{loaderProgram, stubsLibrary, stubsClient}, steps: "local ./client.so"},
	{
		name:  "stubs with a path of their own",
		build: []string{loaderProgram, `stubs.so stubs.c -DFOLDER="{driver}/"`, stubsClient}, steps: "global ./client.so", variables: []string{noSearchPath},
	},
	{
		name:  "stubs with no driver",
		build: []string{loaderProgram, `stubs.so stubs.c -DFOLDER="/nonexistent/"`, stubsClient}, steps: "now ./client.so", want: "error=303 nvml-error=12",
	},
	{
		name:  "a driver that is tried and unloaded",
		build: []string{loaderProgram, dlsymClient, "probe.so probe.c", "other/libcuda.so.1 other_driver.c"},
		steps: "now ./probe.so ./other/libcuda.so.1 then local ./dlsym.so", want: "linked=0 init=803 unloaded=1 " + clientHeld,
	},
	{
		name:  "a later preloaded library",
		build: []string{loaderProgram + " {libraries}", linkedClient, "tracer.so tracer.c"}, preload: "{here}/tracer.so",
		steps: "local ./linked.so", want: "traced dlsym traced cuInit " + clientHeld,
	},
	{name: "a program built with -pg", build: []string{loaderProgram + " -pg -rdynamic", linkedClient + " -DEARLY"}, steps: "now ./linked.so"},

	{name: "RTLD_DEEPBIND, linked", build: []string{loaderProgram, linkedClient}, steps: "deepbind ./linked.so"},
	{name: "RTLD_DEEPBIND, in a constructor", build: []string{loaderProgram, linkedClient + " -DEARLY -Wl,-z,now"}, steps: "deepbind ./linked.so"},
	{name: "RTLD_DEEPBIND, dlsym in a constructor", build: []string{loaderProgram, dlsymClient + " -DEARLY"}, steps: "deepbind ./dlsym.so"},
	{name: "RTLD_DEEPBIND, nested", build: []string{loaderProgram, loaderLibrary, linkedClient}, steps: "deepbind ./loader.so deepbind ./linked.so"},
	{name: "RTLD_DEEPBIND, stubs", build: []string{loaderProgram, stubsLibrary, stubsClient}, steps: "deepbind ./client.so"},

	{name: "dlmopen, linked", build: []string{loaderProgram, linkedClient}, steps: "dlmopen ./linked.so"},
	{name: "dlmopen, in a constructor", build: []string{loaderProgram, linkedClient + " -DEARLY -Wl,-z,now"}, steps: "dlmopen ./linked.so"},
	{name: "dlmopen, dlsym", build: []string{loaderProgram, dlsymClient}, steps: "dlmopen ./dlsym.so"},
	{name: "dlmopen, by RUNPATH", build: []string{loaderProgram + " -Wl,-rpath,$ORIGIN/own", "own/" + linkedClient}, steps: "dlmopen linked.so"},
	{name: "dlmopen, then RTLD_DEEPBIND", build: []string{loaderProgram, loaderLibrary, linkedClient}, steps: "dlmopen ./loader.so deepbind ./linked.so"},
	{name: "dlmopen, nested", build: []string{loaderProgram, loaderLibrary, linkedClient}, steps: "dlmopen ./loader.so dlmopen ./linked.so"},
	{name: "dlmopen, under RTLD_DEEPBIND", build: []string{loaderProgram, loaderLibrary, linkedClient}, steps: "deepbind ./loader.so dlmopen ./linked.so"},
	{name: "dlmopen of the driver itself", build: []string{"program main.c client.c -DFIND=DLSYM -DNEW_NAMESPACE"}},
	{
		name: "dlmopen, one limit for all", build: []string{loaderProgram, linkedClient},
		steps: "dlmopen ./linked.so then local ./linked.so then dlmopen ./linked.so", want: clientHeld + " " + clientRefused + " " + clientRefused,
	},
}

// Sanitizers refuse these, with or without the limiter.
func (l loading) suitsSanitizers() bool {
	return l.preload == "" && !strings.Contains(l.name, "dlmopen") && !strings.Contains(l.name, "RTLD_DEEPBIND") && !strings.Contains(l.name, "-pg")
}

// check runs the program with the limiter and without. Only the sizes may differ.
func (l loading) check(c *toolchain) {
	c.Helper()
	for _, line := range l.build {
		c.compile(line)
	}
	want := l.want
	if want == "" {
		want = clientHeld
	}
	unheld := strings.NewReplacer(clientHeld, clientUnheld, clientRefused, clientUnheld).Replace(want)
	if got := c.run(l.preload, l.steps, l.variables...); got != unheld {
		c.Errorf("without the limiter: got %q, want %q", got, unheld)
	}
	if got := c.run(c.limiter+" "+l.preload, l.steps, l.variables...); got != want {
		c.Errorf("got %q, want %q", got, want)
	}
}

// systems leaves out those that have no sanitized build to try.
func systems() []string {
	if isSanitizedRun() {
		return []string{"native"}
	}
	return []string{"native", "glibc-2.17", "arm64"}
}

func TestProgramsAreHeldHoweverTheyReachTheDriver(t *testing.T) {
	for _, system := range systems() {
		for _, l := range loadings {
			if isSanitizedRun() && !l.suitsSanitizers() {
				continue
			}
			t.Run(system+"/"+l.name, func(t *testing.T) {
				t.Parallel()
				l.check(newToolchain(t, system, simgpu.Options{}))
			})
		}
	}
}

func TestADriverIsHookedHoweverItWasLinked(t *testing.T) {
	for _, test := range []struct{ driver, find string }{
		{"driver-versioned", "DLVSYM"}, {"driver-versioned", "CALL {libraries}"}, {"driver-without-init", "DLSYM"}, {"driver-without-init", "CALL {libraries}"},
	} {
		t.Run(test.driver+"/"+strings.Fields(test.find)[0], func(t *testing.T) {
			t.Parallel()
			must(t, checkout.Make(test.driver))
			c := newToolchain(t, "native", simgpu.Options{Build: test.driver})
			loading{build: []string{loaderProgram, "client.so client.c -DFIND=" + test.find}, steps: "now ./client.so"}.check(c)
		})
	}
}

func TestADriverThatLeavesFunctionsToADependencyIsChargedOnce(t *testing.T) {
	t.Parallel()
	c := newToolchain(t, "native", simgpu.Options{})
	folder := simgpu.LibraryFolder(c.root)
	renamed := strings.ReplaceAll(read(t, filepath.Join(folder, "libcuda.so.1")), "libcuda.so.1\x00", "libcore.so.1\x00")
	must(t, os.WriteFile(filepath.Join(folder, "libcore.so.1"), []byte(renamed), 0o755))
	c.compile("{driver}/libcuda.so.1 thin_driver.c {driver}/libcore.so.1 -Wl,-soname,libcuda.so.1")
	loading{build: []string{loaderProgram, linkedClient + " -DEARLY"}, steps: "now ./linked.so"}.check(c)
}

func TestTheDriverIsHookedWhileThreadsLoadAndUnloadIt(t *testing.T) {
	if os.Getenv("KERF_TEST_BUILD") == "tsan" {
		t.Skip("TSan can't see the dynamic linker's locks, and reports this program without the limiter too")
	}
	t.Parallel()
	c := newToolchain(t, "native", simgpu.Options{})
	c.compile(linkedClient)
	c.compile("program threads.c -pthread")
	if got := c.run(c.limiter, ""); got != "400 of 400" {
		t.Errorf("got %q", got)
	}
}

// Under Nix there is no common search path, and only the program's RUNPATH has the driver.
func TestAContextIsChargedWhereOnlyTheProgramKnowsTheDriversFolder(t *testing.T) {
	t.Parallel()
	c := newToolchain(t, "native", simgpu.Options{ContextMi: 512})
	c.compile("program main.c client.c -DFIND=CALL -DNO_NVML {driver}/libcuda.so.1 -Wl,--enable-new-dtags,-rpath,{driver}")
	if got := c.run(c.limiter, "", noSearchPath); got != "got=512" {
		t.Errorf("got %q", got)
	}
}

func TestLoadingLibrariesWorksAsWithoutTheLimiter(t *testing.T) {
	if isSanitizedRun() {
		t.Skip("needs the plain build")
	}
	for _, system := range systems() {
		for _, tags := range []string{"--enable-new-dtags", "--disable-new-dtags"} {
			t.Run(system+"/"+tags, func(t *testing.T) {
				t.Parallel()
				c := newToolchain(t, system, simgpu.Options{})
				for _, line := range []string{
					loaderProgram, "manners.so manners.c -Wl," + tags + ",-rpath,$ORIGIN/private", "private/root.so root.c", "private/extension.so extension.c",
				} {
					c.compile(line)
				}
				bare := c.run("", "local ./manners.so")
				if strings.Count(bare, "extension: 42\n") < 40 || strings.Count(bare, "root ends\nclosed") < 40 {
					t.Fatalf("without the limiter:\n%s", bare)
				}
				if diff := cmp.Diff(bare, c.run(c.limiter, "local ./manners.so")); diff != "" {
					t.Error(diff)
				}
			})
		}
	}
}

// clangRuntimes returns the folder of clang's sanitizers, or skips the test.
func clangRuntimes(t *testing.T) string {
	t.Helper()
	text, _ := exec.Command("clang", "-print-runtime-dir").Output()
	folder := strings.TrimSpace(string(text))
	found, _ := filepath.Glob(filepath.Join(folder, "libclang_rt.asan*"))
	if len(found) == 0 && os.Getenv(checkout.SkipNothing) != "" {
		t.Fatal("clang or its sanitizers are missing")
	} else if len(found) == 0 {
		t.Skip("needs clang and its sanitizers")
	}
	return folder
}

func TestProgramsBuiltWithASanStartAndAreHeld(t *testing.T) {
	if isSanitizedRun() {
		t.Skip("needs the plain build")
	}
	for name, flags := range map[string]string{
		"cc shared": "", "cc static": "-static-libasan", "clang shared": "-shared-libasan", "clang static": "",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newToolchain(t, "native", simgpu.Options{})
			if c.compiler = strings.Fields(name)[:1]; c.compiler[0] == "clang" {
				flags += " -Wl,-rpath," + clangRuntimes(t)
			}
			for _, options := range []string{"", "-DOWN_ASAN_OPTIONS -rdynamic"} {
				program := "program main.c client.c -fsanitize=address " + flags + " " + options
				loading{build: []string{program + " -DFIND=DLSYM"}}.check(c)
				loading{build: []string{program + " -DFIND=CALL {libraries}"}, variables: []string{"ASAN_OPTIONS=verify_asan_link_order=1"}}.check(c)
			}
		})
	}
}
