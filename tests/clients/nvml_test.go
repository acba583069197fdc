package clients_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

// start leaves a program running until the test ends. It returns its PID and first line.
func (e environment) start(t *testing.T, program string, args ...string) (int, string) {
	t.Helper()
	command := exec.Command(program, args...)
	command.Env = e
	input, err := command.StdinPipe()
	must(t, err)
	output, err := command.StdoutPipe()
	must(t, err)
	must(t, command.Start())
	t.Cleanup(func() {
		_ = input.Close()
		_ = command.Wait()
	})
	line, err := bufio.NewReader(output).ReadString('\n')
	must(t, err)
	return command.Process.Pid, strings.TrimSpace(line)
}

// gpustat returns its report in the form of nvml_listing.py.
func gpustat(t *testing.T, e environment) string {
	t.Helper()
	var report struct {
		GPUs []struct {
			Total     int `json:"memory.total"`
			Used      int `json:"memory.used"`
			Processes []struct{ PID int }
		}
	}
	text := e.run(t, client(t, "python", "bin/python"), "-m", "gpustat", "--json")
	must(t, json.Unmarshal([]byte(text), &report))
	if len(report.GPUs) != 1 {
		t.Fatalf("gpustat printed %s", text)
	}
	gpu := report.GPUs[0]
	var pids []string
	for _, process := range gpu.Processes {
		pids = append(pids, fmt.Sprint(process.PID))
	}
	return fmt.Sprintf("total=%d used=%d pids=[%s]", gpu.Total, gpu.Used, strings.Join(pids, ", "))
}

func TestNVMLClientsSeeOnlyTheirOwnShare(t *testing.T) {
	t.Parallel()
	python := client(t, "python", "bin/python")
	driver, _ := simulatedDriver(t)
	own, neighbour := driver.share(t, "1g"), driver.share(t, "2g")
	ownPID, line := own.start(t, python, script("bindings.py"))
	expect(t, "the share's process", line, bindingsHeld)
	neighbourPID, line := neighbour.start(t, python, script("bindings.py"))
	expect(t, "the neighbour's process", line, "got=1536 total=2048 CUDA_SUCCESS")

	expect(t, "nvidia-ml-py without the limiter", driver.run(t, python, script("nvml_listing.py")),
		fmt.Sprintf("total=16384 used=2560 pids=[%d, %d]", min(ownPID, neighbourPID), max(ownPID, neighbourPID)))
	want := fmt.Sprintf("total=1024 used=1024 pids=[%d]", ownPID)
	expect(t, "nvidia-ml-py", own.run(t, python, script("nvml_listing.py")), want)
	expect(t, "gpustat", gpustat(t, own), want)
	expect(t, "the neighbour's gpustat", gpustat(t, neighbour), fmt.Sprintf("total=2048 used=1536 pids=[%d]", neighbourPID))
}
