package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/internal/version"
)

func TestCommandLines(t *testing.T) {
	t.Chdir("../../demo")
	t.Setenv("KUBECONFIG", os.DevNull)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	const input = "fleet.yaml 3-four-shares.yaml"
	for line, want := range map[string]string{
		"simulate -f " + input:                               "share-4   a100   gpu-0 (10Gi)",
		"simulate -default-policy Spread -filename " + input: "share-4   a100   gpu-3 (10Gi)",
		"simulate --o=json --f " + input:                     `"memory": "10Gi"`,
		"simulate -ojson -f " + input:                        `"memory": "10Gi"`,
		"simulate -o wide -f " + input:                       `"wide" is not one of [table json yaml]`,
		"simulate fleet.yaml":                                "name files with -f",
		"simulate":                                           `"filename" not set`,
		"convert -f from-hami.yaml -replaced-scheduler x":    "kind: ResourceClaimTemplate",
		"-n team why":                                        "name one POD",
		"topo a b":                                           "name one NODE",
		"top":                                                "no cluster is configured",
		"doctor --kubeconfig missing":                        "missing: no such file",
		"tpo":                                                "Did you mean this?",
		"--version":                                          "kubectl kerf version " + version.Version,
		"__complete simulate --o":                            "--output",
	} {
		var output strings.Builder
		command := rootCommand(strings.Fields(line))
		command.SetOut(&output)
		command.SetErr(&output)
		if err := command.Execute(); err != nil {
			output.WriteString(err.Error())
		}
		if !strings.Contains(output.String(), want) {
			t.Errorf("%s: want %q in\n%s", line, want, &output)
		}
	}
}

func TestItNeedsNoCgo(t *testing.T) {
	command := exec.Command("go", "list", "-deps", "-f", "{{if and .CgoFiles (not .Standard)}}{{.ImportPath}}{{end}}", ".")
	command.Env = append(os.Environ(), "CGO_ENABLED=1")
	if output, err := command.Output(); err != nil || len(output) > 0 {
		t.Errorf("%v: %s", err, output)
	}
}
