package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/kerf-gpu/kerf/tests/checkout"
	"github.com/kerf-gpu/kerf/tests/cluster"
)

// The keeper is a demo in the background. It holds a lock on a file, by which
// `demo stop` finds it, and prints keptMarker when the lab is done.
const (
	keeperCommand = "keeper"
	keptMarker    = "\x00kept"
)

func openLock() (*os.File, error) {
	return os.OpenFile(checkout.Path("bin/demo.lock"), os.O_RDWR|os.O_CREATE, 0o644)
}

// startKeeper shows the keeper's output until the lab is done.
func startKeeper() error {
	keeper := exec.Command("/proc/self/exe", keeperCommand)
	keeper.Args[0] = os.Args[0]
	keeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	output, err := keeper.StdoutPipe()
	if err != nil {
		return err
	}
	keeper.Stderr = keeper.Stdout
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	if err := keeper.Start(); err != nil {
		return err
	}
	go func() {
		<-interrupted
		_ = keeper.Process.Signal(syscall.SIGTERM)
	}()
	if relay(output) {
		return nil
	}
	return errors.Join(errors.New("no cluster was kept"), keeper.Wait())
}

func relay(output io.Reader) (kept bool) {
	for lines := bufio.NewScanner(output); lines.Scan(); fmt.Println(lines.Text()) {
		if lines.Text() == keptMarker {
			return true
		}
	}
	return false
}

func runKeeper(work func() int) int {
	if cluster.IsInside() {
		return cluster.Isolate(work)
	}
	lock, err := openLock()
	if err != nil {
		return exitCode(err)
	}
	defer lock.Close()
	if unix.FcntlFlock(lock.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}) != nil {
		return exitCode(errors.New("a cluster is kept already; run `make demo-stop` first"))
	}
	return cluster.Isolate(work)
}

func stopKeeper() error {
	lock, err := openLock()
	if err != nil {
		return err
	}
	defer lock.Close()
	holder := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(lock.Fd(), unix.F_GETLK, &holder); err != nil {
		return err
	}
	if holder.Type == unix.F_UNLCK || holder.Pid <= 0 {
		fmt.Println("No cluster is running.")
		return nil
	}
	if err := unix.Kill(int(holder.Pid), unix.SIGTERM); err != nil {
		return err
	}
	// The keeper lets go once it has cleaned up.
	if err := unix.FcntlFlock(lock.Fd(), unix.F_SETLKW, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		return err
	}
	fmt.Println("The cluster is gone.")
	return nil
}
