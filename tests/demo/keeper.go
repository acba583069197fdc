package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/kerf-gpu/kerf/tests/checkout"
	"github.com/kerf-gpu/kerf/tests/cluster"
)

// The keeper is this program again, in the background. It holds a lock on a
// file, by which `demo stop` finds it. It prints keptMarker to both its outputs
// once its cluster is ready.
const (
	keeperVariable = "KERF_DEMO_KEEPER"
	keptMarker     = "\x00kept"
	// lockVariable names another lock, so that tests leave a user's cluster alone.
	lockVariable = "KERF_DEMO_LOCK"
)

var errKeptAlready = errors.New("a cluster is running already; `make demo-stop` removes it")

// keep leaves the cluster that start returns running. check, if any, comes before the build.
func keep(check func() error, start func() (*cluster.Cluster, error)) (code int, err error) {
	work := func() int { return exitCode(serve(start)) }
	if cluster.IsInside() {
		return cluster.Isolate(work), nil
	}
	lock, err := openLock()
	if err != nil {
		return 0, err
	}
	defer lock.Close()
	if os.Getenv(keeperVariable) != "" {
		if unix.FcntlFlock(lock.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}) != nil {
			return 0, errKeptAlready
		}
		return cluster.Isolate(work), nil
	}
	if check != nil {
		if err := check(); err != nil {
			return 0, err
		}
	}
	if keeper, err := holderOf(lock); err != nil {
		return 0, err
	} else if keeper != 0 {
		return 0, errKeptAlready
	}
	// In the foreground, where Ctrl-C ends the compilers too.
	if _, err := cluster.Build(); err != nil {
		return 0, err
	}
	return 0, startKeeper()
}

func serve(start func() (*cluster.Cluster, error)) error {
	c, err := start()
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(c.LogFolder(), "keeper.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	// Nobody reads these pipes after the marker, and a write would end the cluster.
	for _, output := range []*os.File{os.Stdout, os.Stderr} {
		fmt.Fprintln(output, keptMarker)
		if err := unix.Dup3(int(log.Fd()), int(output.Fd()), 0); err != nil {
			return err
		}
	}
	<-c.Context().Done()
	return context.Cause(c.Context())
}

// startKeeper shows the keeper's output until its cluster is ready.
func startKeeper() error {
	keeper := exec.Command("/proc/self/exe", os.Args[1:]...)
	keeper.Args[0] = os.Args[0]
	keeper.Env = append(os.Environ(), keeperVariable+"=1")
	keeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	output, outputErr := keeper.StdoutPipe()
	messages, messagesErr := keeper.StderrPipe()
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	if err := errors.Join(outputErr, messagesErr, keeper.Start()); err != nil {
		return err
	}
	go func() {
		<-interrupted
		_ = keeper.Process.Signal(syscall.SIGTERM)
	}()
	var relaying sync.WaitGroup
	relaying.Go(func() { relay(messages, os.Stderr) })
	kept := relay(output, os.Stdout)
	relaying.Wait()
	if kept {
		return nil
	}
	return fmt.Errorf("no cluster was left running: %w", keeper.Wait())
}

func relay(from io.Reader, to io.Writer) (kept bool) {
	lines := bufio.NewReader(from)
	for {
		line, err := lines.ReadString('\n')
		if line == keptMarker+"\n" {
			return true
		}
		_, _ = io.WriteString(to, line)
		if err != nil {
			return false
		}
	}
}

func openLock() (*os.File, error) {
	path := os.Getenv(lockVariable)
	if path == "" {
		path = checkout.Path("bin/demo.lock")
	}
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
}

// holderOf returns the keeper's process ID, or 0.
func holderOf(lock *os.File) (int, error) {
	holder := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(lock.Fd(), unix.F_GETLK, &holder); err != nil || holder.Type == unix.F_UNLCK {
		return 0, err
	}
	return max(int(holder.Pid), 0), nil
}

func stopKeeper() error {
	lock, err := openLock()
	if err != nil {
		return err
	}
	defer lock.Close()
	keeper, err := holderOf(lock)
	if err != nil {
		return err
	}
	if keeper == 0 {
		fmt.Println("No cluster is running.")
		return nil
	}
	if err := unix.Kill(keeper, unix.SIGTERM); err != nil {
		return err
	}
	// The keeper lets go once it has cleaned up.
	if err := unix.FcntlFlock(lock.Fd(), unix.F_SETLKW, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		return err
	}
	fmt.Println("The cluster is gone.")
	return nil
}
