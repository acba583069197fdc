package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/tests/checkout"
)

const testFleet = "FLEET=tests/demo/testdata/fleet.yaml"

// user runs commands in the checkout, and leaves no cluster behind.
type user struct {
	*testing.T
	lock string
}

func newUser(t *testing.T) user {
	u := user{t, filepath.Join(t.TempDir(), "lock")}
	t.Cleanup(func() { u.must("make demo-stop") })
	return u
}

func (u user) run(script string) (output, messages string, err error) {
	command := exec.Command("sh", "-ec", script)
	command.Dir = checkout.Path()
	command.Env = append(os.Environ(), lockVariable+"="+u.lock, "KUBECONFIG="+os.DevNull, "MAKEFLAGS=", "MAKELEVEL=")
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	return strings.TrimSpace(string(stdout)), stderr.String(), err
}

func (u user) must(script string) string {
	u.Helper()
	output, messages, err := u.run(script)
	if err != nil {
		u.Fatalf("%s: %v\n%s\n%s", script, err, output, messages)
	}
	return output
}

func (u user) refuses(script, want string) {
	u.Helper()
	if output, messages, err := u.run(script); err == nil || output != "" || !strings.Contains(messages, want) {
		u.Errorf("%s: want a failure with %q, got %v\n%s\n%s", script, want, err, output, messages)
	}
}

func TestMakeCluster(t *testing.T) {
	for name, c := range map[string]struct{ argument, runtime string }{"with a kubelet": {"", "containerd"}, "without": {"KUBELET=0", ""}} {
		t.Run(name, func(t *testing.T) {
			if c.runtime != "" && os.Geteuid() != 0 {
				t.Skip("a kubelet needs root")
			}
			u := newUser(t)
			export := u.must("make cluster " + testFleet + " VALUES=slots=4,defaultPolicy=Spread " + c.argument)
			if !regexp.MustCompile(`^export KUBECONFIG=.+ PATH=.+:\$PATH$`).MatchString(export) {
				t.Fatalf("the output is not just the export line:\n%s", export)
			}
			for command, want := range map[string]string{
				`kubectl get nodes -o name | xargs`:                                                                        "node/first node/other-0 node/other-1 node/plain",
				`kubectl get nodes -l node-role.kubernetes.io/gpu -o jsonpath='{..spec.taints[*].key}'`:                    "dedicated",
				`kubectl get node first -o jsonpath='{..containerRuntimeVersion}' | cut -d: -f1`:                           c.runtime,
				`kubectl get resourceslices --field-selector spec.nodeName=first -o jsonpath='{..capacity.slots.value}'`:   "4 2",
				`kubectl get resourceslices --field-selector spec.nodeName=other-1 -o jsonpath='{..capacity.slots.value}'`: "4",
				`helm get values kerf -n kerf-system | grep defaultPolicy`:                                                 "defaultPolicy: Spread",
				`kubectl get pods -o name`: "",
			} {
				if got := u.must(export + "; " + command); got != want {
					t.Errorf("%s: got %q, want %q", command, got, want)
				}
			}
			u.must(export + "; kubectl apply -f demo/2-whole-gpu.yaml; kubectl wait --for=condition=Ready --timeout=90s pod/whole; kubectl kerf top")
			u.refuses("make cluster "+testFleet, "a cluster is running already")

			if got := u.must("make demo-stop"); got != "The cluster is gone." {
				t.Errorf("got %q", got)
			}
			u.must(export + `; test ! -e "$(dirname "$KUBECONFIG")"`)
		})
	}
}

func TestMakeClusterRefusesBadInput(t *testing.T) {
	u := newUser(t)
	empty := filepath.Join(t.TempDir(), "empty.yaml")
	if err := os.WriteFile(empty, []byte("{apiVersion: kerf.dev/v1alpha1, kind: Fleet, nodes: [{name: a, replicas: 0}]}"), 0o644); err != nil {
		t.Fatal(err)
	}
	for arguments, want := range map[string]string{
		"":                                  "FLEET is missing",
		"FLEET=none.yaml":                   "FLEET=none.yaml is no file",
		"FLEET=demo/gang.yaml":              "FLEET: demo/gang.yaml: expected one Fleet",
		"FLEET=" + empty:                    "has no node",
		testFleet + " KUBELET=no":           "KUBELET=no is neither 0 nor 1",
		testFleet + " VALUES=slots":         `key "slots" has no value`,
		testFleet + " VALUES=slots=0":       "/slots",
		testFleet + " VALUES=slots=2,sl0t=": "sl0t",
	} {
		u.refuses("make cluster "+arguments, want)
	}
	u.refuses("bin/demo run -steps 0", "STEPS=0: write a number from 1 to")
	if got := u.must("make demo-stop"); got != "No cluster is running." {
		t.Errorf("got %q", got)
	}
}

func TestTheExportLineSurvivesOddPaths(t *testing.T) {
	const odd = `/tmp/it's a $folder`
	got, err := exec.Command("sh", "-c", exportLine(odd, odd)+`; printf '%s|%s' "$KUBECONFIG" "${PATH%%:*}"`).Output()
	if want := odd + "|" + odd; err != nil || string(got) != want {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}
