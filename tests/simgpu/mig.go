package simgpu

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// maxDevices is MAX_GPUS of driver/machine.h.
const maxDevices = 64

// capabilityMinor numbers the device node of a GPU instance as the driver does.
// That of its first compute instance is the next.
func capabilityMinor(card gpu.GPU, instance gpu.Instance) int {
	return 3 + 135*card.Index + 9*instance.GPUInstance
}

// addCapabilities makes the device nodes that open MIG instances, and their list.
func addCapabilities(root string, machine gpu.Machine) error {
	list, devices := []byte("config 1\nmonitor 2\n"), len(machine.GPUs)
	var errs []error
	for _, card := range machine.GPUs {
		devices += len(card.Instances)
		for _, instance := range card.Instances {
			name, minor := fmt.Sprintf("gpu%d/gi%d", card.Index, instance.GPUInstance), capabilityMinor(card, instance)
			list = fmt.Appendf(list, "%s/access %d\n%[1]s/ci0/access %[3]d\n", name, minor, minor+1)
			for _, minor := range []int{minor, minor + 1} {
				errs = append(errs, makeDevice(filepath.Join(root, fmt.Sprint("dev/nvidia-caps/nvidia-cap", minor))))
			}
		}
	}
	if devices > maxDevices {
		return fmt.Errorf("the simulated driver takes %d GPUs and MIG instances in all, not %d", maxDevices, devices)
	}
	return errors.Join(append(errs, write(filepath.Join(root, "proc/driver/nvidia-caps/mig-minors"), list, 0o644))...)
}

func describeInstances(machine gpu.Machine) (text []byte) {
	for _, card := range machine.GPUs {
		for _, instance := range card.Instances {
			minor := capabilityMinor(card, instance)
			text = fmt.Appendln(text, instance.UUID, card.Index, instance.GPUInstance, instance.Profile[:1],
				instance.MemoryMi*gpu.Mi, instance.Multiprocessors, minor, minor+1)
		}
	}
	return text
}
