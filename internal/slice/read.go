package slice

import (
	"cmp"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Device is a published GPU.
type Device struct {
	*resourceapi.Device
	Index int
	gpu.Offer
}

// Pool is the published GPUs of one node, in the order of their indexes.
type Pool struct {
	Devices []Device
	Links   gpu.Links
}

// Read returns the newest generation of a pool, or no devices while some of
// its slices are missing.
func Read(published []*resourceapi.ResourceSlice) Pool {
	var newest resourceapi.ResourcePool
	for _, s := range published {
		if s.Spec.Pool.Generation >= newest.Generation {
			newest = s.Spec.Pool
		}
	}
	pool := Pool{Links: gpu.Links{}}
	names := map[string]bool{}
	var found int64
	for _, s := range published {
		if s.Spec.Pool.Generation != newest.Generation {
			continue
		}
		found++
		for i := range s.Spec.Devices {
			device := readDevice(&s.Spec.Devices[i])
			if names[device.Name] {
				return Pool{}
			}
			names[device.Name] = true
			pool.Devices = append(pool.Devices, device)
			decodeLinks(ptr.Deref(device.Attributes[v1alpha1.AttributeLinks].StringValue, ""), device.Index, pool.Links)
		}
	}
	if found < newest.ResourceSliceCount {
		return Pool{}
	}
	slices.SortFunc(pool.Devices, func(a, b Device) int {
		return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.Name, b.Name))
	})
	return pool
}

func readDevice(device *resourceapi.Device) Device {
	total := func(name resourceapi.QualifiedName) int64 {
		value := device.Capacity[name].Value
		return value.Value()
	}
	all := gpu.Share{
		MemoryMi: total(v1alpha1.CapacityMemory) / gpu.Mi,
		Cores:    total(v1alpha1.CapacityCores),
		Slots:    total(v1alpha1.CapacitySlots),
	}
	return Device{
		Device: device,
		Index:  int(ptr.Deref(device.Attributes[v1alpha1.AttributeIndex].IntValue, 0)),
		Offer:  gpu.Offer{Total: all, Bookable: all},
	}
}
