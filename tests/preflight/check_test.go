// Package preflight_test takes from check.sh, one at a time, the things that a machine may lack.
package preflight_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/kerf-gpu/kerf/tests/checkout"
)

// hide leaves a PATH that has every program but those named.
const hide = `hide() {
	mkdir "$WORK/path"; (IFS=:; for folder in $PATH; do ln -s "$folder"/* "$WORK/path" 2>/dev/null || true; done)
	for program; do rm -f "$WORK/path/$program"; done; PATH=$WORK/path
}
`

// shell runs a script in the checkout. As root of namespaces of its own, it can mount and set limits.
func shell(t *testing.T, isolated bool, script string) (output string, passed bool) {
	command := exec.Command("sh", "-ec", hide+script)
	command.Dir = checkout.Path()
	command.Env = append(os.Environ(), "WORK="+t.TempDir(), "CHECK=tests/preflight/check.sh",
		checkout.SkipNothing+"=", "KERF_CLUSTER_BIN=", "SUDO_USER=", "FLEET=", "KUBELET=")
	if isolated {
		command.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags: syscall.CLONE_NEWUSER, Unshareflags: syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		}
	}
	text, err := command.CombinedOutput()
	if command.ProcessState == nil && isolated && os.Getenv(checkout.SkipNothing) == "" {
		t.Skip("needs user namespaces:", err)
	} else if command.ProcessState == nil {
		t.Fatal(err)
	}
	return string(text), err == nil
}

func TestWhatIsMissingIsNamedWithItsFix(t *testing.T) {
	for _, c := range []struct {
		name, script, fault, fix string
		isolated                 bool
	}{
		{"Go", `hide go; $CHECK demo`, "go is not on the PATH", "install Go 1.", false},
		{"Go under sudo", `hide go; SUDO_USER=ann $CHECK demo`, "go is not on sudo's PATH", `sudo env "PATH=$PATH" make demo`, false},
		{"a new enough Go", `mkdir "$WORK/tests"; cp -r tests/preflight "$WORK/tests"; printf 'module m\ngo 1.99.0\n' >"$WORK/go.mod"
			GOTOOLCHAIN=local "$WORK/$CHECK" demo`, "Kerf needs Go 1.99.0", "install Go 1.99.0", false},
		{"flock", `hide flock; $CHECK demo`, "flock is not on the PATH", "apt-get install util-linux", false},
		{"gcc", `hide cc; CC= $CHECK demo`, "there is no C compiler", "apt-get install gcc", false},
		{"libc's headers", `CC='cc -nostdinc' $CHECK demo`, "headers of libc or Linux are missing", "apt-get install libc6-dev", false},
		{"a static libc", `mount --bind /dev/null "$(cc -print-file-name=libc.a)"; $CHECK demo`, "there is no static libc", "glibc-static", true},
		{"disk space", `mount -t tmpfs -o size=200m tmpfs "$WORK"; KERF_CACHE=$WORK/cache $CHECK demo`, "has 0.2 GiB free, and needs 1", "elsewhere: KERF_CACHE", true},
		{"a TMPDIR to run from", `mount -t tmpfs -o noexec tmpfs "$WORK"; TMPDIR=$WORK $CHECK demo`, "noexec", "set TMPDIR", true},
		{"a visible cache", `mount -t tmpfs tmpfs /var/lib; KERF_CACHE=/var/lib/kerf $CHECK demo`, "would hide /var/lib/kerf", "out of /run", true},
		{"namespaces", `echo 0 >/proc/sys/user/max_net_namespaces; $CHECK demo`, "may not make namespaces", "--privileged", true},
		{"device nodes", `$CHECK demo`, "simulated GPUs need device nodes", "run without root", true},
		{"cgroups", `mount -t tmpfs tmpfs /sys/fs/cgroup; $CHECK demo`, "the cgroup controller memory", "cgroup_enable=memory", true},
		{"ready programs", `KERF_CLUSTER_BIN=$WORK/none $CHECK test`, "none is not a folder", "unset it", false},
		{"a Fleet", `$CHECK cluster`, "FLEET is missing", "FLEET=demo/fleet.yaml", false},
		{"the Fleet's file", `FLEET=none.yaml $CHECK cluster`, "FLEET=none.yaml is no file", "demo/fleet.yaml", false},
		{"an optional tool, in CI", `hide musl-gcc; KERF_SKIP_NOTHING=1 $CHECK test`, "musl images are left out", "musl-tools", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			output, passed := shell(t, c.isolated, c.script)
			_, after, found := strings.Cut(output, c.fault)
			_, fix, _ := strings.Cut(after, "fix: ")
			if fix, _, _ = strings.Cut(fix, "\n"); passed || !found || !strings.Contains(fix, c.fix) {
				t.Errorf("want a failure with %q and the fix %q; passed is %t, with:\n%s", c.fault, c.fix, passed, output)
			}
		})
	}
}

func TestOptionalToolsAreOnlyNoted(t *testing.T) {
	output, passed := shell(t, false, `hide micromamba busybox musl-gcc qemu-aarch64 pkg-config git python3; $CHECK test`)
	for _, want := range []string{"install micromamba", "busybox musl-tools", "qemu-user"} {
		if !passed || !strings.Contains(output, want) {
			t.Errorf("want a pass that names %q; passed is %t, with:\n%s", want, passed, output)
		}
	}
}

func TestMakeStopsBeforeItBuilds(t *testing.T) {
	onlyTheFault := regexp.MustCompile(`^(note: .*\n  fix: .*\n)*error: .*headers of libc.*\n  fix: .*\n(note: .*\n  fix: .*\n)*make\S*: \*\*\* .*\n$`)
	for _, goal := range []string{"demo", "test", "cluster FLEET=demo/fleet.yaml"} {
		output, passed := shell(t, false, `MAKEFLAGS= CC='cc -nostdinc' make --no-print-directory `+goal)
		if passed || !onlyTheFault.MatchString(output) {
			t.Errorf("make %s: passed is %t, with:\n%s", goal, passed, output)
		}
	}
}
