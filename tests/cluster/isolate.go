// Package cluster runs a real Kubernetes on this machine, in namespaces of its
// own. Only the GPUs are simulated.
package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/kerf-gpu/kerf/tests/checkout"
)

// The program runs three times over: outside the namespaces to make and clean
// them, as their init, and inside to do its work. These carry what each needs.
const (
	stageVariable    = "KERF_CLUSTER_STAGE"
	folderVariable   = "KERF_CLUSTER_FOLDER"
	toolsVariable    = "KERF_CLUSTER_TOOLS"
	addressVariable  = "KERF_CLUSTER_ADDRESS"
	rootlessVariable = "KERF_CLUSTER_ROOTLESS"
)

// Isolate runs work in private network, mount, PID and host name namespaces,
// and returns its exit code. Call it first in main: it starts the program again.
// However work ends, the kernel ends everything that it started.
func Isolate(work func() int) int {
	var code int
	var err error
	switch os.Getenv(stageVariable) {
	case "work":
		return work()
	case "init":
		code, err = runInit()
	default:
		code, err = supervise()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "local cluster:", err)
		return 1
	}
	return code
}

// IsInside reports whether Isolate has started this process.
func IsInside() bool { return os.Getenv(stageVariable) != "" }

func again(stage string, variables ...string) *exec.Cmd {
	command := exec.Command("/proc/self/exe", os.Args[1:]...)
	command.Args[0] = os.Args[0]
	command.Env = append(append(os.Environ(), stageVariable+"="+stage), variables...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	return command
}

func supervise() (code int, err error) {
	rootless := os.Geteuid() != 0
	if rootless && os.Getenv(checkout.SkipNothing) != "" {
		return 0, errors.New(checkout.SkipNothing + " is set, and the kubelet needs root")
	}
	tools, err := Build()
	if err != nil {
		return 0, err
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE)

	folder, err := os.MkdirTemp("", "kerf-cluster-")
	if err != nil {
		return 0, err
	}
	removeCgroups := cgroupCleaner(folder)
	defer func() { err = errors.Join(err, removeCgroups(), os.RemoveAll(folder)) }()
	address, err := forwardFromHost(folder)
	if err != nil {
		return 0, err
	}

	command := again("init", folderVariable+"="+folder, toolsVariable+"="+tools, addressVariable+"="+address,
		fmt.Sprintf("%s=%t", rootlessVariable, rootless))
	command.SysProcAttr = isolation(rootless)
	// The death signal follows the thread that started the child.
	runtime.LockOSThread()
	if err := command.Start(); err != nil {
		return 0, fmt.Errorf("making namespaces, which needs root or unprivileged user namespaces: %w", err)
	}
	go func() {
		<-stop
		_ = command.Process.Kill()
	}()
	_ = command.Wait()
	if code = command.ProcessState.ExitCode(); code < 0 {
		code = 130
	}
	return code, nil
}

func isolation(rootless bool) *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		Pdeathsig:  syscall.SIGKILL,
		Setpgid:    true,
	}
	if rootless {
		attributes.Cloneflags |= syscall.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attributes
}

// runInit sets the namespaces up, and reaps the orphans that shims leave.
func runInit() (int, error) {
	if os.Getpid() != 1 {
		return 0, fmt.Errorf("%s is for internal use; unset it", stageVariable)
	}
	if err := errors.Join(prepareMounts(), prepareNetwork()); err != nil {
		return 0, fmt.Errorf("setting the namespaces up (without root, the system must allow unprivileged user namespaces): %w", err)
	}
	command := again("work")
	if err := command.Start(); err != nil {
		return 0, err
	}
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		switch {
		case pid == command.Process.Pid && status.Exited():
			return status.ExitStatus(), nil
		case pid == command.Process.Pid:
			return 0, fmt.Errorf("ended by %s", status.Signal())
		case err != nil && !errors.Is(err, syscall.EINTR):
			return 0, err
		}
	}
}

var kubeletLeftOut bool

// LeaveOutKubelet is called before Start. It has all nodes simulated and the
// controller run as a local process, as they are without root. Called before
// Isolate, it also saves building what only a kubelet needs.
func LeaveOutKubelet() { kubeletLeftOut = true }

// HasKubelet reports whether containers run. Without root, all nodes are simulated.
func HasKubelet() bool { return !kubeletLeftOut && os.Getenv(rootlessVariable) == "false" }
