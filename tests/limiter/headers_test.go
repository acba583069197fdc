package limiter_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/tests/checkout"
)

var cudaVersions = map[string]int{"12.9": 12090, "13.2": 13020}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	text, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, text)
	}
	return string(text)
}

// declared lists the driver's functions, with all their variants.
func declared(t *testing.T, headers string) map[string]bool {
	text := output(t, "cc", "-E", "-P", "-D__CUDA_API_VERSION_INTERNAL", "-I", headers, filepath.Join(headers, "cuda.h"))
	functions := map[string]bool{}
	for _, match := range regexp.MustCompile(`CUresult\s+(cu\w+)\s*\(`).FindAllStringSubmatch(text, -1) {
		functions[match[1]] = true
	}
	if len(functions) < 500 {
		t.Fatalf("found only %d functions in cuda.h", len(functions))
	}
	return functions
}

var hookRow = regexp.MustCompile(`(?ms)^(HOOK|CALL)\((\w+), (\w+),\s+(?:(\w+), (\d+), (\w+),)?.*?\)\)$`)

func TestDeclarationsMatchNVIDIAsHeaders(t *testing.T) {
	table := read(t, checkout.Path("limiter/hooks.def"))
	var constants strings.Builder
	for _, match := range regexp.MustCompile(`\b((?:CU|CUDA|NVML)_\w+) = `).FindAllStringSubmatch(read(t, checkout.Path("limiter/driver_types.h")), -1) {
		fmt.Fprintf(&constants, "SHOW(%s);\n", match[1])
	}
	for version, number := range cudaVersions {
		headers, folder := checkout.Foreign(t, "cuda-"+version), t.TempDir()
		functions, typedefs := declared(t, headers), read(t, filepath.Join(headers, "cudaTypedefs.h"))
		known := hookRow.ReplaceAllStringFunc(table, func(row string) string {
			field := hookRow.FindStringSubmatch(row)
			kind, library, symbol, base, since, stream := field[1], field[2], field[3], field[4], field[5], field[6]
			if kind == "CALL" || library != "CUDA" {
				return row
			}
			if len(since) == 5 && since > fmt.Sprint(number) && !functions[symbol] {
				return ""
			}
			if typedef := "PFN_" + base + "_v" + since + map[string]string{"PER_THREAD": "_ptsz"}[stream] + ")"; !strings.Contains(typedefs, typedef) {
				t.Errorf("CUDA %s has no %s for %s", version, typedef, symbol)
			}
			return row
		})
		hooks, shown, program := filepath.Join(folder, "hooks"), filepath.Join(folder, "constants"), filepath.Join(folder, "abi")
		must(t, os.WriteFile(hooks, []byte(known), 0o644))
		must(t, os.WriteFile(shown, []byte(constants.String()), 0o644))
		show := func(args ...string) string {
			output(t, "cc", append(args, "-w", fmt.Sprintf("-DHOOKS=%q", hooks), fmt.Sprintf("-DCONSTANTS=%q", shown), "-o", program, checkout.Path("tests/limiter/c/abi.c"))...)
			return output(t, program)
		}
		if diff := cmp.Diff(show("-DNVIDIA_HEADERS", "-I", headers), show("-iquote", checkout.Path("limiter"))); diff != "" {
			t.Errorf("CUDA %s: %s", version, diff)
		}
	}
}

func TestEveryAllocatingOrLaunchingFunctionHasADecision(t *testing.T) {
	suspect := regexp.MustCompile(`Alloc|Create|Launch|Load|Instantiate|Upload|Import|Map|AddNode|Retain|Reserve|Open`)
	variant := regexp.MustCompile(`(_v\d+)?(_pt[sd][zs])?$`)
	hooked, hookedBases, ignored := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, row := range hookRow.FindAllStringSubmatch(read(t, checkout.Path("limiter/hooks.def")), -1) {
		if row[1] == "HOOK" {
			hooked[row[3]], hookedBases[row[4]] = true, true
		}
	}
	withoutReasons := regexp.MustCompile(`"[^"]*"`).ReplaceAllString(read(t, checkout.Path("limiter/ignored.def")), "")
	for _, name := range regexp.MustCompile(`\bcu[A-Z]\w+`).FindAllString(withoutReasons, -1) {
		ignored[name] = true
	}
	for version := range cudaVersions {
		for function := range declared(t, checkout.Foreign(t, "cuda-"+version)) {
			base := variant.ReplaceAllString(function, "")
			if (suspect.MatchString(base) || hookedBases[base]) && !hooked[function] && !ignored[base] {
				t.Errorf("CUDA %s has %s, which is neither in hooks.def nor in ignored.def", version, function)
			}
		}
	}
}
