package mps_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/mps"
)

var machine = gpu.Machine{GPUs: []gpu.GPU{
	{UUID: "GPU-a"}, {UUID: "GPU-old", ComputeCapability: gpu.ComputeCapability{Major: 6}}, {UUID: "GPU-mig", InMIGMode: true}, {UUID: "GPU-b"},
}}

// newDaemon has a script for the control program, which does serve for -f.
func newDaemon(t *testing.T, help, serve string) *mps.Daemon {
	t.Helper()
	d := &mps.Daemon{DriverRoot: t.TempDir(), PipeFolder: t.TempDir(), SharedMemory: t.TempDir(), WorkFolder: t.TempDir()}
	for name, content := range map[string]string{
		"usr/lib64/libcuda.so.1": "", "usr/lib64/libc.so.6": "", "usr/lib64/libnvidia-ml.so.1": "",
		"usr/bin/nvidia-cuda-mps-control": `#!/bin/sh
PATH=/usr/bin:/bin; libraries=$(ls $LD_LIBRARY_PATH); unset LD_LIBRARY_PATH; cd $CUDA_MPS_PIPE_DIRECTORY
case $1 in
-h) echo "` + help + `";;
-f) echo "$@" $CUDA_VISIBLE_DEVICES $libraries >started; ` + serve + `;;
*) test -e started && cat >>commands;;
esac`,
	} {
		path := filepath.Join(d.DriverRoot, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o755)); err != nil {
			t.Fatal(err)
		}
	}
	return d
}

func TestTheDaemonIsAnnouncedWhileItServes(t *testing.T) {
	for help, options := range map[string]string{"  -m, --multiuser-server": "-f --multiuser-server", "-d | -f": "-f"} {
		d := newDaemon(t, help, "until grep -qs quit commands; do sleep 0.02; done")
		ctx, stop := context.WithCancel(t.Context())
		result := make(chan error, 1)
		go func() { result <- d.Run(ctx, machine) }()
		if err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			return mps.Serves(d.PipeFolder), nil
		}); err != nil {
			t.Fatal(err)
		}
		second := mps.Daemon{PipeFolder: d.PipeFolder}
		if err := second.Run(ctx, machine); err == nil || !strings.Contains(err.Error(), "another MPS control daemon") {
			t.Errorf("a second daemon got %v", err)
		}
		stop()
		if err := <-result; err != nil || mps.Serves(d.PipeFolder) {
			t.Errorf("after the stop: %v", err)
		}
		started, _ := os.ReadFile(filepath.Join(d.PipeFolder, "started"))
		commands, _ := os.ReadFile(filepath.Join(d.PipeFolder, "commands"))
		if string(started) != options+" GPU-a,GPU-b libcuda.so.1 libnvidia-ml.so.1\n" || !strings.HasSuffix(string(commands), "quit\n") {
			t.Errorf("it was started with %q, and told %q", started, commands)
		}
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	crashing := newDaemon(t, "", "echo no device >$CUDA_MPS_LOG_DIRECTORY/server.log; exit 3")
	for want, err := range map[string]error{
		"ended: exit status 3\nno device":        crashing.Run(t.Context(), machine),
		"a whole GPU of Volta or later":          crashing.Run(t.Context(), gpu.Machine{GPUs: machine.GPUs[1:3]}),
		"install the driver's compute utilities": (&mps.Daemon{DriverRoot: t.TempDir()}).Run(t.Context(), machine),
	} {
		if err == nil || !strings.Contains(err.Error(), want) || mps.Serves(crashing.PipeFolder) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
