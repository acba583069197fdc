package limiter_test

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kerf-gpu/kerf/tests/checkout"
)

func openLibrary(t *testing.T) *elf.File {
	t.Helper()
	must(t, checkout.Make("bin/libkerf.so"))
	library, err := elf.Open(checkout.Path("bin/libkerf.so"))
	must(t, err)
	t.Cleanup(func() { _ = library.Close() })
	return library
}

func TestItExportsOnlyItsHooks(t *testing.T) {
	table, err := os.ReadFile(checkout.Path("limiter/hooks.def"))
	must(t, err)
	want := []string{"dlsym"}
	for _, match := range regexp.MustCompile(`(?m)^HOOK\(\w+, (\w+)`).FindAllSubmatch(table, -1) {
		want = append(want, string(match[1]))
	}
	symbols, err := openLibrary(t).DynamicSymbols()
	must(t, err)
	var got []string
	for _, symbol := range symbols {
		if symbol.Section != elf.SHN_UNDEF && elf.ST_BIND(symbol.Info) != elf.STB_LOCAL {
			got = append(got, symbol.Name)
		}
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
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
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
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
