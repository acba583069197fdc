package mps

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/NVIDIA/nvidia-container-toolkit/pkg/lookup"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

const (
	controlProgram = "nvidia-cuda-mps-control"
	startTimeout   = time.Minute
	quitTimeout    = 10 * time.Second
)

// Drivers differ in whether they have this option.
var multiuserOption = regexp.MustCompile(`--?multiuser-server`)

// Daemon is NVIDIA's control daemon, taken from the driver root.
type Daemon struct {
	DriverRoot string
	// PipeFolder and SharedMemory are what clients share with it.
	PipeFolder, SharedMemory string
	// WorkFolder gets its logs, and links to the driver's libraries.
	WorkFolder string

	program     string
	environment []string
}

// Run serves until ctx ends. It is an error if the daemon ends first.
func (d *Daemon) Run(ctx context.Context, machine gpu.Machine) error {
	if err := d.prepare(machine); err != nil {
		return err
	}
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	daemon := d.command(running, d.arguments(ctx)...)
	daemon.Stdout, daemon.Stderr = os.Stdout, os.Stderr
	daemon.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	daemon.Cancel, daemon.WaitDelay = func() error { return d.send(context.WithoutCancel(ctx), "quit") }, quitTimeout
	if err := daemon.Start(); err != nil {
		return err
	}
	ended := make(chan struct{})
	go func() {
		_ = daemon.Wait()
		stop(fmt.Errorf("%s ended: %s", controlProgram, daemon.ProcessState))
		close(ended)
	}()
	stop(d.announceWhileUp(running))
	if <-ended; errors.Is(ctx.Err(), context.Canceled) {
		return nil
	}
	return fmt.Errorf("%w\n%s", context.Cause(running), d.logTails())
}

func (d *Daemon) announceWhileUp(ctx context.Context) error {
	var silence error
	if wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		silence = d.send(ctx, "get_default_active_thread_percentage")
		return silence == nil, nil
	}) != nil {
		return fmt.Errorf("%s doesn't answer: %w", controlProgram, silence)
	}
	lock, err := Announce(d.PipeFolder)
	if err != nil {
		return err
	}
	klog.FromContext(ctx).Info("The MPS control daemon serves", "logs", d.WorkFolder)
	<-ctx.Done()
	return lock.Close()
}

func (d *Daemon) prepare(machine gpu.Machine) error {
	if Serves(d.PipeFolder) {
		return fmt.Errorf("another MPS control daemon serves in %s", d.PipeFolder)
	}
	uuids := servable(machine)
	if len(uuids) == 0 {
		return errors.New("MPS needs a whole GPU of Volta or later, and this node has none")
	}
	programs, err := lookup.NewFileLocator(lookup.WithRoot(d.DriverRoot), lookup.WithSearchPaths("/usr/bin", "/bin", "/usr/local/bin")).Locate(controlProgram)
	if err != nil || len(programs) == 0 {
		return fmt.Errorf("%s is not under the driver root %s; install the driver's compute utilities", controlProgram, d.DriverRoot)
	}
	libraries := filepath.Join(d.WorkFolder, "lib")
	d.program, d.environment = programs[0], []string{
		"PATH=" + filepath.Dir(programs[0]), "LD_LIBRARY_PATH=" + libraries, "CUDA_VISIBLE_DEVICES=" + strings.Join(uuids, ","),
		EnvPipeFolder + "=" + d.PipeFolder, "CUDA_MPS_LOG_DIRECTORY=" + d.WorkFolder,
	}
	return errors.Join(linkLibraries(d.DriverRoot, libraries), clearFolder(d.PipeFolder), os.Chmod(d.SharedMemory, 0o777|fs.ModeSticky))
}

// servable lists every GPU that MPS could serve, whatever its mode is now: the
// daemon can't take on another without a restart, which would end its clients.
func servable(machine gpu.Machine) (uuids []string) {
	for _, card := range machine.GPUs {
		if !card.InMIGMode && card.ComputeCapability.HasMPSLimits() {
			uuids = append(uuids, card.UUID)
		}
	}
	return uuids
}

// linkLibraries puts the driver's libraries in a folder of their own. The
// host's folder also has a C library, which would not suit the image's loader.
func linkLibraries(driverRoot, folder string) error {
	found, err := lookup.NewLibraryLocator(lookup.WithRoot(driverRoot)).Locate("libcuda.so.1")
	if err != nil || len(found) == 0 {
		return fmt.Errorf("libcuda.so.1 is not under the driver root %s", driverRoot)
	}
	errs := []error{clearFolder(folder), os.Symlink(found[0], filepath.Join(folder, "libcuda.so.1"))}
	others, _ := filepath.Glob(filepath.Join(filepath.Dir(found[0]), "libnvidia-*.so*"))
	for _, library := range others {
		errs = append(errs, os.Symlink(library, filepath.Join(folder, filepath.Base(library))))
	}
	return errors.Join(errs...)
}

// clearFolder keeps the folder itself, which containers may have mounted.
func clearFolder(folder string) error {
	errs := []error{os.MkdirAll(folder, 0o755), os.Chmod(folder, 0o755)}
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		errs = append(errs, os.RemoveAll(filepath.Join(folder, entry.Name())))
	}
	return errors.Join(errs...)
}

func (d *Daemon) arguments(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, quitTimeout)
	defer cancel()
	help, _ := d.command(ctx, "-h").CombinedOutput()
	if option := multiuserOption.Find(help); option != nil {
		return []string{"-f", string(option)}
	}
	klog.FromContext(ctx).Info("This driver's MPS serves one user at a time, so give all the node's MPS pods the same runAsUser")
	return []string{"-f"}
}

func (d *Daemon) command(ctx context.Context, arguments ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, d.program, arguments...)
	command.Env = d.environment
	return command
}

func (d *Daemon) send(ctx context.Context, request string) error {
	ctx, cancel := context.WithTimeout(ctx, quitTimeout)
	defer cancel()
	command := d.command(ctx)
	command.Stdin = strings.NewReader(request + "\n")
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(output)))
	}
	return nil
}

func (d *Daemon) logTails() (tails []byte) {
	const size = 2000
	for _, name := range []string{"control.log", "server.log"} {
		log, _ := os.ReadFile(filepath.Join(d.WorkFolder, name))
		tails = append(tails, log[max(len(log)-size, 0):]...)
	}
	return tails
}
