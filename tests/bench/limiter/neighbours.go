package main

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"

	"github.com/kerf-gpu/kerf/tests/checkout"
)

// neighbours are other shares on the GPU, each with a process.
type neighbours struct {
	count     int
	variables []string
	program   string
	arguments []string
	// repeated is sent to each for as long as it runs.
	repeated string
}

var (
	alone            = neighbours{}
	tenIdle          = neighbours{count: 10, program: "cuda-workload", arguments: []string{"launch=1", "-"}}
	tenIdleWithCores = neighbours{count: 10, variables: []string{"CUDA_DEVICE_SM_LIMIT=9"}, program: "cuda-workload", arguments: []string{"launch=1", "-"}}
	makingContexts   = neighbours{count: 1, program: "cuda-workload", arguments: []string{"launch=1", "-"}, repeated: "context module=10 destroy"}
	// It is below its cores, so it leaves spare time.
	busyWithCores = neighbours{count: 1, variables: []string{"CUDA_DEVICE_SM_LIMIT=10"}, program: "cuda-burn", arguments: []string{"kernel=10", "rest=10000", "seconds=600"}}
)

// start returns when each has printed a line. Call stop even after an error.
func (n neighbours) start(s shares) (stop func(), err error) {
	var started []*exec.Cmd
	stop = func() {
		for _, command := range started {
			_ = command.Process.Kill()
			_ = command.Wait()
		}
	}
	for i := range n.count {
		command := exec.Command(checkout.Path("bin/simgpu", n.program), n.arguments...)
		command.Env = s.environment(i+1, n.variables...)
		input, err := command.StdinPipe()
		if err != nil {
			return stop, err
		}
		output, err := command.StdoutPipe()
		if err != nil {
			return stop, err
		}
		if err := command.Start(); err != nil {
			return stop, err
		}
		started = append(started, command)
		if !bufio.NewScanner(output).Scan() {
			return stop, fmt.Errorf("neighbour %d ended at once", i+1)
		}
		go func() { _, _ = io.Copy(io.Discard, output) }()
		go func() {
			for sent := n.repeated != ""; sent; {
				_, err := fmt.Fprintln(input, n.repeated)
				sent = err == nil
			}
		}()
	}
	return stop, nil
}
